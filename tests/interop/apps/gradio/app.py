"""A Gradio ChatInterface. Usage: python app.py [PORT]"""

import os
import re
import sys
import time

os.environ.update(GRADIO_ANALYTICS_ENABLED="False", HF_HUB_DISABLE_TELEMETRY="1", GRADIO_SSR_MODE="False")

import gradio as gr


def chat(message, history):
    turn = 1 + sum(m["role"] == "user" for m in history)
    so_far = ""
    for i, word in enumerate(re.findall(r"\s*\S+", f"echo: {message} (turn {turn})")):
        if i == 0 and "fail early" in message:
            raise RuntimeError("agent failed on purpose")
        if i == 2 and "fail" in message:
            raise (gr.Error if "visibly" in message else RuntimeError)("agent failed on purpose")
        so_far += word
        yield so_far
        time.sleep(1 if "slow" in message else 0.06)


if __name__ == "__main__":
    port = int(sys.argv[1] if sys.argv[1:] else os.environ["PORT"])
    gr.ChatInterface(chat, title="Echo", analytics_enabled=False).launch(server_name="127.0.0.1", server_port=port)
