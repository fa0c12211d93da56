"""devenv on kind beside the plain commands for the same job, in one run.

    python -m tests.kind_equipment -- python -m benchmarks.kind

Both sides use the same binaries, node image, nodes and warm build cache.
"""

import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anyio

from devenv.events import ignore
from devenv.host import toolchain
from devenv.host.pins import DEFAULT_HELM, DEFAULT_KUBERNETES
from devenv.kube.client import connect
from devenv.providers.kind import restoring
from devenv.providers.kind.configuration import published_image

ROOT = Path(__file__).resolve().parent.parent
NAME = f"bench-{secrets.token_hex(3)}"
IMAGE = f"{NAME}:plain"
BASE_IMAGE = os.environ.get("DEVENV_TEST_BASE_IMAGE", "python:3.13-slim")
NODE_IMAGE = os.environ.get("DEVENV_NODE_IMAGE") or published_image(DEFAULT_KUBERNETES)
KIND_FILE = """
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes: [{role: control-plane}, {role: worker}]
"""
DEVENV = [sys.executable, "-m", "devenv"]
BUILD = ["docker", "build", "-fcontroller/Dockerfile", f"--build-arg=BASE_IMAGE={BASE_IMAGE}"]


def timed(*command):
    began = time.monotonic()
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))}\n{done.stderr}")
    return time.monotonic() - began


def plain(kind, helm, folder):
    """The seconds of each command."""
    (config := folder / "kind.yaml").write_text(KIND_FILE)
    name, seconds = f"--name={NAME}", {}
    try:
        options = (f"--config={config}", f"--image={NODE_IMAGE}", "--wait=5m")
        seconds["create"] = timed(kind, "create", "cluster", name, *options)
        seconds["build"] = timed(*BUILD, f"--tag={IMAGE}", ".")
        seconds["load"] = timed(kind, "load", "docker-image", IMAGE, name)
        seconds["install"] = timed(
            *(helm, "install", "node-readiness-controller", "charts/node-readiness-controller"),
            *("--namespace=node-readiness-system", "--create-namespace", "--wait"),
            f"--set=image.reference={IMAGE}",
        )
        seconds["scenario"] = timed("benchmarks/taint-effect-orphan.sh")
    finally:
        seconds["delete"] = timed(kind, "delete", "cluster", name)
    return seconds


async def with_devenv(folder):
    """The seconds of a first `up`, and of a reset that removes the same environment."""
    selection = ("--provider=kind", f"--name={NAME}")
    up = (*DEVENV, "up", *selection, f"--set=baseImage={BASE_IMAGE}")
    workspace = folder / "home/environments" / NAME
    try:
        first_up = timed(*up)
        # Take the components out again, for a baseline that has none.
        tools = (*DEVENV, "exec", f"--name={NAME}", "--")
        release = ("node-readiness-controller", "--namespace=node-readiness-system")
        timed(*tools, "helm", "uninstall", "--no-hooks", *release)
        timed(*tools, "kubectl", "delete", "crd", "--all")
        timed(*tools, "kubectl", "delete", "namespace", "node-readiness-system")
        async with connect(workspace / "kubeconfig") as client:
            baseline = await restoring.record(client)
            timed(*up)
            timed(*tools, "kubectl", "taint", "node", f"{NAME}-worker", "bench=yes:NoSchedule")
            began = time.monotonic()
            if remaining := await restoring.restore(client, baseline):
                sys.exit(f"the reset left {remaining}")
            return first_up, time.monotonic() - began
    finally:
        timed(*DEVENV, "down", f"--name={NAME}")


async def main():
    kind = await toolchain.find("kind", "", ignore)
    helm = await toolchain.find("helm", DEFAULT_HELM, ignore)
    kubectl = await toolchain.find("kubectl", DEFAULT_KUBERNETES, ignore)
    os.environ["PATH"] = f"{kubectl.parent}{os.pathsep}{os.environ['PATH']}"
    timed(*BUILD, f"--tag={IMAGE}", ".")
    if subprocess.run(["docker", "inspect", NODE_IMAGE], capture_output=True).returncode:
        timed("docker", "pull", NODE_IMAGE)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(DEVENV_HOME=f"{folder}/home", KUBECONFIG=f"{folder}/kubeconfig")
        variant = ("run", "taint-effect-orphan", "--variant=before-fix")
        embedded = [timed(*DEVENV, *variant) for _ in range(3)]
        try:
            steps = plain(kind, helm, Path(folder))
            first_up, restoring = await with_devenv(Path(folder))
        finally:
            timed("docker", "rmi", "--no-prune", IMAGE)
    print("plain:", ", ".join(f"{step} {seconds:.1f} s" for step, seconds in steps.items()))
    for job, theirs, ours in (
        ("first up", sum(steps.values()) - steps["scenario"] - steps["delete"], first_up),
        ("pristine cluster", steps["delete"] + steps["create"], restoring),
        ("one variant on embedded", sum(steps.values()), statistics.median(embedded)),
    ):
        print(f"{job}: plain {theirs:.1f} s, devenv {ours:.1f} s, {theirs / ours:.1f}x")


if __name__ == "__main__":
    anyio.run(main)
