"""A hand-written FastAPI agent. Usage: python app.py [PORT]"""

import asyncio
import json
import os
import re
import sys
import uuid
from collections import Counter

import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

app = FastAPI(title="Echo agent", description="Repeats what it is told.", version="1.0.0")
turns = Counter()


class ChatRequest(BaseModel):
    message: str
    session_id: str | None = None


class ChatReply(BaseModel):
    reply: str
    session_id: str


def answer(req):
    session = req.session_id or str(uuid.uuid4())
    turns[session] += 1
    return session, f"echo: {req.message} (turn {turns[session]})"


@app.get("/health")
def health():
    return {"status": "ok"}


@app.post("/chat")
def chat(req: ChatRequest) -> ChatReply:
    """Answer one message."""
    if "fail" in req.message:
        raise RuntimeError("agent failed on purpose")
    session, text = answer(req)
    return ChatReply(reply=text, session_id=session)


@app.post("/chat/stream")
def chat_stream(req: ChatRequest):
    """Answer one message word by word."""
    session, text = answer(req)

    async def frames():
        for i, word in enumerate(re.findall(r"\s*\S+", text)):
            if i == 2 and "fail" in req.message:
                raise RuntimeError("agent failed on purpose")
            yield f"data: {json.dumps({'delta': word, 'session_id': session})}\n\n"
            await asyncio.sleep(1 if "slow" in req.message else 0.02)
        yield "data: [DONE]\n\n"

    return StreamingResponse(frames(), media_type="text/event-stream")


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1] if sys.argv[1:] else os.environ["PORT"]))
