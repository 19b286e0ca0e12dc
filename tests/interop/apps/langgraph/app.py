"""Runs `langgraph dev` with every outside call off. Usage: python app.py [PORT]

The server keeps its threads in .langgraph_api/ in this folder; delete that to start clean.
"""

import os
import sys
from pathlib import Path

os.environ.update(LANGGRAPH_CLI_NO_ANALYTICS="1", LANGGRAPH_NO_VERSION_CHECK="true", LANGSMITH_TRACING="false")
for key in ("LANGSMITH_API_KEY", "LANGCHAIN_API_KEY"):
    os.environ.pop(key, None)
port = sys.argv[1] if sys.argv[1:] else os.environ["PORT"]
cli = str(Path(sys.executable).absolute().with_name("langgraph"))
os.chdir(Path(__file__).absolute().parent)
os.execv(cli, [cli, "dev", "--no-browser", "--no-reload", "--host", "127.0.0.1", "--port", port])
