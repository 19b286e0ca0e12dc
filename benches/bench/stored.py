"""Load that needs something in the store first: finished tasks, or conversations."""

import json
import secrets
from dataclasses import replace

from . import calls
from .features import BEARER, TOKEN_AUTH
from .lab import Lab
from .load import Load, Tally, Wrk, in_batches
from .process import Server


def get_task(lab: Lab, store: str, stored: int) -> Load:
    filler = _filled(lab, store, stored)
    page = json.loads(filler.ask(calls.list_tasks(stored).with_headers(BEARER)))["result"]["tasks"]
    return Wrk(lab, filler.server, *(calls.get_task(lab.job, task["id"]).with_headers(BEARER) for task in page))


def list_tasks(lab: Lab, store: str, stored: int) -> Load:
    return Wrk(lab, _filled(lab, store, stored).server, calls.list_tasks(stored).with_headers(BEARER))


def _filled(lab: Lab, store: str, stored: int) -> Wrk:
    """The caller has a token, because one with no identity cannot list across contexts."""
    filler = Wrk(lab, lab.sidecar_on(store, TOKEN_AUTH), calls.send_message(lab.job).with_headers(BEARER))
    filler.send(filler.calls, limit=stored)
    return filler


class Turns(Wrk):
    """The ten turns around `turn` of new conversations, whose earlier turns are not counted."""

    CONVERSATIONS = 16
    CONNECTIONS = 4  # fewer, so that two turns of one conversation do not overlap

    def __init__(self, lab: Lab, server: Server, turn: int) -> None:
        super().__init__(lab, server)
        self.connections = self.CONNECTIONS
        self._turn = turn

    def sample(self) -> None:
        job = self.lab.job
        call = calls.send_message(job, "sample")
        for _ in range(self._turn - 1):
            self.ask(call)
        question = job.agent_request["messages"]
        history = [*question, {"role": "assistant", "content": job.answer}] * (self._turn - 1)
        self.check(replace(call, agent_request={"messages": history + question}))

    def run(self, seconds: float) -> Tally:
        return in_batches(self._batch, seconds)

    def _batch(self) -> Tally:
        turns = [calls.send_message(self.lab.job, secrets.token_hex(3)) for _ in range(self.CONVERSATIONS)]
        self.send(turns, limit=len(turns) * (self._turn - 5))
        return self.send(turns, limit=len(turns) * 10)
