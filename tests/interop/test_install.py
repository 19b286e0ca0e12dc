"""Each way to install gives a binary that needs nothing from the repository.

The builds are debug builds in the project's own target folder, so the dependencies are not compiled again.
"""

import os
import re
import shutil
import subprocess
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
import yaml

from harness import ROOT, Server, free_port, wait_until

TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
PRESETS = sorted((ROOT / "config/presets").glob("*.yaml"))


def run(*command, cwd=ROOT):
    return subprocess.check_output(command, cwd=cwd, text=True)


def install(root, *source, **env):
    command = ["cargo", "install", "--debug", "--locked", "--target-dir", TARGET, "--root", root, *source]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | env, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def install_copy(root, *source):
    """Cargo would take a copy for the project itself. Another profile keeps their builds apart."""
    assert "Compiling a2a-sidecar" in install(root, *source, CARGO_INCREMENTAL="0", CARGO_TERM_COLOR="never")


def from_the_folder(root, _scratch):
    install(root, "--path", ".")


def from_a_clone(root, clone):
    """Of the tracked files as they are now, so that a file which was never added is missed here too."""
    for name in run("git", "ls-files", "-z").split("\0")[:-1]:
        if (ROOT / name).is_file():
            (clone / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, clone / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in [["init", "--quiet"], ["add", "--force", "."], ["commit", "--quiet", "--no-verify", "-m", "Test"]]:
        run(*git, *command, cwd=clone)
    # The repository holds a second package, the benchmark's peer.
    install_copy(root, "--git", clone.as_uri(), "a2a-sidecar")


def from_the_crate(root, scratch):
    run("cargo", "package", "--quiet", "--locked", "--no-verify", "--allow-dirty", "--target-dir", scratch)
    with tarfile.open(next(scratch.glob("package/*.crate"))) as crate:
        crate.extractall(scratch / "unpacked", filter="data")
    # A crate's files are dated long ago, so an earlier build would count as fresh.
    for path in (scratch / "unpacked").rglob("*"):
        path.touch()
    install_copy(root, "--path", next((scratch / "unpacked").iterdir()))


@pytest.fixture(scope="module", params=[from_the_folder, from_a_clone, from_the_crate])
def binary(request, tmp_path_factory):
    root, scratch = tmp_path_factory.mktemp("installed"), tmp_path_factory.mktemp("source")
    request.param(root, scratch)
    shutil.rmtree(scratch)
    assert [path.name for path in (root / "bin").iterdir()] == ["a2a-sidecar"]
    return root / "bin/a2a-sidecar"


@pytest.fixture
def serve(binary, start, tmp_path_factory):
    def serve(*args):
        port, folder = free_port(), tmp_path_factory.mktemp("empty")
        return start(Server([binary, *args, "--listen", port], folder, port, {"XDG_STATE_HOME": folder}))

    return serve


@pytest.fixture
def failing_agent():
    class Handler(BaseHTTPRequestHandler):
        def fail(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            server.calls += 1
            self.send_error(500)

        do_GET = do_POST = fail

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.url = 0, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


def test_it_runs_the_demo_with_its_inspector(binary, serve):
    demo = serve("demo", "--dev-port", 0)
    answer = run(binary, "send", "--url", demo.url, "--skill", "count", "One two. Three.", cwd=demo.folder)
    assert answer == '{"words":3,"sentences":2}\n'
    inspector = wait_until(lambda: re.search(r"inspector is at (\S+)\n", demo.log()))[1]
    assert "startChat" in httpx.get(f"{inspector}main.js").text


def test_it_runs_every_preset(serve, failing_agent):
    """What each preset makes of a real server's replies is the business of other tests."""
    assert PRESETS
    with httpx.Client(timeout=120) as client:
        for preset in PRESETS:
            values = [f"--with={name}=x" for name in yaml.safe_load(preset.read_text()).get("requires", [])]
            sidecar = serve("run", "--agent", failing_agent.url, "--preset", preset.stem, *values)
            modes = client.get(f"{sidecar.url}/.well-known/agent-card.json").json()["defaultInputModes"]
            calls, task = failing_agent.calls, {"input": "hi" if "text/plain" in modes else {"city": "Oslo"}}
            reply = client.post(f"{sidecar.url}/a2a/tasks", json=task).json()
            assert reply["error"]["code"] == "agent_error" and failing_agent.calls > calls, (preset.stem, reply)
            sidecar.kill()
