"""A pod's end and a takeover of its port, before a real FastAPI agent and with pooled clients."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from harness import App, free_port, sidecar_bin, wait_until

CONFIG = """
agent:
  url: "URL"
  passthrough: { paths: [/chat] }
admin: { listen: "ADMIN", socket: drain.sock }
skills:
  chat:
    request: { path: /chat/stream, body: { message: "{{ text }}" } }
    reply:
      - append: "{{ body.delta }}"
      - when: raw == '[DONE]'
        done: true
"""


def before(agent, sidecar):
    admin = f"127.0.0.1:{free_port()}"
    return sidecar(CONFIG.replace("URL", agent.url).replace("ADMIN", admin)), f"http://{admin}"


def test_the_agents_own_client_works_through_the_sidecar(app, sidecar):
    running, _ = before(app("fastapi"), sidecar)
    with httpx.Client(base_url=running.url, follow_redirects=True, timeout=60) as client:
        redirected = client.post("/chat/", json={"message": "hi"})
        assert (redirected.url, redirected.json()["reply"]) == (f"{running.url}/chat", "echo: hi (turn 1)")
        assert client.post("/chat", json={}).json()["detail"][0]["loc"] == ["body", "message"]
        assert client.post("/chat/stream", json={"message": "hi"}).text.endswith("data: [DONE]\n\n")
        assert client.get("/openapi.json").status_code == 404


def test_under_load_a_pod_ends_without_losing_a_task(sidecar, start, tmp_path):
    agent = start(App("fastapi", tmp_path))
    running, admin = before(agent, sidecar)
    completed, over = [], threading.Event()

    def call(text):
        """Keeps sending, as if endpoints never updated, and gives the first answer that is no result."""
        with httpx.Client(timeout=120) as client:
            while not over.is_set():
                reply = client.post(f"{running.url}/a2a/tasks", json={"input": text})
                if reply.status_code != 200:
                    return reply.json()["error"]["code"]
                completed.append(reply.json()["result"]["message"] == f"echo: {text} (turn 1)")

    with ThreadPoolExecutor(7) as pool:
        try:
            callers = [pool.submit(call, text) for text in ["quick"] * 5 + ["slow"]]
            wait_until(lambda: len(completed) > 20, "steady load")
            drain = [sidecar_bin(), "drain", "--socket", running.folder / "drain.sock", "--delay", "1s"]
            sidecars_hook = pool.submit(subprocess.run, drain, check=True, timeout=120)
            assert httpx.get(f"{admin}/drained", timeout=120).status_code == 200
            agent.kill()
            sidecars_hook.result()
            assert [caller.result() for caller in callers] == ["overloaded"] * 6
        finally:
            over.set()
    assert running.stop() == 0
    assert all(completed)
    assert running.log().count('"outcome":"completed"') == running.log().count('"outcome"') == len(completed)
