"""How a row fails."""

import time
from collections.abc import Callable


class RowFailed(Exception):
    """A program did not start or gave a wrong answer, so its figures would mean nothing."""


def expect(what: str, got: object, wanted: object) -> None:
    if got != wanted:
        raise RowFailed(f"{what} is {got!r:.300}, not {wanted!r:.300}")


def wait_until(condition: Callable[[], bool], what: str, interval: float = 0.05) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise RowFailed(f"gave up waiting for {what}")
        time.sleep(interval)
