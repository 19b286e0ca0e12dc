"""The container image, and the ways to run the sidecar on one machine."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import httpx
import pytest
import yaml

from harness import ROOT, Server, conda, debian, free_port, sidecar_bin

DEPLOY = ROOT / "deploy"
TOKEN = "0123456789abcdef0123456789abcdef"


def output(*command, **options) -> str:
    return subprocess.check_output([str(word) for word in command], text=True, **options).strip()


class Image:
    """The Dockerfile's `prebuilt` target around the binary under test, and a container made from it."""

    def __init__(self, folder: Path):
        storage = ["--root", folder / "root", "--runroot", folder / "run", "--storage-driver", "vfs"]
        self.buildah = [debian("buildah"), *storage]
        output(DEPLOY / "rootfs.sh", sidecar_bin(), folder / "context")
        flags = ["--isolation=chroot", "--pull-never", "--target=prebuilt", "--tag=sidecar"]
        output(*self.buildah, "build", *flags, "--file", DEPLOY / "Dockerfile", folder / "context")
        self.settings = json.loads(output(*self.buildah, "inspect", "--type=image", "sidecar"))["OCIv1"]["config"]
        self.container = output(*self.buildah, "from", "--pull-never", "sidecar")
        self.root = Path(output(*self.buildah, "mount", self.container))

    def command(self, words, env=(), volumes=()) -> list:
        flags = [*(f"--env={variable}" for variable in env), *(f"--volume={volume}" for volume in volumes)]
        return [*self.buildah, "run", "--isolation=chroot", *flags, self.container, "--", *words]


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"))


def test_the_image_holds_only_the_binary_and_its_libraries(image):
    files = [path for path in image.root.rglob("*") if path.is_file() and path.stat().st_size]
    assert [path.name for path in files if ".so" not in path.name] == ["a2a-sidecar"]
    assert image.settings["User"] == "65532:65532"


def test_the_image_is_under_30_mb(image):
    size = sum(path.stat().st_size for path in image.root.rglob("*") if path.is_file())
    print(f"{size / 1e6:.1f} MB")
    # A debug build is several times larger, and is never shipped.
    assert size < (150e6 if sidecar_bin().parent.name == "debug" else 30e6)


def test_the_image_serves_a_task_and_drains_with_the_settings_of_the_pod(image, app, start, tmp_path):
    pod = yaml.safe_load((DEPLOY / "kustomize/template/pod.yaml").read_text())["template"]["spec"]
    [container], [agent] = pod["initContainers"], pod["containers"]
    config, run = tmp_path / "config", tmp_path / "run"
    config.mkdir()
    run.mkdir()
    run.chmod(0o777)
    (config / "token").write_text(TOKEN)
    (config / "a2a-sidecar.yaml").write_text(f"""
        agent: {{url: "http://localhost:{app("fastapi").port}"}}
        auth: {{tokens: {{platform: "{{{{ file('token') }}}}"}}}}
        skills:
          chat:
            request: {{path: /chat, body: {{message: "{{{{ text }}}}"}}}}
            reply: {{message: "{{{{ body.reply }}}}"}}
    """)
    port, admin = free_port(), f"127.0.0.1:{free_port()}"
    env = {variable["name"]: variable["value"] for variable in container["env"] if "value" in variable}
    env |= {"A2A_SIDECAR_LISTEN": f"127.0.0.1:{port}", "A2A_SIDECAR_ADMIN__LISTEN": admin}
    mounts = zip((config, run), container["volumeMounts"], strict=True)
    options = {
        "env": [f"{name}={value}" for name, value in env.items()],
        "volumes": [f"{folder}:{mount['mountPath']}" for folder, mount in mounts],
    }
    entrypoint = image.settings["Entrypoint"] + image.settings["Cmd"]
    sidecar = start(Server(image.command(entrypoint, **options), tmp_path, port))

    def get(action):
        return httpx.get(f"http://{admin}{action['httpGet']['path']}", timeout=60)

    def post(token):
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.post(f"{sidecar.url}/a2a/tasks", json={"input": "hello"}, headers=headers, timeout=60)

    assert [get(container[f"{probe}Probe"]).status_code for probe in ("startup", "liveness", "readiness")] == [200] * 3
    assert post("wrong").status_code == 401
    assert "hello" in post(TOKEN).json()["result"]["message"]
    assert {path.stat().st_uid for path in (image.root / "var/lib/a2a-sidecar").iterdir()} == {65532}

    output(*image.command([*container["lifecycle"]["preStop"]["exec"]["command"], "--delay=0s"], **options))
    assert get(agent["lifecycle"]["preStop"]).text == "drained\n"
    assert get(container["readinessProbe"]).status_code == 503
    assert post(TOKEN).status_code == 503


@pytest.mark.parametrize("config", ["kustomize/example/a2a-sidecar.yaml", "compose/config/a2a-sidecar.yaml"])
def test_the_configs_pass_check(config, tmp_path):
    shutil.copy(DEPLOY / config, tmp_path)
    (tmp_path / "token").write_text(TOKEN)
    env = os.environ | {"A2A_TOKEN": TOKEN, "A2A_SIDECAR_LISTEN": "0.0.0.0:8011"}
    assert subprocess.run([sidecar_bin(), "check"], cwd=tmp_path, env=env).returncode == 0


def test_compose_reads_its_file_and_publishes_on_loopback_only():
    compose = conda("docker-compose=5.5.1") / "docker-compose"
    env = os.environ | {"AGENT_IMAGE": "agent", "A2A_TOKEN": TOKEN}
    read = output(compose, "--file", DEPLOY / "compose/compose.yaml", "config", "--format=json", env=env)
    sidecar = json.loads(read)["services"]["sidecar"]
    assert [port["host_ip"] for port in sidecar["ports"]] == ["127.0.0.1"]
    assert Path(sidecar["build"]["context"], sidecar["build"]["dockerfile"]).is_file()
    assert Path(sidecar["volumes"][0]["source"], "a2a-sidecar.yaml").is_file()


def test_systemd_finds_no_fault_in_the_unit(tmp_path):
    unit = tmp_path / "a2a-sidecar.service"
    text = (DEPLOY / "systemd" / unit.name).read_text()
    unit.write_text(text.replace("/usr/local/bin/a2a-sidecar", str(sidecar_bin())))
    assert output(debian("systemd-analyze", "systemd"), "verify", unit, stderr=subprocess.STDOUT) == ""
