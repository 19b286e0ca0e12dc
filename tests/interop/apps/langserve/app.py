"""LangServe with a fake chat model. Usage: python app.py [PORT]

/echo  string in, string out, no memory
/chat  {"input": text} in, AI message out, memory keyed by config.configurable.session_id
"""

import os
import re
import sys
import time
from collections import defaultdict

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"

import uvicorn
from fastapi import FastAPI
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.output_parsers import StrOutputParser
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.prompts import ChatPromptTemplate, MessagesPlaceholder
from langchain_core.runnables.history import RunnableWithMessageHistory
from langserve import add_routes
from pydantic import BaseModel


class EchoModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "echo"

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        said = [m.content for m in messages if m.type == "human"]
        for i, word in enumerate(re.findall(r"\s*\S+", f"echo: {said[-1]} (turn {len(said)})")):
            if i == 2 and "fail" in said[-1]:
                raise RuntimeError("agent failed on purpose")
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
            time.sleep(1 if "slow" in said[-1] else 0.02)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        text = "".join(chunk.text for chunk in self._stream(messages))
        return ChatResult(generations=[ChatGeneration(message=AIMessage(content=text))])


class ChatInput(BaseModel):
    input: str


histories = defaultdict(InMemoryChatMessageHistory)
prompt = ChatPromptTemplate.from_messages([MessagesPlaceholder("history"), ("human", "{input}")])
chat = RunnableWithMessageHistory(
    prompt | EchoModel(),
    lambda session_id: histories[session_id],
    input_messages_key="input",
    history_messages_key="history",
)

app = FastAPI(title="Echo LangServe")
add_routes(app, (EchoModel() | StrOutputParser()).with_types(input_type=str), path="/echo")
add_routes(app, chat.with_types(input_type=ChatInput), path="/chat")

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1] if sys.argv[1:] else os.environ["PORT"]))
