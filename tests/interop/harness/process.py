"""Child processes that a test can stop, kill and start again."""

import contextlib
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Self, TypeVar

import httpx

T = TypeVar("T")


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_until(condition: Callable[[], T], what: str = "the condition", timeout: float = 120) -> T:
    """Polls `condition` and returns its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what} after {timeout} s"
        time.sleep(0.05)
    return value


class Process:
    """A command run in `folder`, in its own process group. `with Process(...) as p:` starts it and ends it."""

    def __init__(self, command: Sequence[object], folder: Path, env: Mapping[str, object] | None = None):
        self.command = [str(word) for word in command]
        self.folder = Path(folder)
        self.env = {name: str(value) for name, value in (env or {}).items()}
        self.child: subprocess.Popen | None = None
        self._log = self.folder / f"{Path(self.command[0]).name}-{id(self):x}.log"

    def start(self) -> Self:
        with open(self._log, "ab") as log:
            self.child = subprocess.Popen(
                self.command,
                cwd=self.folder,
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def stop(self, timeout: float = 60) -> int:
        """Sends SIGTERM to the process alone, and returns its exit status."""
        self.child.terminate()
        return self.child.wait(timeout)

    def kill(self) -> None:
        """Sends SIGKILL to the process and its children."""
        if self.child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child.pid, signal.SIGKILL)
            self.child.wait()
            self.child = None

    def restart(self) -> Self:
        """Starts again with the same port and folder, after a clean stop unless it was killed."""
        if self.child:
            self.stop()
            self.kill()
        return self.start()

    def log(self) -> str:
        """Standard output and error of every start so far."""
        return self._log.read_text(errors="replace") if self._log.exists() else ""

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_) -> None:
        self.kill()


class Server(Process):
    """A process whose `start` returns once `port` accepts connections and, if given, `GET health` answers 200."""

    def __init__(self, command, folder, port: int, env=None, health: str | None = None):
        super().__init__(command, folder, env)
        self.port = port
        self.url = f"http://127.0.0.1:{port}"
        self.health = health

    def start(self) -> Self:
        super().start()
        try:
            wait_until(self._ready, f"{self.command} to listen", timeout=400)
        except BaseException:
            self.kill()
            print(self.log())
            raise
        return self

    def _ready(self) -> bool:
        assert self.child.poll() is None, f"{self.command} exited with {self.child.returncode}:\n{self.log()}"
        try:
            socket.create_connection(("127.0.0.1", self.port), timeout=5).close()
            return not self.health or httpx.get(self.url + self.health, timeout=30, verify=False).status_code == 200
        except (OSError, httpx.TransportError):
            return False
