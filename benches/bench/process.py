"""A running server: starting it on its core, asking it things, and reading what it has used."""

import ctypes
import http.client
import os
import re
import socket
import ssl
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .checks import RowFailed, wait_until

HOST = "127.0.0.1"
LOAD_CORE, TESTED_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


class Server:
    def __init__(self, command: Sequence[object], port: int, core: int, folder: Path, env: dict[str, str]) -> None:
        self.port = port
        self.certificate: Path | None = None  # set if it speaks TLS
        self._log = folder / f"{port}.log"
        started = time.perf_counter()
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                ["taskset", "--cpu-list", str(core), *map(str, command)],
                cwd=folder,
                env={"PATH": os.environ["PATH"]} | env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.pid = self._process.pid
        try:
            wait_until(self._listens, f"{command[0]} to listen", interval=0.0002)
        except BaseException:
            self.stop()
            raise
        self.seconds_to_listen = time.perf_counter() - started

    @property
    def url(self) -> str:
        return f"{'https' if self.certificate else 'http'}://{HOST}:{self.port}"

    def request(self, path: str, body: str | None = None, headers: dict[str, str] | None = None) -> tuple[int, bytes]:
        return request(self.port, path, body, headers, self.certificate)

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, ended ones too, without the 10 ms steps of /proc."""
        clock = ctypes.c_int()
        if ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise RowFailed("the program has ended")
        return time.clock_gettime(clock.value)

    def resident_mib(self) -> float:
        return self._memory_mib("VmRSS")

    def peak_mib(self) -> float:
        return self._memory_mib("VmHWM")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _memory_mib(self, field: str) -> float:
        found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{self.pid}/status").read_text())
        if not found:
            raise RowFailed("the program has ended")
        return int(found[1]) / 1024

    def _listens(self) -> bool:
        if self._process.poll() is not None:
            raise RowFailed(f"exited with {self._process.returncode}: {self._log.read_text()[-600:]}")
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0


def request(
    port: int,
    path: str,
    body: str | None = None,
    headers: dict[str, str] | None = None,
    certificate: Path | None = None,
) -> tuple[int, bytes]:
    """A POST of JSON, or without a body a GET."""
    connection = (
        http.client.HTTPSConnection(HOST, port, timeout=120, context=ssl.create_default_context(cafile=certificate))
        if certificate
        else http.client.HTTPConnection(HOST, port, timeout=120)
    )
    try:
        headers = {"Content-Type": "application/json"} | (headers or {})
        connection.request("POST" if body else "GET", path, body.encode() if body else None, headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()
