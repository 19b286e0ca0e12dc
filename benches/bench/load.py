"""Load on a server, and what it cost."""

import json
import secrets
import statistics
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .calls import NEW_ID, Call
from .checks import RowFailed, expect
from .jobs import Json
from .lab import BENCHES, Lab
from .process import HOST, Server

# Ids and times vary in length. An answer that is shorter by more than this lacks something.
SIZE_TOLERANCE = 0.05
# How long the answers still due at the end of a run may take.
GRACE_SECONDS = 120


@dataclass(frozen=True)
class Tally:
    tasks: int
    seconds: float
    cpu_seconds: float
    p99_ms: float

    @property
    def cpu_us(self) -> float:
        return self.cpu_seconds / self.tasks * 1e6


class Load(ABC):
    def __init__(self, lab: Lab, server: Server) -> None:
        self.lab = lab
        self.server = server

    @abstractmethod
    def sample(self) -> None:
        """Checks one answer in full. It comes before any run."""

    @abstractmethod
    def run(self, seconds: float) -> Tally: ...

    def check_agent_received(self, wanted: Json) -> None:
        received = json.loads(self.lab.agent.request("/received")[1]) or {}
        expect("the agent's request", {key: received.get(key) for key in wanted}, wanted)


class Wrk(Load):
    """Sends `calls` in turn: as fast as they are answered, or `rate` a second."""

    def __init__(self, lab: Lab, server: Server, *calls: Call, rate: float = 0) -> None:
        super().__init__(lab, server)
        self.calls = calls
        self.connections = 8 if rate else lab.job.connections
        self._rate = rate
        self._answer_bytes = 0

    def sample(self) -> None:
        self.check(self.calls[0])

    def run(self, seconds: float) -> Tally:
        return self.send(self.calls, seconds=seconds)

    def check(self, call: Call) -> None:
        self._answer_bytes = len(self.ask(call))
        self.check_agent_received(call.agent_request)

    def ask(self, call: Call) -> bytes:
        status, answer = self.server.request(call.path, with_new_id(call.body), call.headers)
        if status != 200:
            raise RowFailed(f"HTTP {status}: {answer[:400]!r}")
        try:
            call.check(answer)
        except (LookupError, TypeError, ValueError) as error:
            raise RowFailed(f"{error!r} in the answer {answer[-400:]!r}") from error
        return answer

    def send(self, calls: Sequence[Call], seconds: float = 600, limit: int = 10**9) -> Tally:
        plan = {
            "requests": [wire_format(call, self.server).split(NEW_ID) for call in calls],
            "id_prefix": secrets.token_hex(3),
            "marker": calls[0].marker,
            "min_bytes": self._answer_bytes * (1 - SIZE_TOLERANCE),
            "seconds": seconds,
            "limit": limit,
            "rate": self._rate,
        }
        command = ["wrk", "-t1", f"-c{self.connections}", f"-d{int(seconds) + GRACE_SECONDS}"]
        command += [f"--timeout={GRACE_SECONDS}", "-s", str(BENCHES / "load.lua"), self.server.url]
        command += ["--", str(self.lab.write("plan.json", plan))]

        before = self.server.cpu_seconds()
        output = run_tool(command)
        cpu_seconds = self.server.cpu_seconds() - before

        result = json.loads(output.decode(errors="replace").splitlines()[-1])
        if result["wrong"]:
            raise RowFailed(f"{result['wrong']} of {result['answered']} answers were wrong: {result['first_wrong']}")
        if result["broken"] or not result["seconds"]:
            raise RowFailed(f"requests went unanswered ({result['broken']} socket errors and timeouts)")
        return Tally(result["answered"], result["seconds"], cpu_seconds, result["p99_us"] / 1000)


def in_batches(batch: Callable[[], Tally], seconds: float) -> Tally:
    """For load that has to be prepared a piece at a time."""
    deadline = time.monotonic() + seconds
    tallies = [batch()]
    while time.monotonic() < deadline:
        tallies.append(batch())
    return total(tallies)


def total(tallies: list[Tally]) -> Tally:
    return Tally(
        sum(tally.tasks for tally in tallies),
        sum(tally.seconds for tally in tallies),
        sum(tally.cpu_seconds for tally in tallies),
        statistics.median(tally.p99_ms for tally in tallies),
    )


def run_tool(command: Sequence[str]) -> bytes:
    finished = subprocess.run(command, capture_output=True)
    if finished.returncode:
        raise RowFailed(f"{command[0]} exited with {finished.returncode}: {finished.stderr[-400:]!r}")
    return finished.stdout


def with_new_id(body: str) -> str:
    return body.replace(NEW_ID, secrets.token_hex(len(NEW_ID) // 2))


def wire_format(call: Call, server: Server) -> str:
    headers = {"Host": f"{HOST}:{server.port}", "Content-Type": "application/json"} | call.headers
    headers["Content-Length"] = str(len(call.body.encode()))
    lines = [f"POST {call.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", call.body])
