"""`run --watch`: running scenarios again whenever one of their files changes."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NoReturn

from devenv.concurrency import background
from devenv.environment.watch.changes import changes
from devenv.environment.watch.inputs import Input, inputs_of
from devenv.errors import DevenvError
from devenv.events import Emit, Notice
from devenv.scenario import runner
from devenv.scenario.results import Result
from devenv.spec.documents import shown
from devenv.spec.environment import Component
from devenv.spec.scenario import Scenario


async def watch(
    load: Callable[[], list[Scenario]],
    settings: runner.Settings,
    emit: Emit,
    on_results: Callable[[list[Result]], None],
    on_error: Callable[[DevenvError], None],
) -> NoReturn:
    """A change ends the round that is under way. Only a first `load` that fails is raised."""
    scenarios = load()
    async with changes() as changed, runner.opened(settings, emit) as player:
        player.jobs_for(scenarios)  # refuses an existing cluster

        async def play() -> None:
            player.pool.forget_builds()
            if scenarios:
                on_results(await player.run(scenarios))

        inputs: list[Input] = []
        while True:
            inputs = [each for scenario in scenarios for each in _inputs(scenario)] or inputs
            await changed.follow({each.path for each in inputs})
            async with background(play):
                causes: list[Path] = []
                while not causes:
                    paths = await changed.next()
                    causes = [path for path in paths if any(i.covers(path) for i in inputs)]
            emit(
                Notice("watch", f"{shown(min(causes, key=lambda p: (not p.exists(), p)))} changed")
            )
            try:
                scenarios = load()
                player.jobs_for(scenarios)
            except DevenvError as error:
                scenarios = []
                on_error(error)


def _inputs(scenario: Scenario) -> Iterator[Input]:
    plan, folder = scenario.preview, scenario.file.parent
    files = [scenario.file, scenario.environment_file, plan.cluster.kind_config]
    yield from map(Input, filter(None, files))
    components = list(plan.components)
    for step in scenario.preview_script.all:
        components += filter(None, [step.install])
        if step.apply:
            fields = {"name": "applied", "manifests": step.apply}
            components.append(Component.model_validate(fields, context={"folder": folder}))
    for component in components:
        yield from inputs_of(component)
        if (process := component.process) and not process.build:  # its program is its source
            named = (process.working_dir / word for word in process.command if len(word) < 255)
            yield from (Input(file.resolve()) for file in named if file.is_file())
