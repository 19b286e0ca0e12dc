"""Installs outside programs on first use, into a cache that concurrent runs can share."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
CACHE = Path(os.environ["INTEROP_CACHE"])


def cached(name: str, content: str, build: Callable[[Path], object]) -> Path:
    """A cache folder that `build(folder)` fills, once for each `content`. An interrupted build starts over."""
    key = f"{name}-{hashlib.sha256(content.encode()).hexdigest()[:16]}"
    folder, ready = CACHE / key, CACHE / f"{key}.ready"
    with open(CACHE / f"{key}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ready.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            ready.touch()
    return folder


def virtualenv(requirements: Path) -> Path:
    """The `bin` folder of a virtualenv with that requirements file installed: `virtualenv(file) / "python"`."""

    def build(folder: Path) -> None:
        uv = [Path(sys.executable).with_name("uv"), "--quiet", "--cache-dir", CACHE / "uv"]
        run(*uv, "venv", "--python", sys.executable, folder)
        run(*uv, "pip", "install", "--python", folder, "--requirements", requirements)

    return cached("python", Path(requirements).read_text(), build) / "bin"


def npm_ci(package: Path) -> Path:
    """Installs a folder's package-lock.json, links it in as the folder's node_modules and returns that path."""
    manifests = [Path(package) / "package.json", Path(package) / "package-lock.json"]

    def build(folder: Path) -> None:
        for manifest in manifests:
            shutil.copy(manifest, folder)
        run("npm", "ci", "--no-audit", "--no-fund", cwd=folder)

    modules = cached("npm", "".join(manifest.read_text() for manifest in manifests), build) / "node_modules"
    link = Path(package) / "node_modules"
    if link.resolve() != modules.resolve():
        if link.is_symlink():
            link.unlink()
        shutil.rmtree(link, ignore_errors=True)
        link.symlink_to(modules)
    return link


def conda(*packages: str) -> Path:
    """The `bin` folder of these conda-forge packages: `conda("valkey-server=9.1.0") / "valkey-server"`."""

    def build(folder: Path) -> None:
        run("micromamba", "create", "-qy", "-p", folder / "env", "--override-channels", "-c", "conda-forge", *packages)

    return cached("conda", " ".join(packages), build) / "env/bin"


def debian(program: str, *packages: str) -> Path:
    """The path of a program, after installing its Debian packages (by default its namesake) if it is missing."""
    search_path = f"{os.environ['PATH']}:/usr/sbin"
    with open(CACHE / "apt.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which(program, path=search_path):
            sudo = [] if os.geteuid() == 0 else ["sudo"]
            apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-o", "DPkg::Lock::Timeout=300"]
            run(*apt, "update")
            run(*apt, "install", "--yes", "--no-install-recommends", *(packages or [program]))
    found = shutil.which(program, path=search_path)
    assert found, f"{program} is not in {packages or program}"
    return Path(found)


def run(*command: object, **options) -> None:
    subprocess.run([str(word) for word in command], check=True, stdin=subprocess.DEVNULL, **options)
