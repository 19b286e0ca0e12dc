"""A Valkey server, an agent that counts its calls, and a small A2A client, for test_replicas.py."""

import collections
import json
import subprocess
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

from harness import Server, conda, free_port

CONFIG = """
name: {name}
agent: {{url: "{agent}"}}
store: "{store}"
admin: {{listen: "127.0.0.1:{admin}"}}
skills:
  chat:
    description: Chat
    request: {{path: /, body: {{text: "{{{{ text }}}}", history: "{{{{ history }}}}"}}}}
    reply:
      - {{when: body.chunk, append: "{{{{ body.chunk }}}}"}}
      - {{when: body.question, ask: "{{{{ body.question }}}}"}}
      - {{when: body.done, done: true}}
"""

http = httpx.Client(timeout=120, limits=httpx.Limits(max_keepalive_connections=0), verify=False)


class Valkey(Server):
    """Keeps its data across a restart."""

    def __init__(self, folder, *args, port=None):
        self.bin = conda("valkey-server=9.1.0")
        port = port or free_port()
        options = ["--bind", "127.0.0.1", "--port", port, "--save", "", "--appendonly", "yes", *args]
        super().__init__([self.bin / "valkey-server", *options], folder, port)
        self.url = f"redis://127.0.0.1:{port}"

    def cli(self, *args):
        command = [self.bin / "valkey-cli", "-p", str(self.port), *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


class Agent(ThreadingHTTPServer):
    """Streams `<TEXT>`. The first word can be `ask`, `slow`, or `hold`, which waits for `release`."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Turn)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.histories = collections.defaultdict(list)
        self.release = threading.Event()
        self.cut_off = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def calls(self, text):
        return len(self.histories.get(text, ()))


class Turn(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        text = request["text"]
        self.server.histories[text].append([turn["content"] for turn in request["history"]])
        try:
            self.send_response(200)
            self.send_header("content-type", "application/x-ndjson")
            self.end_headers()
            if text.startswith("ask"):
                return self.send(question="which one?")
            self.send(chunk="<")
            time.sleep(0.5 if text.startswith("slow") else 0)
            while text.startswith("hold") and not self.server.release.wait(0.05):
                self.send()
            self.send(chunk=f"{text}>")
            self.send(done=True)
        except OSError:
            self.server.cut_off.add(text)

    def send(self, **frame):
        self.wfile.write(json.dumps(frame).encode() + b"\n")

    def log_message(self, *_):
        pass


def request(method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return {"json": body, "headers": {"A2A-Version": "1.0"}}


def rpc(replica, method, **params):
    return http.post(replica.url, **request(method, **params)).json()


def call(replica, method, **params):
    reply = rpc(replica, method, **params)
    assert "result" in reply, reply
    return reply["result"]


def message(text, **fields):
    return {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": text}], **fields}


def send(replica, text, wait=True, **fields):
    configuration = {"returnImmediately": not wait}
    return call(replica, "SendMessage", message=message(text, **fields), configuration=configuration)["task"]


def events(replica, method, **params):
    with http.stream("POST", replica.url, **request(method, **params)) as response:
        for line in response.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line.removeprefix("data:"))["result"]


def post(replica, text, task_id, **options):
    return http.post(f"{replica.url}/a2a/tasks", json={"task_id": task_id, "input": {"message": text}}, **options)


def get(replica, task):
    return call(replica, "GetTask", id=task["id"])


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def answer(task):
    return "".join(part["text"] for artifact in task.get("artifacts", []) for part in artifact["parts"])
