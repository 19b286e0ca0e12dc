"""Runs the LiteLLM proxy with every outside call off. Usage: python app.py [PORT]

Send `Authorization: Bearer sk-echo-local-test-only`.
"""

import os
import sys
from pathlib import Path

for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"):
    os.environ[f"LITELLM_LOCAL_{name}"] = "True"
os.environ.update(LITELLM_TELEMETRY_DISABLED="true", HF_HUB_OFFLINE="1", LITELLM_MASTER_KEY="sk-echo-local-test-only")
port = sys.argv[1] if sys.argv[1:] else os.environ["PORT"]
cli = str(Path(sys.executable).absolute().with_name("litellm"))
os.chdir(Path(__file__).absolute().parent)
os.execv(cli, [cli, "--config", "config.yaml", "--host", "127.0.0.1", "--port", port])
