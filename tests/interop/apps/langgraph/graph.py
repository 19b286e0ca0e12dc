"""A one-node graph around a fake chat model. Start it with app.py."""

import re
import time

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


class EchoModel(BaseChatModel):
    @property
    def _llm_type(self):
        return "echo"

    def _stream(self, messages, stop=None, run_manager=None, **kwargs):
        said = [m.text for m in messages if m.type == "human"]
        for i, word in enumerate(re.findall(r"\s*\S+", f"echo: {said[-1]} (turn {len(said)})")):
            if i == 2 and "fail" in said[-1]:
                raise RuntimeError("agent failed on purpose")
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
            time.sleep(1 if "slow" in said[-1] else 0.02)

    def _generate(self, messages, stop=None, run_manager=None, **kwargs):
        text = "".join(chunk.text for chunk in self._stream(messages))
        return ChatResult(generations=[ChatGeneration(message=AIMessage(content=text))])


def agent(state: MessagesState):
    added = []
    if "ask" in state["messages"][-1].text:
        added.append(HumanMessage(str(interrupt({"question": "Which colour?"}))))
    return {"messages": added + [EchoModel().invoke(state["messages"] + added)]}


graph = StateGraph(MessagesState).add_node(agent).add_edge(START, "agent").compile()
