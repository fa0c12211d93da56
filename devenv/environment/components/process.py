"""The `process` component."""

import re
import shutil

from devenv.environment import proxying
from devenv.environment.live import Install
from devenv.environment.processes import building
from devenv.environment.processes.recipe import Recipe
from devenv.environment.processes.runner import Runner, stop_process
from devenv.environment.stand_in import takeover
from devenv.host.digests import digest
from devenv.host.workspace import Workspace
from devenv.spec.environment import Process
from devenv.spec.ordering import descendants
from devenv.spec.variables import fill_images

SIBLING_SECONDS = 10  # for a process that starts at the same time to make a Secret for this one


async def run(install: Install) -> bool:
    environment, name = install.environment, install.component.name
    workspace, recipe = environment.workspace, _recipe(install)
    daemon, process = workspace.process(name), recipe.process
    proxying.start(workspace)
    recipe.save(workspace)
    if daemon.is_substituted():
        install.note("left alone, since `devenv exec --as` is running a command in its place")
        return False
    is_new_up = name not in environment.installed and not environment.keeps_builds
    built = await building.build(workspace, daemon, process, install.working, is_new_up=is_new_up)
    await environment.api_answers.wait()
    if install.component.crd_wait.crds:
        await install.crds.take_snapshot()

    if process.stands_in_for:
        await takeover.take_place(install, process.stands_in_for)
    has_siblings = not daemon.is_running() and _others(install).keys() - environment.installed
    patience = SIBLING_SECONDS if has_siblings else 0
    runner = Runner(workspace, install.client, recipe, environment.emit, install.note, patience)
    inputs = digest(built, await runner.prepare())
    is_changed = not (daemon.is_running() and inputs == daemon.inputs)
    calls = await (runner.start(inputs) if is_changed else runner.wait_ready(None))
    await takeover.check_reach(install, calls)
    return is_changed


async def remove(workspace: Workspace, name: str) -> None:
    """A process that has left the file."""
    await stop_process(workspace, name)
    await proxying.close_route(workspace, name)
    shutil.rmtree(workspace.process(name).folder, ignore_errors=True)


def _recipe(install: Install) -> Recipe:
    environment, process = install.environment, install.component.process
    assert process
    filled = fill_images([process.command, process.build, process.env], environment.images)
    process = process.but(**dict(zip(("command", "build", "env"), filled, strict=True)))
    ports = environment.state.ports
    theirs = {port for other in _others(install).values() for port in _numbers_in(other)}
    own = sorted({*ports.values()} & _numbers_in(process) - theirs)
    return Recipe(install.component.name, process, install.timeout, ports, own)


def _others(install: Install) -> dict[str, Process]:
    """The processes that do not wait for this one."""
    plan, name = install.environment.plan, install.component.name
    later = {name, *descendants(plan.prerequisites, [name])}
    return {c.name: c.process for c in plan.components if c.process and c.name not in later}


def _numbers_in(process: Process) -> set[int]:
    return {*map(int, re.findall(r"\b\d{5}\b", process.model_dump_json()))}
