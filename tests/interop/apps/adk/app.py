"""Runs `adk api_server` with in-memory sessions. Usage: python app.py [PORT]

ADK's usage reports are opt-in and read from the home folder, so it gets an empty one.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ.update(HOME=tempfile.mkdtemp(prefix="adk-home-"), OTEL_SDK_DISABLED="true")
port = sys.argv[1] if sys.argv[1:] else os.environ["PORT"]
cli = str(Path(sys.executable).absolute().with_name("adk"))
agents = str(Path(__file__).absolute().with_name("agents"))
os.execv(
    cli,
    [
        cli,
        "api_server",
        "--host",
        "127.0.0.1",
        "--port",
        port,
        "--no-reload",
        "--session_service_uri",
        "memory://",
        "--artifact_service_uri",
        "memory://",
        agents,
    ],
)
