"""A real Kubernetes API server on loopback. It has no controllers or nodes, so no pod runs.

with Cluster(folder) as cluster:
    namespace = cluster.namespace()
    token = cluster.kubectl("-n", namespace, "create", "token", "default", "--audience", "agent")
    keys = cluster.kubectl("get", "--raw", "/openid/v1/jwks")
"""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path

from harness import Server, conda, free_port, wait_until


def tools() -> Path:
    """The folder of kube-apiserver, etcd, kubectl, kustomize and helm."""
    kubernetes = ["kubernetes-server=1.34.3", "kubernetes-client=1.34.3", "etcd=3.4.16"]
    return conda(*kubernetes, "kubernetes-helm=4.2.0", "kustomize=5.8.1")


class Refused(Exception):
    """A tool exited with an error, which is this exception's text."""


class Cluster:
    """`url` is also the issuer of its tokens, `ca` is the file to trust it by, and `token` is an administrator's."""

    def __init__(self, folder: Path):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.ca = self.folder / "certs/apiserver.crt"
        self.token = secrets.token_hex(16)
        self._servers = contextlib.ExitStack()

    def run(self, tool: str, *args: object, input: str | None = None) -> str:
        """Runs one of `tools()` against this cluster and returns what it prints."""
        env = {"KUBECONFIG": str(self.folder / "kubeconfig"), "HOME": str(self.folder)}
        command = [tools() / tool, *map(str, args)]
        done = subprocess.run(command, input=input, env=os.environ | env, text=True, capture_output=True, timeout=180)
        if done.returncode:
            raise Refused(done.stderr)
        return done.stdout.strip()

    def kubectl(self, *args: object, input: str | None = None) -> str:
        return self.run("kubectl", *args, input=input)

    def namespace(self) -> str:
        """A new namespace under Pod Security "restricted", with the service account `default`."""
        name = f"test-{secrets.token_hex(4)}"
        self.kubectl("create", "namespace", name)
        labels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
        self.kubectl("label", "namespace", name, *labels)
        self.kubectl("-n", name, "create", "serviceaccount", "default")
        return name

    def __enter__(self):
        with contextlib.ExitStack() as servers:
            etcd = servers.enter_context(self._etcd())
            servers.enter_context(self._api_server(etcd))
            self.kubectl("config", "set-cluster", "test", "--server", self.url, "--certificate-authority", self.ca)
            self.kubectl("config", "set-credentials", "admin", "--token", self.token)
            self.kubectl("config", "set-context", "test", "--cluster", "test", "--user", "admin")
            self.kubectl("config", "use-context", "test")
            wait_until(self._ready, "the API server", timeout=300)
            self._servers = servers.pop_all()
        return self

    def __exit__(self, *_):
        self._servers.close()

    def _etcd(self) -> Server:
        port, peers = free_port(), f"http://127.0.0.1:{free_port()}"
        clients = f"http://127.0.0.1:{port}"
        flags = [
            "--data-dir=etcd",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
        ]
        return Server([tools() / "etcd", *flags], self.folder, port)

    def _api_server(self, etcd: Server) -> Server:
        subprocess.run(["openssl", "genrsa", "-out", "accounts.key", "2048"], cwd=self.folder, check=True)
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,1,system:masters\n")
        flags = [
            f"--etcd-servers={etcd.url}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            f"--service-account-issuer={self.url}",
            "--feature-gates=MutatingAdmissionPolicy=true",
            "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
        ]
        return Server([tools() / "kube-apiserver", *flags], self.folder, self.port)

    def _ready(self) -> bool:
        with contextlib.suppress(Refused):
            return self.kubectl("get", "--raw", "/readyz") == "ok"
        return False
