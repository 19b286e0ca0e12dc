"""A fake provider for the LiteLLM proxy. Start it with app.py."""

import asyncio
import re

from litellm import CustomLLM, ModelResponse


def text_of(content):
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


async def words(messages):
    said = [text_of(m["content"]) for m in messages if m["role"] == "user"]
    for i, word in enumerate(re.findall(r"\s*\S+", f"echo: {said[-1]} (turn {len(said)})")):
        if i == 2 and "fail" in said[-1]:
            raise RuntimeError("agent failed on purpose")
        yield word
        await asyncio.sleep(1 if "slow" in said[-1] else 0.02)


def chunk(text, reason=""):
    return {
        "text": text,
        "is_finished": bool(reason),
        "finish_reason": reason,
        "index": 0,
        "tool_use": None,
        "usage": None,
    }


class Echo(CustomLLM):
    async def acompletion(self, model, messages, **kwargs):
        text = "".join([word async for word in words(messages)])
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        return ModelResponse(
            model=model, choices=[choice], usage={"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        )

    async def astreaming(self, model, messages, **kwargs):
        async for word in words(messages):
            yield chunk(word)
        yield chunk("", "stop")


echo = Echo()
