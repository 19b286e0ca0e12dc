"""Picks the rows, runs them and prints Markdown."""

import argparse
import contextlib
import http.client
import os
import re
import resource
import signal
import sys
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from .checks import RowFailed
from .process import LOAD_CORE, TESTED_CORE
from .rows import LoadRow, Row, Table, number
from .tables import all_tables


def main() -> int:
    parser = argparse.ArgumentParser("benches/run", description="Measures the sidecar beside its peers.")
    parser.add_argument("filters", nargs="*", metavar="FILTER", help="whole parts of row names: send/300B, '*-chunks'")
    parser.add_argument("--seconds", type=float, default=2, metavar="N", help="load for each row (default: 2)")
    parser.add_argument("--hold", action="store_true", help="keep one row's load going and print the pid, for perf")
    parser.add_argument("--list", action="store_true", help="print the names of the rows")
    arguments = parser.parse_intermixed_args()
    if arguments.seconds <= 0:
        parser.error("--seconds must be more than 0")

    tables = all_tables()
    rows = [row for table in tables for row in table.rows]
    for pattern in arguments.filters:
        if not any(matches(row, pattern) for row in rows):
            parser.error(f"no row matches {pattern}; see --list")
    chosen = [row for row in rows if any(matches(row, pattern) for pattern in arguments.filters or ["*"])]
    if arguments.list:
        print(*(row.name for row in chosen), sep="\n")
        return 0
    if LOAD_CORE == TESTED_CORE:
        parser.error("this needs two cores")

    # Children inherit both.
    os.sched_setaffinity(0, {LOAD_CORE})
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    if not arguments.hold:
        return report(tables, with_baselines(chosen), arguments.seconds)
    if len(chosen) != 1 or not isinstance(chosen[0], LoadRow):
        parser.error(f"--hold needs one row, and not a footprint row; got {', '.join(row.name for row in chosen)}")
    hold(chosen[0], arguments.seconds)
    return 0


def matches(row: Row, pattern: str) -> bool:
    return fnmatchcase(f"/{row.name}/", f"*/{pattern.strip('/')}/*")


def with_baselines(chosen: list[Row]) -> set[Row]:
    rows = set(chosen)
    for row in chosen:
        if isinstance(row, LoadRow) and row.comparison:
            rows.add(row.comparison.baseline)
            row.comparison.baseline.rivals.append(row)
    return rows


def report(tables: list[Table], chosen: set[Row], seconds: float) -> int:
    cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    print(
        f"{cpu[0]}, Linux {os.uname().release}, {seconds:g} s a row, load average {os.getloadavg()[0]:.1f} at the start"
    )
    failed = False
    for table in tables:
        rows = [row for row in table.rows if row in chosen]
        if rows:
            print(f"\n### {table.title}\n")
            print_line(["Row", *table.columns])
            print_line(["---"] * (1 + len(table.columns)))
        for row in rows:
            try:
                print_line([row.name, *row.cells(seconds)])
            except (RowFailed, OSError, http.client.HTTPException) as error:
                failed = True
                print_line([row.name, "**failed**", *[""] * (len(table.columns) - 1)])
                print(f"{row.name}: {error}", file=sys.stderr)
    return int(failed)


def hold(row: LoadRow, seconds: float) -> None:
    with contextlib.suppress(KeyboardInterrupt), row.checked_load() as load:
        pid = load.server.pid
        print(f"{row.name} is pid {pid}; Ctrl-C ends it. Try: perf record -g -p {pid} -- sleep 10", flush=True)
        while True:
            cpu_us = load.run(seconds).cpu_us / row.chunks
            print(f"{number(cpu_us)} µs, {number(load.server.resident_mib())} MiB", flush=True)


def print_line(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


try:
    sys.exit(main())
except RowFailed as error:
    sys.exit(str(error))
except KeyboardInterrupt:
    sys.exit(130)
