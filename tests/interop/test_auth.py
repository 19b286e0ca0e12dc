"""Authentication against other implementations: JavaScript, Valkey, a Kubernetes API server, the official SDKs."""

import json
import random
import secrets
import struct
import subprocess
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from kubernetes import Cluster
from replicas import Valkey, http

from harness import free_port, npm_ci, virtualenv, wait_until

CLIENTS = Path(__file__).with_name("clients")

SKILLS = """
skills:
  chat:
    description: "Répond — in any script: 日本語 🦀"
    request: { body: { caller: "{{ caller }}", data: "{{ data }}", text: "{{ text }}" } }
    reply: { message: "{{ body.caller }}" }
"""

# JavaScript writes each of these in another way than it is written here, or than Rust would.
AWKWARD = [
    '{"b": 1, "10": 2, "a": 3, "2": 4, "01": 5, "-1": 6, "4294967294": 7, "4294967295": 8, "0": {"1": 1, "0": 0}}',
    "[1.0, 1.50, 100e-2, -0, -0.0, 1E3, 1e20, 1e21, 1e-6, 1e-7, 0.1, 5e-324, 1.7976931348623157e308, 1e999]",
    "[9007199254740993, 18446744073709551616, 123456789012345678901234567890, 0.30000000000000004]",
    '{"a": 1, "b": 2, "a": 3, "\\u0061": 4, "__proto__": 5}',
    '["\\u00e9", "\\ud83e\\udd80", "\\/", "\\u2028", "\\u007f", "\\u001F", "\\u0008\\u000c\\n\\"\\\\", "é🦀"]',
    "[ [ ], { }, null, true, false ]",
]


class Mirror(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.bodies.append(body)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def agent():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.bodies = []
        server.config = f"agent: {{ url: 'http://127.0.0.1:{server.server_port}' }}\n{SKILLS}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


def run(command, given):
    done = subprocess.run(command, input=json.dumps(given), text=True, stdout=subprocess.PIPE, check=True, timeout=180)
    return json.loads(done.stdout)


def node(script, given):
    npm_ci(CLIENTS / "js")
    return run(["node", CLIENTS / "js" / script], given)


class Sekuire:
    def __init__(self):
        self.seed, agent_seed = secrets.token_hex(32), secrets.token_hex(32)
        public_key, self.agent_key = (node("sekuire.js", {"seed": seed}) for seed in (self.seed, agent_seed))
        settings = {"agent_id": secrets.token_hex(32), "private_key": agent_seed, "clients": {"js": public_key}}
        self.config = f"auth: {json.dumps({'sekuire': settings})}\n"

    def connect(self, sidecar):
        self.session = node("sekuire.js", {"seed": self.seed, "url": sidecar.url, "agentKey": self.agent_key})

    def sign(self, *bodies, path="/a2a/tasks"):
        return node("sekuire.js", {"seed": self.seed, "session": self.session, "path": path, "bodies": bodies})


def post(sidecar, signed, body=None, path="/a2a/tasks"):
    return http.post(sidecar.url + path, headers=signed["headers"], content=body or signed["compact"])


def test_a_javascript_client_is_served_however_its_json_is_spelled(agent, sidecar):
    client = Sekuire()
    running = sidecar(agent.config + client.config)
    client.connect(running)
    noise = random.Random(6)
    doubles = [struct.unpack("d", noise.randbytes(8))[0] for _ in range(2000)]
    numbers = [number for number in doubles if number - number == 0] + [noise.random() * 10**n for n in range(-9, 25)]
    bodies = [f'{{"input": {{"message": "hi", "value": {value}}}}}' for value in [*AWKWARD, json.dumps(numbers)]]
    signed = client.sign(*bodies, *bodies)
    for body, as_typed, as_compact in zip(bodies, signed, signed[len(bodies) :], strict=False):
        assert post(running, as_typed, body.replace('"hi"', '"ho"')).status_code == 401
        for reply in post(running, as_typed, body), post(running, as_compact):
            assert reply.json().get("result") == {"message": "sekuire:js"}, body
        assert agent.bodies[-1] == agent.bodies[-2]
    assert len(agent.bodies) == len(signed)

    [cut_emoji] = client.sign('{"input": "hi \\ud83e"}')
    assert post(running, cut_emoji).status_code == 200

    message = {"role": "user", "parts": [{"type": "text", "text": "hi"}]}
    delegated = {"jsonrpc": "2.0", "id": 1, "method": "tasks/send", "params": {"message": message}}
    [signed] = client.sign(json.dumps(delegated), path="/a2a")
    assert post(running, signed, path="/a2a").json()["result"]["status"]["state"] == "completed"


def test_a_session_holds_on_every_replica_and_a_request_runs_on_one(agent, sidecar, start, tmp_path):
    valkey, client = start(Valkey(tmp_path)), Sekuire()
    config = f"name: Mirror\n{agent.config}{client.config}"
    first, second = (sidecar(f"{config}store: {valkey.url}") for _ in range(2))
    client.connect(first)
    *raced, after_restart, in_outage = client.sign(*['{"input": "hi"}'] * 12)
    with ThreadPoolExecutor(4) as pool:
        for signed in raced:
            replies = pool.map(post, [first, second] * 2, [signed] * 4)
            assert sorted(reply.status_code for reply in replies) == [200, 401, 401, 401]

    for replica in first, second:
        replica.kill()
    second.start()
    assert [post(second, signed).status_code for signed in (raced[0], after_restart)] == [401, 200]
    assert post(sidecar(config), raced[0]).status_code == 401, "a replica with a store of its own"

    valkey.stop()
    assert post(second, in_outage).status_code == 503
    assert len(agent.bodies) == len(raced) + 1


def test_service_account_tokens(agent, sidecar, tmp_path):
    with Cluster(tmp_path) as cluster:
        shop, other = cluster.namespace(), cluster.namespace()

        def token(namespace, *audience):
            return cluster.kubectl("-n", namespace, "create", "token", "default", *audience)

        def show(running, token):
            reply = running.task("hi", headers={"authorization": f"Bearer {token}"})
            return reply["result"]["message"] if "result" in reply else reply["error"]["code"]

        own_token = tmp_path / "token"
        own_token.write_text("not yet")
        auth = f"""
            auth:
              jwt:
                jwks: {cluster.url}/openid/v1/jwks
                ca: {cluster.ca}
                token: "{{{{ file('{own_token}') }}}}"
                issuer: {cluster.url}
                audience: summarizer
                allow: ["system:serviceaccount:{shop}:*"]
        """
        running = sidecar(agent.config + textwrap.dedent(auth))
        good, caller = token(shop, "--audience=summarizer"), f"jwt:system:serviceaccount:{shop}:default"
        assert show(running, good) == "overloaded"
        assert "the server answered 401" in running.log()

        # As the kubelet renews it.
        own_token.write_text(token(other))
        wait_until(lambda: show(running, good) == caller, "the renewed token to fetch the keys")
        assert show(running, token(shop)) == "unauthorized"
        assert show(running, token(shop, "--audience=another")) == "unauthorized"
        assert show(running, token(other, "--audience=summarizer")) == "forbidden"

        (tmp_path / "keys.json").write_text(cluster.kubectl("get", "--raw", "/openid/v1/jwks"))
        unseen = token(shop, "--audience=summarizer", "--duration=2h")
    assert show(running, unseen) == caller
    offline = {"jwks": str(tmp_path / "keys.json"), "issuer": cluster.url, "audience": "summarizer"}
    assert show(sidecar(f"{agent.config}auth: {json.dumps({'jwt': offline})}"), good) == caller


def test_the_official_sdks_verify_the_card(agent, sidecar, tmp_path):
    keys = {
        "p256": "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256",
        "p384": "ecparam -genkey -name secp384r1",
        "ed25519": "genpkey -algorithm ED25519",
        "rsa": "genrsa -traditional",
    }
    guarded = "  admin: { request: { path: / }, reply: { message: a }, callers: [ops], examples: [''] }\n"
    guarded += "auth: { tokens: { ops: a-token } }\n"
    cards = []
    for name, command in keys.items():
        subprocess.run(["openssl", *command.split(), "-out", tmp_path / name], check=True)
        port, is_guarded = free_port(), name != "rsa"
        config = f"public_url: http://127.0.0.1:{port}\nsigning_key: {tmp_path / name}\n{agent.config}"
        running = sidecar(config + guarded * is_guarded, port=port)
        headers = {"A2A-Version": "1.0", "authorization": "Bearer a-token"}
        public = f"{running.url}/.well-known/agent-card.json"
        cards += [http.get(public).json(), http.get(public, headers=headers).json()]
        cards += [http.get(f"{running.url}/extendedAgentCard", headers=headers).json()] * is_guarded
    forged = [card | {"name": "another"} for card in cards]
    forged += [card | {"supportedInterfaces": card["supportedInterfaces"][1:]} for card in cards]

    python = [virtualenv(CLIENTS / "python1/requirements.txt") / "python", CLIENTS / "python1/verify_card.py"]
    expected = [True] * len(cards) + [False] * len(forged)
    assert run(python, cards + forged) == expected
    assert node("verify-card.js", cards + forged) == expected
