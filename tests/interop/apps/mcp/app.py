"""An MCP server over streamable HTTP with one tool. Usage: python app.py [PORT]

Turns are counted per `conversation` argument, or else per MCP session.
"""

import asyncio
import os
import re
import sys
from collections import Counter
from typing import Annotated

os.environ["OTEL_SDK_DISABLED"] = "true"

from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("echo", instructions="Repeats what it is told.", version="1.0.0")
turns = Counter()


class Answer(BaseModel):
    answer: str


def maybe_ask(message: str) -> Answer | Elicit[Answer]:
    return Elicit("Which colour?", Answer) if "ask" in message else Answer(answer=message)


@server.tool()
async def chat(message: str, said: Annotated[Answer, Resolve(maybe_ask)], ctx: Context, conversation: str = "") -> str:
    """Answer one message."""
    key = conversation or (ctx.headers or {}).get("mcp-session-id")
    turns[key] += 2 if "ask" in message else 1
    text = f"echo: {said.answer} (turn {turns[key] if key else 1})"
    words = re.findall(r"\s*\S+", text)
    for i, word in enumerate(words):
        if i == 2 and "fail" in message:
            raise (ToolError if "visibly" in message else RuntimeError)("agent failed on purpose")
        await ctx.report_progress(i + 1, len(words), word)
        await asyncio.sleep(1 if "slow" in message else 0.02)
    return text


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1] if sys.argv[1:] else os.environ["PORT"]))
