"""What the interop tests share. The fixtures built from it are in conftest.py."""

from .install import CACHE, ROOT, cached, conda, debian, npm_ci, virtualenv
from .process import Process, Server, free_port, wait_until
from .servers import App, Sidecar, llama_server, ollama_server, sidecar_bin

__all__ = [
    "CACHE",
    "ROOT",
    "App",
    "Process",
    "Server",
    "Sidecar",
    "cached",
    "conda",
    "debian",
    "free_port",
    "llama_server",
    "npm_ci",
    "ollama_server",
    "sidecar_bin",
    "virtualenv",
    "wait_until",
]
