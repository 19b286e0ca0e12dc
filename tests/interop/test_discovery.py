"""`run --agent URL`, `init` and wrapper mode, with real servers and the official Python client."""

import os
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest
from test_a2a_clients import Client, state, text

from harness import Process, Server, Sidecar, free_port, sidecar_bin, virtualenv, wait_until
from harness.servers import APPS

LITELLM_KEY = ["--header", "Authorization: Bearer sk-echo-local-test-only"]


def converse(url, *questions):
    """The answers to the turns of one conversation."""
    answers, context = [], {}
    with Client("python1", "JSONRPC", url) as client:
        for question in questions:
            message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": question}]}
            task = client.call("send", message=message | context)
            assert state(task) == "completed", task
            answers.append(text(*task["artifacts"]))
            context = {"contextId": task["contextId"]}
    return answers


def command(folder, *args):
    return subprocess.run([sidecar_bin(), *args], cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    ("name", "args", "found"),
    [
        ("langgraph", [], "a LangGraph server"),
        ("adk", [], "a Google ADK server"),
        ("gradio", [], "a Gradio app"),
        ("langserve", ["--with", "path=/chat"], "a LangServe app"),
        ("fastapi", [], "an OpenAPI description"),
        ("litellm", LITELLM_KEY, "an OpenAI-compatible server"),
        ("mcp", [], "an MCP server"),
    ],
)
def test_the_address_alone_gives_a_conversation(app, sidecar, name, args, found):
    running = sidecar(args=["--agent", app(name).url, *args])
    assert f"found {found}" in running.log()
    assert converse(running.url, "hello", "again") == ["echo: hello (turn 1)", "echo: again (turn 2)"]


@pytest.mark.parametrize(("name", "preset"), [("llama-server", "openai"), ("ollama", "ollama")])
def test_a_model_server_is_found_with_its_model(app, sidecar, name, preset):
    running = sidecar(args=["--agent", app(name).url])
    assert f"preset {preset}, model=smol" in running.log()
    assert "Paris" in converse(running.url, "What is the capital of France? Answer in one word.")[0]


@pytest.mark.parametrize(("name", "ending"), [("langserve", "/chat/invoke"), ("fastapi", "/docs"), ("mcp", "/mcp")])
def test_init_writes_a_file_that_runs(app, sidecar, tmp_path, name, ending):
    written = command(tmp_path, "init", "--agent", app(name).url + ending)
    assert written.returncode == 0, written.stderr
    running = sidecar(folder=tmp_path)
    answers = [running.task(question, context_id="one")["result"]["message"] for question in ["hello", "again"]]
    assert answers == ["echo: hello (turn 1)", "echo: again (turn 2)"]


def test_equal_choices_are_listed(app, tmp_path):
    refused = command(tmp_path, "run", "--listen", "127.0.0.1:0", "--agent", app("langserve").url)
    assert refused.returncode == 1
    assert "--with path=NAME, out of: /echo, /chat" in refused.stderr


def test_a_server_that_hides_its_models_is_not_taken_for_a_plain_api(app, tmp_path):
    refused = command(tmp_path, "init", "--agent", app("litellm").url)
    assert refused.returncode == 1
    assert "--header" in refused.stderr


def wrapping(folder, name):
    """The arguments that start an app as the sidecar's child, and find out what it is."""
    shutil.copytree(APPS / name, folder, dirs_exist_ok=True)
    port = free_port()
    python = virtualenv(APPS / name / "requirements.txt") / "python"
    return ["--agent", f"http://127.0.0.1:{port}", "--", python, "app.py", port]


def descendants(pid):
    """Each process below `pid`, with its state."""
    found = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            process_state, parent = stat.read_text().rpartition(") ")[2].split()[:2]
        except OSError:
            continue
        found[int(stat.parent.name)] = (int(parent), process_state)
    below, parents = {}, {pid}
    while parents := {child for child, (parent, _) in found.items() if parent in parents}:
        below |= {child: found[child][1] for child in parents}
    return below


def test_a_wrapped_server_is_probed_once_it_is_up_and_ends_with_the_sidecar(start, tmp_path):
    running = start(Sidecar(tmp_path, args=wrapping(tmp_path, "langgraph")))
    assert running.task("hello")["result"]["message"] == "echo: hello (turn 1)"
    family = descendants(running.child.pid)
    assert len(family) >= 2
    assert running.stop() == 0
    assert [pid for pid in family if Path(f"/proc/{pid}").exists()] == []


NAMESPACE = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child", "--mount-proc"]


def test_as_pid_1_it_reaps_orphans_and_obeys_sigterm(start, tmp_path):
    port = free_port()
    # This child of PID 1 is not the agent's, like one that `docker exec` leaves behind.
    stray = '(until [ -e go ]; do sleep 0.1; done) & exec "$@"'
    orphans = 'for i in 1 2 3; do (until [ -e go ]; do sleep 0.1; done &); done; "$@"; echo unreached'
    agent = wrapping(tmp_path, "fastapi")
    run = [sidecar_bin(), "run", "--listen", f"127.0.0.1:{port}", *agent[:3], "sh", "-c", orphans, "sh", *agent[3:]]
    env = {"A2A_SIDECAR_STORE": "memory"}
    outside = start(Server([*NAMESPACE, "sh", "-c", stray, "sh", *run], tmp_path, port, env))
    init = next(iter(descendants(outside.child.pid)))
    assert f"\t{init}\t1\n" in Path(f"/proc/{init}/status").read_text()
    assert len(descendants(init)) >= 7

    (tmp_path / "go").touch()
    wait_until(lambda: len(descendants(init)) == 3, "only the keeper, the shell and the agent to be left")
    assert "Z" not in descendants(init).values()
    assert converse(outside.url, "hello") == ["echo: hello (turn 1)"]

    os.kill(init, signal.SIGTERM)
    assert outside.child.wait(60) == 0
    assert "Finished server process" in outside.log()


def test_as_pid_1_it_exits_with_the_agents_status(start, tmp_path):
    run = [sidecar_bin(), "run", "--agent", f"http://127.0.0.1:{free_port()}", "--", "sh", "-c", "exit 7"]
    assert start(Process([*NAMESPACE, *run], tmp_path)).child.wait(60) == 7
