"""Checking the host. Nothing here writes a file, or contacts anything but the Docker engine."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Literal

import anyio

from devenv.environment.state import State
from devenv.errors import DevenvError
from devenv.host import commands, engine, folders, locks, pins, toolchain
from devenv.host.workspace import Workspace
from devenv.providers.kind.configuration import kind_version
from devenv.spec.blueprint import Blueprint, Overrides, Plan
from devenv.spec.cluster import Cluster
from devenv.spec.documents import shown

DOCKER_SECONDS = 10
INOTIFY = Path("/proc/sys/fs/inotify")
INOTIFY_LIMITS = {"max_user_instances": 512, "max_user_watches": 524_288}  # as kind recommends
FREE_GIGABYTES = {"failed": 1, "warning": 5}


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "warning", "failed"]  # failed: the environment cannot come up
    detail: str
    cure: str = ""


async def examine(file: Path, overrides: Overrides) -> list[Finding]:
    """With an eye on what this environment needs."""
    try:
        plan = Blueprint.read(file, overrides).preview()
        needed = _needed(plan.cluster)
        about_file = Finding("file", "ok", f"{shown(file)}, on {plan.cluster.provider}")
    except DevenvError as error:
        plan = None
        about_file = Finding("file", "failed", error.message, error.cure or "Correct the file.")
    return [
        _platform(),
        about_file,
        *(_tools(plan, needed) if plan else []),
        await _docker(is_needed=bool(plan and plan.cluster.provider == "kind")),
        *_inotify(),
        *_disk(),
        _proxy(),
        *(list(_stale()) or [Finding("environments", "ok", "none is stale")]),
    ]


async def docker_problem() -> str:
    if not shutil.which(program := engine.preferred()):
        return f"there is no {program} command on PATH"
    with anyio.move_on_after(DOCKER_SECONDS):
        answer = await commands.run([program, "ps", "--quiet", "--last=1"])
        return (answer.stderr.strip() or f"{program} ps failed") if answer.code else ""
    return f"the engine gave no answer in {DOCKER_SECONDS} s"


def _platform() -> Finding:
    platform = toolchain.this_platform()
    if platform in pins.PLATFORMS:
        return Finding("platform", "ok", platform)
    cure = "Use Linux or macOS, on x86-64 or 64-bit Arm."
    return Finding("platform", "failed", f"{platform} is not supported", cure)


def _needed(cluster: Cluster) -> dict[str, str]:
    """The version of each binary."""
    needed = {"kubectl": cluster.kubernetes_version, "helm": cluster.helm_version}
    if cluster.provider == "embedded":
        servers = dict.fromkeys(pins.SERVERS, cluster.kubernetes_version)
        etcd = cluster.etcd_version or toolchain.etcd_for(cluster.kubernetes_version)
        return {"etcd": etcd, **servers, **needed}
    return needed | ({"kind": kind_version(cluster)} if cluster.provider == "kind" else {})


def _tools(plan: Plan, needed: dict[str, str]) -> Iterator[Finding]:
    absent = {b: v for b, v in needed.items() if not toolchain.find_local(b, v)}
    if obstacle := next(filter(None, starmap(toolchain.unobtainable, absent.items())), None):
        yield Finding("tools", "failed", obstacle.message, obstacle.cure)
    else:
        fetched = f"the first `devenv up` downloads {', '.join(absent)}"
        yield Finding("tools", "ok", fetched if absent else "all are at hand")
    for component in plan.components:
        process = component.process
        # A build may be what makes the command's program.
        if process and (program := (process.build or process.command)[0]) not in (
            "kubectl",
            "helm",
        ):
            located = str(process.working_dir / program) if os.sep in program else program
            if not shutil.which(located, path=process.env.get("PATH")):
                detail = f"{component.name} runs {program}, which is not there"
                yield Finding("tools", "failed", detail, "Install it, or correct the command.")


async def _docker(*, is_needed: bool) -> Finding:
    if not (problem := await docker_problem()):
        return Finding("docker", "ok", "the engine answers")
    cure = "Only the kind provider needs Docker or Podman, started and open to this user."
    return Finding("docker", "failed" if is_needed else "warning", problem, cure)


def _inotify() -> Iterator[Finding]:
    if not INOTIFY.is_dir():
        return
    limits = {name: int((INOTIFY / name).read_text()) for name in INOTIFY_LIMITS}
    detail = ", ".join(f"{name} is {limit}" for name, limit in limits.items())
    if low := [f"fs.inotify.{n}={want}" for n, want in INOTIFY_LIMITS.items() if limits[n] < want]:
        cure = f"For several kind nodes, or to watch a large tree: sudo sysctl {' '.join(low)}"
        yield Finding("inotify", "warning", detail, cure)
    else:
        yield Finding("inotify", "ok", detail)


def _disk() -> Iterator[Finding]:
    for variable, folder in (("DEVENV_HOME", folders.home()), ("DEVENV_CACHE", folders.cache())):
        if not folders.is_writable(folder):
            detail, cure = f"{folder} cannot be written", f"Set {variable} to a folder of your own."
            yield Finding("disk", "failed" if folder == folders.home() else "warning", detail, cure)
            continue
        free = shutil.disk_usage(folders.nearest_existing(folder)).free / 1e9
        detail, cure = f"{free:.1f} GB free for {folder}", f"Free some space, or set {variable}."
        if free >= FREE_GIGABYTES["warning"]:
            yield Finding("disk", "ok", detail)
        else:
            yield Finding(
                "disk", "failed" if free < FREE_GIGABYTES["failed"] else "warning", detail, cure
            )


def _proxy() -> Finding:
    """It names variables and never quotes them: a proxy's address may hold a password."""
    names = [
        name
        for name, value in sorted(os.environ.items())
        if value and name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    ]
    if not names:
        return Finding("proxy", "ok", "none is set")
    exceptions = os.environ.get("NO_PROXY") or os.environ.get("no_proxy") or ""
    if {"*", "127.0.0.1", "127.0.0.0/8"} & {each.strip() for each in exceptions.split(",")}:
        return Finding("proxy", "ok", f"{', '.join(names)} is set, and loopback is exempt")
    return Finding(
        "proxy",
        "warning",
        f"{', '.join(names)} is set, and NO_PROXY leaves out loopback",
        "devenv and what it starts are unaffected. For other clients of the cluster:"
        " export NO_PROXY=127.0.0.1,localhost,$NO_PROXY",
    )


def _stale() -> Iterator[Finding]:
    for workspace in Workspace.all():
        if why := _staleness(workspace):
            cure = f"`devenv down --name {workspace.name}` removes it."
            yield Finding("environments", "warning", f"{workspace.name} {why}", cure)


def _staleness(workspace: Workspace) -> str:
    if locks.is_held(workspace.folder):
        return ""  # a command is at work on it
    try:
        state = State.load(workspace)
    except DevenvError as error:
        return f"cannot be read: {error.message}"
    if state.is_temporary:
        return "was left by a scenario's run"
    if not state.file:
        return "has lost its state"
    if not Path(state.file).exists():
        return f"belongs to {state.file}, which is gone"
    servers = workspace.server_daemons()
    if servers and not all(server.is_running() for server in servers):
        return f"of {state.file} has stopped; `devenv up` resumes it"
    return ""
