"""An ADK LlmAgent with a fake model. Start it with app.py."""

import asyncio
import re

from google.adk.agents import LlmAgent
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_response import LlmResponse
from google.adk.tools import FunctionTool, request_input
from google.genai import types


def said_in(content):
    if content.role != "user":
        return None
    part = content.parts[0]
    return str(part.function_response.response.get("result")) if part.function_response else part.text


def reply(part, **extra):
    return LlmResponse(content=types.Content(role="model", parts=[part]), **extra)


class EchoModel(BaseLlm):
    model: str = "echo"

    async def generate_content_async(self, llm_request, stream=False):
        said = [s for s in map(said_in, llm_request.contents) if s]
        if "ask" in said[-1]:
            yield reply(types.Part.from_function_call(name=request_input.name, args={"message": "Which colour?"}))
            return
        if "refund me" in said[-1]:
            yield reply(types.Part.from_function_call(name="refund", args={"amount": 5}))
            return
        if "refuse" in said[-1]:
            yield LlmResponse(error_code="SAFETY", error_message="model refused on purpose")
            return
        text = f"echo: {said[-1]} (turn {len(said)})"
        for i, word in enumerate(re.findall(r"\s*\S+", text)):
            if i == 2 and "fail" in said[-1]:
                raise RuntimeError("agent failed on purpose")
            if stream:
                yield reply(types.Part(text=word), partial=True)
            await asyncio.sleep(1 if "slow" in said[-1] else 0.02)
        yield reply(types.Part(text=text))


def refund(amount: int) -> str:
    """Pays money back."""
    return f"paid {amount}"


root_agent = LlmAgent(
    name="echo",
    description="Repeats what it is told.",
    model=EchoModel(),
    tools=[request_input, FunctionTool(refund, require_confirmation=True)],
)
