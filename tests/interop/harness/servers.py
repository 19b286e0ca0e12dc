"""The sidecar and the agent servers that it is tested against."""

import os
import shutil
import tempfile
import textwrap
from pathlib import Path

import httpx

from .install import ROOT, cached, conda, run, virtualenv
from .process import Server, free_port

APPS = ROOT / "tests/interop/apps"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def sidecar_bin() -> Path:
    return Path(os.environ["SIDECAR_BIN"])


class Sidecar(Server):
    """`a2a-sidecar run --listen 127.0.0.1:PORT ARGS...` in `folder`, which holds its config file and its store."""

    def __init__(self, folder: Path, config: str | None = None, args=(), env=None, port: int | None = None):
        port = port or free_port()
        self.config = Path(folder) / "a2a-sidecar.yaml"
        if config is not None:
            self.config.write_text(textwrap.dedent(config))
        command = [sidecar_bin(), "run", "--listen", f"127.0.0.1:{port}", *args]
        super().__init__(command, folder, port, {"XDG_STATE_HOME": Path(folder) / "state", **(env or {})})

    def task(self, message, *, skill=None, context_id=None, headers=None, **fields) -> dict:
        """Posts a task to /a2a/tasks and returns the reply's JSON, whatever its status."""
        body = {"input": {"skill": skill, "message": message}, "context": {"context_id": context_id}, **fields}
        return httpx.post(f"{self.url}/a2a/tasks", json=body, headers=headers, timeout=180).json()


class App(Server):
    """A copy of apps/NAME in `folder`, run from its own virtualenv. apps/README.md says how the apps behave."""

    def __init__(self, name: str, folder: Path, port: int | None = None):
        port = port or free_port()
        shutil.copytree(APPS / name, folder, dirs_exist_ok=True)
        python = virtualenv(APPS / name / "requirements.txt") / "python"
        # LangGraph's port is open before the server behind it is ready.
        super().__init__([python, "app.py", port], folder, port, health="/ok" if name == "langgraph" else None)


def ollama_server(folder: Path) -> Server:
    """Ollama, not yet started, with a small real model named `smol`."""
    return _ollama(folder, _models())


def llama_server(folder: Path, *args: object) -> Server:
    """llama.cpp's server, not yet started, with a small real model named `smol`."""
    weights = max((_models() / "blobs").iterdir(), key=lambda blob: blob.stat().st_size)
    port = free_port()
    command = [conda("llama.cpp=9222=cpu*") / "llama-server", "--model", weights, "--alias", "smol", "--port", port]
    options = ["--ctx-size", 512, "--parallel", 1, "--threads", 1, "--temp", 0, "--offline", "--no-webui"]
    return Server([*command, *options, *args], folder, port, health="/health")


def _ollama(folder: Path, models: Path) -> Server:
    port = free_port()
    env = {"HOME": folder, "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": models, "OLLAMA_NO_CLOUD": 1}
    return Server([conda("ollama=0.24.0=cpu*") / "ollama", "serve"], folder, port, env, health="/")


def _models() -> Path:
    """Ollama's model folder. Ollama converts the weights to GGUF, which llama.cpp reads too."""
    modelfile = APPS / "ollama/Modelfile"

    def build(models: Path) -> None:
        hf = virtualenv(APPS / "ollama/requirements.txt") / "hf"
        files = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
        with tempfile.TemporaryDirectory() as source, _ollama(Path(source), models) as server:
            weights = Path(source) / "weights"
            run(hf, "download", MODEL, *files, "special_tokens_map.json", "--local-dir", weights)
            shutil.copy(modelfile, weights)
            run(server.command[0], "create", "smol", cwd=weights, env=os.environ | server.env)

    return cached("models", MODEL + modelfile.read_text(), build)
