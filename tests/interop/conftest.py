"""Fixtures for tests against real programs. Installers and process helpers are in `harness`.

def test_it_answers(app, sidecar):
    running = sidecar(f'''
        agent: {{url: "{app("fastapi").url}"}}
        skills: ...
    ''')
    assert running.task("hello")["status"] == "completed"
"""

import pytest

from harness import App, Process, Server, Sidecar, llama_server, ollama_server


@pytest.fixture
def start():
    """`start(process)` starts a `Process` or `Server`, kills it after the test, and shows its log on failure."""
    started: list[Process] = []

    def start(process):
        started.append(process)
        return process.start()

    yield start
    for process in reversed(started):
        process.kill()
        print(f"--- {' '.join(process.command)}\n{process.log()[-8000:]}")


@pytest.fixture
def sidecar(start, tmp_path_factory):
    """`sidecar(yaml_text)` or `sidecar(args=["--agent", url])` gives a listening `Sidecar` with a store of its own.

    It also takes `env`, `port`, and a `folder` to run in. The result has `url`, `port`, `config` (the file),
    `task()`, `log()`, `stop()`, `kill()` and `restart()`.
    """

    def sidecar(config=None, *, folder=None, **options) -> Sidecar:
        return start(Sidecar(folder or tmp_path_factory.mktemp("sidecar"), config, **options))

    return sidecar


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    """`app(name)` gives a running agent server that all tests share, so do not stop it.

    The names are the folders of apps/, and `llama-server`. To stop or kill one, make your own with
    `start(App(name, tmp_path))`.
    """
    running: dict[str, Server] = {}
    model_servers = {"ollama": ollama_server, "llama-server": llama_server}

    def app(name: str) -> Server:
        if name not in running:
            folder = tmp_path_factory.mktemp(name)
            running[name] = (model_servers[name](folder) if name in model_servers else App(name, folder)).start()
        return running[name]

    yield app
    for server in running.values():
        server.kill()
