"""The platform route with one optional feature on, and the proof that it is on."""

import json
import secrets
import time
from dataclasses import replace

import jwt
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from jwt.algorithms import RSAAlgorithm

from . import calls
from .calls import Call
from .checks import RowFailed, expect, wait_until
from .jobs import Json, encode
from .lab import Lab
from .load import Load, Tally, Wrk, in_batches, run_tool, with_new_id
from .process import HOST, Server, free_port, request

TOKEN = secrets.token_hex(32)
TOKEN_AUTH = {"auth": {"tokens": {"bench": TOKEN}}}
BEARER = {"Authorization": f"Bearer {TOKEN}"}


def tls(lab: Lab) -> Load:
    certificate, key = lab.folder / "cert.pem", lab.folder / "key.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-subj", "/CN=bench", "-addext", f"subjectAltName=IP:{HOST}"]
    run_tool([*command, "-out", str(certificate), "-keyout", str(key)])
    server = lab.sidecar({"tls": {"cert": str(certificate), "key": str(key)}})
    server.certificate = certificate
    return Wrk(lab, server, calls.platform(lab.job))


def metrics(lab: Lab) -> Load:
    port = free_port()
    load = Wrk(lab, lab.sidecar({"admin": {"listen": f"{HOST}:{port}"}}), calls.platform(lab.job))
    load.ask(load.calls[0])
    wait_until(lambda: b"summarize" in request(port, "/metrics")[1], "a task to show in /metrics")
    return load


def tracing(lab: Lab) -> Load:
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": lab.agent.url, "OTEL_BSP_SCHEDULE_DELAY": "200"}
    # A dropped span would cost less than an exported one.
    env["OTEL_BSP_MAX_QUEUE_SIZE"] = "16384"
    load = Wrk(lab, lab.sidecar(env=env), calls.platform(lab.job))
    load.ask(load.calls[0])
    wait_until(lambda: int(lab.agent.request("/v1/traces")[1]) > 0, "a span to reach the collector")
    return load


def static_token(lab: Lab) -> Load:
    return Wrk(lab, _guarded(lab, TOKEN_AUTH), calls.platform(lab.job).with_headers(BEARER))


def repeated_jwt(lab: Lab) -> Load:
    key = rsa.generate_private_key(65537, 2048)
    public = json.loads(RSAAlgorithm.to_jwk(key.public_key())) | {"kid": "bench", "alg": "RS256", "use": "sig"}
    jwks = lab.write("jwks.json", {"keys": [public]})
    claims = {"iss": "https://issuer.test", "aud": "sidecar", "sub": "bench", "exp": int(time.time()) + 86400}
    server = _guarded(lab, {"auth": {"jwt": {"jwks": str(jwks), "issuer": claims["iss"], "audience": claims["aud"]}}})
    token = jwt.encode(claims, key, "RS256", {"kid": "bench"})
    return Wrk(lab, server, calls.platform(lab.job).with_headers({"Authorization": f"Bearer {token}"}))


class SignedRequests(Wrk):
    """Sekuire's signed requests. Each is signed beforehand and sent once, since a replay would be refused."""

    BATCH = 4000

    def __init__(self, lab: Lab) -> None:
        self._key = ed25519.Ed25519PrivateKey.generate()
        public = self._key.public_key().public_bytes_raw().hex()
        sekuire = {
            "agent_id": secrets.token_hex(32),
            "private_key": secrets.token_hex(32),
            "clients": {"bench": public},
        }
        super().__init__(lab, _guarded(lab, {"auth": {"sekuire": sekuire}}), calls.platform(lab.job))

        nonce = secrets.token_hex(32)
        hello = self._handshake("hello", {"clientNonce": nonce})
        proof = {"clientNonce": nonce, "clientPublicKey": public, "signatureA": self._sign(hello["agentNonce"])}
        self._session: str = self._handshake("auth", proof)["sessionToken"]

    def sample(self) -> None:
        self.check(self._signed_call())

    def run(self, seconds: float) -> Tally:
        def batch() -> Tally:
            return self.send([self._signed_call() for _ in range(self.BATCH)], seconds, self.BATCH)

        return in_batches(batch, seconds)

    def _signed_call(self) -> Call:
        call = replace(self.calls[0], body=with_new_id(self.calls[0].body))
        timestamp = str(int(time.time() * 1000))
        signature = self._sign("\n".join(["POST", call.path, timestamp, blake3(call.body.encode()).hexdigest()]))
        return call.with_headers(
            {"x-sekuire-session": self._session, "x-sekuire-timestamp": timestamp, "x-sekuire-signature": signature}
        )

    def _sign(self, text: str) -> str:
        return self._key.sign(text.encode()).hex()

    def _handshake(self, step: str, body: Json) -> Json:
        status, answer = self.server.request(f"/sekuire/{step}", encode(body))
        if status != 200:
            raise RowFailed(f"/sekuire/{step} gave HTTP {status}: {answer[:400]!r}")
        return json.loads(answer)


def _guarded(lab: Lab, settings: Json) -> Server:
    server, call = lab.sidecar(settings), calls.platform(lab.job)
    expect("the status without credentials", server.request(call.path, call.body)[0], 401)
    return server
