"""Rows about memory and start-up."""

import resource
import socket
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from . import calls, jobs
from .calls import Call
from .checks import RowFailed
from .jobs import KIB, MIB, Job
from .lab import open_lab
from .load import Wrk, wire_format, with_new_id
from .process import HOST
from .rows import Row, Table, number, verdict


@dataclass(eq=False)
class Figure(Row):
    name: str
    take: Callable[[float], list[str]]

    def cells(self, seconds: float) -> list[str]:
        return self.take(seconds)


def table() -> Table:
    rows: list[Row] = [
        Figure("footprint/idle", _idle),
        Figure("footprint/start", _start),
        Figure("footprint/open-streams", _open_streams),
        Figure("footprint/30MiB/platform", partial(_large_task, calls.platform)),
        Figure("footprint/30MiB/send", partial(_large_task, calls.send_message)),
        Figure("footprint/sustained/platform", partial(_sustained, calls.platform, "sqlite")),
        Figure("footprint/sustained/memory", partial(_sustained, calls.send_message, "memory")),
        Figure("footprint/sustained/sqlite", partial(_sustained, calls.send_message, "sqlite")),
    ]
    return Table("Footprint", rows, ("Measured", "Target"))


def _idle(seconds: float) -> list[str]:
    with open_lab(jobs.summary(300, 300)) as lab:
        server = lab.sidecar()
        for call in calls.platform, calls.send_message:
            Wrk(lab, server, call(lab.job)).sample()
        time.sleep(seconds)
        mib = server.resident_mib()
    return [f"{number(mib)} MiB resident", verdict("under 12 MiB", mib < 12)]


def _start(_seconds: float) -> list[str]:
    times = []
    with open_lab(jobs.summary(300, 300)) as lab:
        for _ in range(9):
            server = lab.sidecar()
            server.stop()
            times.append(server.seconds_to_listen * 1000)
    median = statistics.median(times)
    return [f"listening after {number(median)} ms", verdict("within 20 ms", median <= 20)]


def _open_streams(_seconds: float) -> list[str]:
    # Each stream takes two of the sidecar's descriptors.
    count = min(10_000, (resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 200) // 200 * 100)
    with open_lab(jobs.stream(1, gap=3600)) as lab, ExitStack() as streams:
        server = lab.sidecar()
        request = wire_format(calls.send_streaming_message(lab.job), server)
        for _ in range(count // 100):
            batch = [streams.enter_context(socket.create_connection((HOST, server.port), 60)) for _ in range(100)]
            for stream in batch:
                stream.sendall(with_new_id(request).encode())
            for stream in batch:
                _read_first_chunk(stream)
        mib = server.resident_mib()
    limit = 400 * count / 10_000
    return [f"{number(mib)} MiB resident with {count:,} streams", verdict(f"under {limit:g} MiB", mib < limit)]


def _read_first_chunk(stream: socket.socket) -> None:
    received = b""
    while b"artifactUpdate" not in received:
        more = stream.recv(64 * KIB)
        received += more
        if not more or b'"error"' in received or b"TASK_STATE_FAILED" in received:
            raise RowFailed(f"a stream ended before its first chunk: {received[-400:]!r}")


def _large_task(call: Callable[[Job], Call], _seconds: float) -> list[str]:
    with open_lab(jobs.summary(30 * MIB, 4 * KIB)) as lab:
        server = lab.sidecar()
        Wrk(lab, server, call(lab.job)).sample()
        mib = server.peak_mib()
    return [f"{number(mib)} MiB at the peak, {mib / 30:.1f}× its size", verdict("under 5×", mib < 150)]


def _sustained(call: Callable[[Job], Call], store: str, seconds: float) -> list[str]:
    """A small store is full early, so the second half shows what else grows."""
    with open_lab(jobs.summary(300, 300)) as lab:
        load = Wrk(lab, lab.sidecar_on(store, {"limits": {"retention": {"size": "4MiB"}}}), call(lab.job))
        load.sample()
        tasks, readings = 0, []
        for _ in range(4):
            tasks += load.run(seconds).tasks
            readings.append(load.server.resident_mib())
    flat = readings[3] <= readings[1] * 1.1
    return [f"{', '.join(map(number, readings))} MiB over {tasks:,} tasks", verdict("second half within 10%", flat)]
