"""A row of a table: how it is measured, and how it is judged against another."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from .jobs import Job
from .lab import Lab, open_lab
from .load import Load, Tally, total

WARM_UP_SHARE = 0.2


class Row(ABC):
    name: str

    @abstractmethod
    def cells(self, seconds: float) -> list[str]:
        """Measures the row and gives all its cells but the name."""


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[Row]
    columns: tuple[str, ...] = ("CPU µs/task", "p99 ms", "Tasks/s", "Peak MiB", "Compared", "Target")


@dataclass(frozen=True)
class Comparison:
    baseline: "LoadRow"
    judge: Callable[[Tally, Tally], list[str]]  # the row's own tally, then the baseline's


@dataclass(eq=False)
class LoadRow(Row):
    name: str
    job: Job
    prepare: Callable[[Lab], Load]
    comparison: Comparison | None = None
    chunks: int = 1  # CPU is shown per chunk
    turn_seconds: float = 0.25
    rivals: list["LoadRow"] = field(default_factory=list)  # the chosen rows that compare with this one
    measured: tuple[Tally, float] | None = None  # with the peak memory

    @contextmanager
    def checked_load(self) -> Iterator[Load]:
        with open_lab(self.job) as lab:
            load = self.prepare(lab)
            load.sample()
            yield load

    def cells(self, seconds: float) -> list[str]:
        first = self.comparison.baseline if self.comparison else self
        if not self.measured:
            take_turns([first, *first.rivals], seconds)
        assert self.measured and first.measured
        tally, peak_mib = self.measured
        judged = self.comparison.judge(tally, first.measured[0]) if self.comparison else ["", ""]
        figures = [tally.cpu_us / self.chunks, tally.p99_ms, tally.tasks / tally.seconds, peak_mib]
        return [*map(number, figures), *judged]


def take_turns(rows: list[LoadRow], seconds: float) -> None:
    """A shared machine's speed drifts from second to second, so compared rows alternate."""
    with ExitStack() as labs:
        contenders = [Contender(labs.enter_context(row.checked_load()), seconds) for row in rows]
        while all(contender.seconds_left > 0 for contender in contenders):
            for row, contender in zip(rows, contenders, strict=True):
                contender.take_turn(min(row.turn_seconds, seconds))
        for row, contender in zip(rows, contenders, strict=True):
            row.measured = total(contender.tallies), contender.load.server.peak_mib()


class Contender:
    def __init__(self, load: Load, seconds: float) -> None:
        load.run(seconds * WARM_UP_SHARE)
        self.load = load
        self.seconds_left = seconds
        self.tallies: list[Tally] = []
        self._cpu_seconds = load.server.cpu_seconds()

    def take_turn(self, seconds: float) -> None:
        # What a program puts off until it is idle counts too.
        put_off = self.load.server.cpu_seconds() - self._cpu_seconds if self.tallies else 0
        started = time.monotonic()
        tally = self.load.run(seconds)
        self.seconds_left -= time.monotonic() - started
        self._cpu_seconds = self.load.server.cpu_seconds()
        self.tallies.append(replace(tally, cpu_seconds=tally.cpu_seconds + put_off))


def faster_than(baseline: LoadRow, target: float | None = None) -> Comparison:
    def judge(own: Tally, other: Tally) -> list[str]:
        ratio = other.cpu_us / own.cpu_us
        goal = verdict(f"{target:g}×", ratio >= target) if target else ""
        return [f"{ratio:.2f}× as fast as {baseline.name}", goal]

    return Comparison(baseline, judge)


def added_to(baseline: LoadRow) -> Comparison:
    return Comparison(baseline, lambda own, other: [f"{own.cpu_us - other.cpu_us:+.1f} µs on {baseline.name}", ""])


def delay_added_to(baseline: LoadRow, target_ms: float | None = None) -> Comparison:
    def judge(own: Tally, other: Tally) -> list[str]:
        added = own.p99_ms - other.p99_ms
        return [f"{added:+.2f} ms at p99", verdict(f"under {target_ms:g} ms", added < target_ms) if target_ms else ""]

    return Comparison(baseline, judge)


def ten_times(baseline: LoadRow) -> Comparison:
    """Cost in proportion is 10×; the target leaves a fifth for noise."""

    def judge(own: Tally, other: Tally) -> list[str]:
        ratio = own.cpu_us / other.cpu_us
        return [f"{ratio:.1f}× the CPU per task of {baseline.name}", verdict("at most 12×", ratio <= 12)]

    return Comparison(baseline, judge)


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"
