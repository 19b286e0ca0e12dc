"""The official A2A clients, over each binding that they have, directly and behind nginx."""

import json
import queue
import subprocess
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from harness import Server, Sidecar, debian, free_port, npm_ci, virtualenv

CLIENTS = Path(__file__).with_name("clients")
BINDINGS = ["JSONRPC", "HTTP+JSON", "GRPC"]
EVERY_CLIENT = [(sdk, binding) for sdk in ["python1", "js"] for binding in BINDINGS] + [("python03", "JSONRPC")]
TOKEN = "a-token-that-is-long-enough-for-a-test"
PATIENCE = 120

CONFIG = """
name: Scripted
agent: { url: "URL" }
push: { allow: [127.0.0.1] }
skills:
  chat:
    request: { body: { say: "{{ text }}" } }
    reply:
      - append: "{{ body.chunk }}"
      - { when: body.ask, ask: "{{ body.ask }}" }
      - { when: body.error, fail: "{{ body.error }}" }
      - { when: body.direct, message: "{{ body.direct }}", direct: true }
      - { when: body.data, data: "{{ body.data }}", files: "{{ body.files }}" }
      - { when: body.done, done: true }
"""

NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen 127.0.0.1:{port};
        location /agents/scripted/ {{ proxy_pass {upstream}/; }}
    }}
}}
"""


class Agent(ThreadingHTTPServer):
    """Streams back the frames that the message lists, stops at each `gate`, and takes webhooks."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.gates = {}
        self.notifications = queue.Queue()

    def gate(self):
        name = str(uuid.uuid4())
        self.gates[name] = threading.Event()
        return {"gate": name}, self.gates[name]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "application/x-ndjson")
        self.end_headers()
        if self.path == "/webhook":
            return self.server.notifications.put((self.headers, body))
        for frame in json.loads(body["say"]):
            if "gate" in frame:
                self.server.gates[frame["gate"]].wait(PATIENCE)
            else:
                self.wfile.write(json.dumps(frame).encode() + b"\n")

    def log_message(self, *_):
        pass


class ClientError(Exception):
    pass


class Client:
    def __init__(self, sdk, binding, url, *token):
        folder = CLIENTS / sdk
        if sdk == "js":
            npm_ci(folder)
            command = ["node", folder / "client.js"]
        else:
            command = [virtualenv(folder / "requirements.txt") / "python", folder / "client.py"]
        self.sdk = sdk
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen([*command, url, binding, *token], **pipes)

    def events(self, operation, **params):
        """Each result, without the wrapper that says in 1.0 what it is."""
        print(json.dumps({"operation": operation, "params": params}), file=self.process.stdin, flush=True)
        while (result := json.loads(self.process.stdout.readline())) is not None:
            if "error" in result:
                raise ClientError(result["error"])
            wrapper = result.keys() & {"task", "message", "statusUpdate", "artifactUpdate", "pushNotificationConfig"}
            yield result[wrapper.pop()] if wrapper else result

    def call(self, operation, **params):
        [result] = self.events(operation, **params)
        return result

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.communicate()


def say(*frames, **fields):
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": json.dumps(frames)}], **fields}


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")


def text(*holders):
    return "".join(part.get("text", "") for holder in holders for part in holder["parts"])


def chunks(events):
    return [event["artifact"] for event in events if "artifact" in event]


DONE = {"done": True}


@pytest.fixture(scope="module")
def agent():
    with Agent() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def url(agent, tmp_path_factory):
    with Sidecar(tmp_path_factory.mktemp("sidecar"), CONFIG.replace("URL", agent.url)) as running:
        yield running.url


@pytest.fixture(scope="module", params=EVERY_CLIENT, ids="-".join)
def client(request, url):
    with Client(*request.param, url) as running:
        yield running


def test_a_send_waits_for_the_answer_and_a_get_finds_it(client):
    task = client.call("send", message=say({"chunk": "héllo ✓"}, DONE))
    assert (state(task), text(*task["artifacts"])) == ("completed", "héllo ✓")
    assert client.call("get", id=task["id"]) == task


def test_chunks_arrive_while_the_agent_is_still_at_work(client, agent):
    gate, release = agent.gate()
    events = client.events("stream", message=say({"chunk": "a"}, gate, {"chunk": "b"}, {"chunk": "c"}, DONE))
    assert state(next(events)) == "working"
    first = next(events)
    assert text(first["artifact"]) == "a"
    release.set()
    rest = list(events)
    assert text(*chunks([first, *rest])) == "abc"
    assert not first.get("append")
    assert all(event["append"] for event in rest[:-1])
    assert state(rest[-1]) == "completed"


def test_a_question_is_answered_in_the_same_task(client):
    asked = client.call("send", message=say({"ask": "Which city?"}))
    assert (state(asked), text(asked["status"]["message"])) == ("input-required", "Which city?")
    done = client.call("send", message=say({"chunk": "sunny"}, DONE, taskId=asked["id"]))
    assert (done["id"], done["contextId"], state(done)) == (asked["id"], asked["contextId"], "completed")
    assert len(done["history"]) == 3


def test_a_failure_has_its_reason_and_code(client):
    task = client.call("send", message=say({"error": "out of paper"}))
    reason = task["status"]["message"]
    assert (state(task), text(reason), reason["metadata"]["code"]) == ("failed", "out of paper", "agent_error")


def test_a_direct_answer_is_a_message(client):
    message = client.call("send", message=say({"direct": "hi"}))
    assert text(message) == "hi"
    assert "status" not in message


def test_data_and_files_come_as_such(client):
    file = {"name": "a.txt", "media_type": "text/plain", "bytes": "aGk="}
    task = client.call("send", message=say({"data": {"count": 42}, "files": [file]}))
    data, file = task["artifacts"][0]["parts"]
    assert data["data"] == {"count": 42}
    assert (file.get("raw") or file["file"]["bytes"]) == "aGk="


def test_a_background_task_can_be_followed_and_calls_its_webhook(client, agent):
    gate, release = agent.gate()
    message = say(gate, {"chunk": "late"}, DONE)
    task = client.call("send", message=message, configuration={"returnImmediately": True})
    assert state(task) == "working"
    webhook = {"taskId": task["id"], "id": "mine"}
    client.call("set_webhook", **webhook, url=f"{agent.url}/webhook", token="its-me")
    assert client.call("get_webhook", **webhook)["url"] == f"{agent.url}/webhook"

    events = client.events("subscribe", id=task["id"])
    assert next(events)["id"] == task["id"]
    release.set()
    rest = list(events)
    assert (text(*chunks(rest)), state(rest[-1])) == ("late", "completed")
    headers, body = agent.notifications.get(timeout=PATIENCE)
    told = body if client.sdk == "python03" else body["task"]
    assert (headers["x-a2a-notification-token"], told["id"], state(told)) == ("its-me", task["id"], "completed")


def test_a_task_can_be_cancelled_once(client):
    task = client.call("send", message=say({"ask": "Sure?"}))
    assert state(client.call("cancel", id=task["id"])) == "canceled"
    with pytest.raises(ClientError, match="NotCancelable|-32002"):
        client.call("cancel", id=task["id"])


@pytest.mark.parametrize("operation", ["get", "subscribe"])
def test_an_unknown_task_is_the_sdks_own_error(client, operation):
    with pytest.raises(ClientError, match="TaskNotFound|-32001"):
        client.call(operation, id="nothing")


@pytest.mark.parametrize(("sdk", "binding"), EVERY_CLIENT)
def test_with_authentication_the_card_is_understood_and_tasks_are_listed(sdk, binding, agent, sidecar):
    running = sidecar(CONFIG.replace("URL", agent.url) + f"auth: {{ tokens: {{ alice: {TOKEN} }} }}")
    with Client(sdk, binding, running.url, TOKEN) as client:
        [scheme] = client.call("card")["securitySchemes"].values()
        assert scheme.get("httpAuthSecurityScheme", scheme)["scheme"].lower() == "bearer"
        tasks = [client.call("send", message=say({"chunk": "x"}, DONE)) for _ in range(2)]
        assert [state(task) for task in tasks] == ["completed"] * 2
        if sdk != "python03":
            first = client.call("list", pageSize=1)
            second = client.call("list", pageSize=1, pageToken=first["nextPageToken"])
            assert {task["id"] for task in first["tasks"] + second["tasks"]} == {task["id"] for task in tasks}


def test_behind_a_default_nginx_chunks_are_not_held_back_and_silence_is_survived(agent, sidecar, start, tmp_path):
    port = free_port()
    public_url = f"http://127.0.0.1:{port}/agents/scripted"
    running = sidecar(CONFIG.replace("URL", agent.url) + f"public_url: {public_url}")
    (tmp_path / "nginx.conf").write_text(NGINX.format(port=port, upstream=running.url))
    start(Server([debian("nginx"), "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"], tmp_path, port))

    gate, release = agent.gate()
    with (
        Client("python03", "JSONRPC", public_url) as older,
        Client("python1", "HTTP+JSON", public_url) as rest,
        Client("js", "JSONRPC", public_url) as javascript,
    ):
        message = say({"chunk": "a"}, gate, {"chunk": "b"}, DONE)
        streams = [client.events("stream", message=message) for client in [older, rest, javascript]]
        for events in streams:
            assert (state(next(events)), text(next(events)["artifact"])) == ("working", "a")
        # Long enough for a heartbeat.
        threading.Timer(12, release.set).start()
        for *middle, last in streams:
            assert (text(*chunks(middle)), state(last)) == ("b", "completed")
