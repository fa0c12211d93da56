"""Decide what this machine lacks, and name the stand-ins in environment variables."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import images

HERE = Path(__file__).parent
# Used if they have been pulled. Nothing here asks a registry.
REAL_IMAGES = (f"kindest/node:v{images.KUBERNETES}", "python:3.13-slim")


def prepare() -> dict[str, str]:
    """Build whatever is missing and return the variables to set."""
    if not docker_succeeds("version"):
        sys.exit("kind_equipment: no Docker engine answers")
    if all(docker_succeeds("image", "inspect", image) for image in REAL_IMAGES):
        return {}
    with ThreadPoolExecutor() as pool:
        node = pool.submit(cached, "devenv-test-node", images.build_node)
        base = pool.submit(cached, "devenv-test-python", images.build_python)
    variables = {"DEVENV_NODE_IMAGE": node.result(), "DEVENV_TEST_BASE_IMAGE": base.result()}
    if not docker_succeeds("run", "--rm", "--privileged", "--network=none", base.result(), "true"):
        variables["PATH"] = f"{HERE / 'bin'}{os.pathsep}{os.environ['PATH']}"
    return variables


def cached(name: str, build: Callable[[str], None]) -> str:
    tag = f"{name}:{recipe_hash()}"
    if not docker_succeeds("image", "inspect", tag):
        print(f"kind_equipment: building {tag}", file=sys.stderr)
        build(tag)
    return tag


def recipe_hash() -> str:
    """Hash the files that decide what the images hold."""
    digest = hashlib.sha256()
    for path in sorted([HERE / "images.py", HERE / "packages.py", *(HERE / "node").rglob("*")]):
        if path.is_file():
            digest.update(f"{path.relative_to(HERE)}\0".encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def docker_succeeds(*args: str) -> bool:
    try:
        done = subprocess.run(["docker", *args], capture_output=True, check=False)
    except FileNotFoundError:
        return False
    return done.returncode == 0
