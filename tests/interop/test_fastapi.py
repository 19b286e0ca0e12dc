"""A hand-written mapping in front of a hand-written FastAPI agent, called with curl."""

import json
import subprocess

import pytest

from harness import debian

CONFIG = """
agent: { url: "URL" }
skills:
  plain:
    request: { path: /chat, body: { message: "{{ text }}" } }
    reply: { message: "{{ body.reply }}" }
  streaming:
    request: { path: /chat/stream, body: { message: "{{ text }}" } }
    reply:
      - append: "{{ body.delta }}"
      - when: raw == '[DONE]'
        done: true
"""


@pytest.fixture
def curl(app, sidecar):
    url = sidecar(CONFIG.replace("URL", app("fastapi").url)).url

    def curl(skill, message):
        task = json.dumps({"task_id": "t-1", "type": skill, "input": {"message": message}})
        command = [debian("curl"), "-sS", "-w", "\n%{http_code}", "--json", task, f"{url}/a2a/tasks"]
        body, status = subprocess.check_output(command, text=True, timeout=120).rsplit("\n", 1)
        return int(status), json.loads(body)

    return curl


@pytest.mark.parametrize("skill", ["plain", "streaming"])
def test_a_task_gets_the_agents_answer(curl, skill):
    status, reply = curl(skill, "héllo there")
    assert (status, reply["task_id"], reply["status"]) == (200, "t-1", "completed")
    assert reply["result"] == {"message": "echo: héllo there (turn 1)"}


@pytest.mark.parametrize("skill", ["plain", "streaming"])
def test_an_exception_in_the_agent_fails_the_task(curl, skill):
    status, reply = curl(skill, "please fail now")
    assert (status, reply["status"]) == (502, "failed")
    assert "result" not in reply
