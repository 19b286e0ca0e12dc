"""The work: what a caller asks, what the agent must then receive, and what it answers."""

import base64
import itertools
import json
import random
from dataclasses import dataclass, replace
from typing import Any

Json = Any

KIB = 1024
MIB = 1024 * KIB

PROSE = (
    'The board read the "Q3 outlook" twice and asked for a shorter version by Friday.\n'
    "Revenue in Zürich rose 4% to €1.2m, while the São Paulo office held its costs flat. "
    "Nobody could say why the warehouse figures arrived a week late, so the audit goes on.\n"
    "Next steps — hire two engineers, renew the lease, and visit the 東京 team in spring. "
)
ESCAPES = '"\\\n\t"a"\r\n\\\\\x01"\x1b\\b\n'
CJK = "董事会两次阅读了第三季度展望，并要求提供摘要。売上は四パーセント増加しました。감사는 계속됩니다。"


@dataclass(frozen=True)
class Job:
    parts: list[Json]  # as A2A 1.0 writes them
    skill: Json
    agent_request: Json  # the keys that the agent must receive, with their values
    frames: list[str]  # the agent's reply; several make an SSE stream
    answer: Json  # a string is a text part, anything else a data part
    gap: float = 0  # seconds between frames
    ascii_only: bool = False  # \uXXXX for all else, as Python's json module writes by default

    @property
    def streams(self) -> bool:
        return len(self.frames) > 1

    @property
    def connections(self) -> int:
        """Enough to keep one core busy without queueing megabytes."""
        size = len(encode(self.parts)) + sum(map(len, self.frames))
        return 4 if size > 256 * KIB or len(self.frames) >= 1000 else 32


def encode(value: Json, ascii_only: bool = False) -> str:
    return json.dumps(value, ensure_ascii=ascii_only, separators=(",", ":"))


def text(size: int, source: str = PROSE, ascii_only: bool = False) -> str:
    """Repeats `source` to about `size` bytes of JSON."""
    length = size * len(source) // len(encode(source, ascii_only).encode())
    return (source * (length // len(source) + 1))[:length]


def summary(asked: int, answered: int, source: str = PROSE, ascii_only: bool = False) -> Job:
    question, answer = text(asked, source, ascii_only), text(answered, source[::-1], ascii_only)
    return Job(
        parts=[{"text": question}],
        skill=_skill({"document": "{{ text }}"}, {"message": "{{ body.summary }}"}),
        agent_request={"document": question, "max_words": 100},
        frames=[encode({"summary": answer}, ascii_only)],
        answer=answer,
        ascii_only=ascii_only,
    )


def many_parts(count: int) -> Job:
    job = summary(100, 300)
    document = "\n".join([job.agent_request["document"]] * count)
    return replace(job, parts=job.parts * count, agent_request={"document": document})


def deep_data() -> Job:
    """About 32 KiB in and 4 KiB out, of small values nested 20 deep."""

    def branch(depth: int) -> Json:
        node = {"id": depth * 7919, "name": f"nœud {depth}", "tags": ["a", "b"], "score": 0.25, "open": True}
        return node | {"child": branch(depth - 1)} if depth > 1 else node

    question, answer = ({"branches": [branch(20)] * count} for count in (20, 3))
    return Job(
        parts=[{"data": question}],
        skill=_skill({"record": "{{ data }}"}, {"data": "{{ body.record }}"}),
        agent_request={"record": question},
        frames=[encode({"record": answer})],
        answer=answer,
    )


def base64_file(size: int) -> Job:
    content = base64.b64encode(random.Random(0).randbytes(size * 3 // 4)).decode()
    return replace(
        summary(0, 4 * KIB),
        parts=[{"raw": content, "filename": "scan.pdf", "mediaType": "application/pdf"}],
        skill=_skill({"file": "{{ files[0].bytes }}"}, {"message": "{{ body.summary }}"}),
        agent_request={"file": content},
    )


def stream(chunks: int, gap: float = 0) -> Job:
    words = _words(chunks)
    rules = [{"append": "{{ body.delta }}"}, {"when": "body.done", "done": True}]
    return replace(
        summary(300, 0),
        skill=_skill({"document": "{{ text }}"}, rules),
        frames=[_event({"delta": word}) for word in words] + [_event({"done": True})],
        answer="".join(words),
        gap=gap,
    )


def chat(chunks: int) -> Job:
    """A streamed OpenAI chat completion."""

    def chunk(delta: Json, finish_reason: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        header = {"id": "chatcmpl-7Qy", "object": "chat.completion.chunk", "created": 1700000000, "model": "mock"}
        return _event(header | {"choices": [choice]})

    question, words = text(300), _words(chunks)
    return Job(
        parts=[{"text": question}],
        skill={"description": "Chat", "preset": "openai", "with": {"model": "mock"}},
        agent_request={"model": "mock", "messages": [{"role": "user", "content": question}]},
        frames=[
            chunk({"role": "assistant", "content": ""}),
            *(chunk({"content": word}) for word in words),
            chunk({}, "stop") + "data: [DONE]\n\n",
        ],
        answer="".join(words),
    )


def _skill(body: Json, reply: Json) -> Json:
    request = {"path": "/v1/summarize", "body": body | {"max_words": 100}}
    return {"description": "Summarize a document", "request": request, "reply": reply}


def _words(count: int) -> list[str]:
    return [f" {word}" for word in itertools.islice(itertools.cycle(PROSE.strip().split(" ")), count)]


def _event(data: Json) -> str:
    return f"data: {encode(data)}\n\n"
