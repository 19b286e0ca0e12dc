"""One row's surroundings: a scratch folder, a mock agent, and the programs that can stand before it."""

import json
import os
import string
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .jobs import MIB, Job, Json
from .process import HOST, LOAD_CORE, TESTED_CORE, Server, free_port

BENCHES = Path(__file__).parent.parent
CACHE = Path(os.environ["BENCH_CACHE"])
# Spares nginx the page faults of getting each large buffer from the kernel again.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(1024 * MIB), "MALLOC_MMAP_THRESHOLD_": str(32 * MIB)}


class NginxTemplate(string.Template):
    delimiter = "@"


class Lab:
    def __init__(self, job: Job, folder: Path, cleanup: ExitStack) -> None:
        self.job = job
        self.folder = folder
        self._cleanup = cleanup
        content_type = "text/event-stream" if job.streams else "application/json"
        self.write("reply.json", {"content_type": content_type, "frames": job.frames, "gap": job.gap})
        self.agent = self._nginx("agent", LOAD_CORE, connections=12000, upstream="")

    def write(self, name: str, value: Json) -> Path:
        path = self.folder / name
        path.write_text(json.dumps(value))
        return path

    def sidecar(self, settings: Json = None, env: dict[str, str] | None = None) -> Server:
        """With default settings but for those given. JSON is YAML too."""
        port = free_port()
        config = {"listen": f"{HOST}:{port}", "agent": {"url": self.agent.url}, "skills": {"summarize": self.job.skill}}
        command = [os.environ["SIDECAR_BIN"], "run", "--config", self.write("sidecar.yaml", config | (settings or {}))]
        env = {"RUST_LOG": "off", "XDG_STATE_HOME": str(self.folder)} | (env or {})
        return self._start(command, port, TESTED_CORE, env)

    def sidecar_on(self, store: str, settings: Json = None) -> Server:
        """With the store `memory`, `sqlite` or `redis`."""
        if store == "redis":
            port = free_port()
            self._start(["valkey-server", "--bind", HOST, "--port", port, "--save", ""], port, LOAD_CORE, {})
            store, settings = f"redis://{HOST}:{port}", {"name": "Summarizer"} | (settings or {})
        return self.sidecar(({} if store == "sqlite" else {"store": store}) | (settings or {}))

    def plain_nginx(self) -> Server:
        return self._nginx_peer("proxy")

    def nginx_with_lua(self) -> Server:
        return self._nginx_peer("translate")

    def sdk(self) -> Server:
        port, mode = free_port(), "stream" if self.job.streams else "plain"
        command = [CACHE / "sdk-peer/release/sdk-peer", f"{HOST}:{port}", f"{self.agent.url}/v1/summarize", mode]
        return self._start(command, port, TESTED_CORE, {})

    def _nginx_peer(self, role: str) -> Server:
        upstream = f"upstream agent {{ server {HOST}:{self.agent.port}; keepalive 64; keepalive_requests 1000000000; }}"
        return self._nginx(role, TESTED_CORE, connections=512, upstream=upstream)

    def _nginx(self, role: str, core: int, connections: int, upstream: str) -> Server:
        port, folder, config = free_port(), BENCHES / "nginx", self.folder / f"{role}.conf"
        template = NginxTemplate((folder / "nginx.conf").read_text())
        config.write_text(
            template.substitute(port=port, folder=folder, role=role, connections=connections, upstream=upstream)
        )
        return self._start(["nginx", "-p", f"{self.folder}/", "-c", config], port, core, KEEP_FREED_MEMORY)

    def _start(self, command: Sequence[object], port: int, core: int, env: dict[str, str]) -> Server:
        server = Server(command, port, core, self.folder, env)
        self._cleanup.callback(server.stop)
        return server


@contextmanager
def open_lab(job: Job) -> Iterator[Lab]:
    # Not under /tmp, which is often memory and would flatter the durable store.
    with tempfile.TemporaryDirectory(dir=CACHE, prefix="row-") as folder, ExitStack() as cleanup:
        yield Lab(job, Path(folder), cleanup)
