"""A row of a table: how it is measured, and how it is judged against another."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from .jobs import Job
from .lab import Lab, open_lab
from .load import Load, Tally

WARM_UP_SHARE = 0.2


class Row(ABC):
    name: str

    @abstractmethod
    def cells(self, seconds: float) -> list[str]:
        """Measures the row and gives all its cells but the name."""

    @property
    def baseline(self) -> "Row | None":
        return None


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
    _measured: tuple[Tally, float] | None = None

    @property
    def baseline(self) -> Row | None:
        return self.comparison.baseline if self.comparison else None

    @contextmanager
    def checked_load(self) -> Iterator[Load]:
        with open_lab(self.job) as lab:
            load = self.prepare(lab)
            load.sample()
            yield load

    def measure(self, seconds: float) -> tuple[Tally, float]:
        """The tally and the peak memory, taken once however many rows compare with it."""
        if not self._measured:
            with self.checked_load() as load:
                load.run(seconds * WARM_UP_SHARE)
                self._measured = load.run(seconds), load.server.peak_mib()
        return self._measured

    def cells(self, seconds: float) -> list[str]:
        tally, peak_mib = self.measure(seconds)
        judged = ["", ""]
        if self.comparison:
            judged = self.comparison.judge(tally, self.comparison.baseline.measure(seconds)[0])
        figures = [tally.cpu_us / self.chunks, tally.p99_ms, tally.tasks / tally.seconds, peak_mib]
        return [*map(number, figures), *judged]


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
