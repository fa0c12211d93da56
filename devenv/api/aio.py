"""The asynchronous API, for asyncio. `devenv.api` has the same names, blocking."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Unpack

from devenv.api import arguments
from devenv.api.arguments import Definition, Options, StrPath
from devenv.api.environment import Environment
from devenv.environment import down as removing
from devenv.environment import locating
from devenv.environment import up as starting
from devenv.errors import BadInput
from devenv.events import Emit, ignore
from devenv.providers.registry import capabilities_of
from devenv.scenario import catalog, janitor, runner
from devenv.scenario.results import Result
from devenv.scenario.venue import temporary_venue
from devenv.spec.blueprint import check_overrides_apply

__all__ = ["Environment", "down", "run_scenarios", "temporary", "up"]
__tracebackhide__ = True


@asynccontextmanager
async def temporary(
    definition: Definition = None,
    *,
    allow_existing: bool = False,
    on_event: Emit = ignore,
    **options: Unpack[Options],
) -> AsyncIterator[Environment]:
    """A pristine environment that ends with the block, or with the process if that is killed."""
    blueprint = arguments.blueprint(definition, options)
    preview = blueprint.preview()
    check_overrides_apply(blueprint.overrides, [preview])
    if capabilities_of(preview.cluster.provider).shared and not allow_existing:
        raise BadInput(
            "an existing cluster is neither pristine nor temporary.",
            "If this one can bear tests, pass allow_existing=True, or --devenv-allow-existing.",
        )
    with janitor.on_duty():
        await janitor.sweep(on_event)
        async with temporary_venue(on_event) as venue, venue.running(blueprint, on_event) as live:
            yield await Environment._of(*live)


@asynccontextmanager
async def up(
    file: StrPath | None = None,
    *,
    name: str | None = None,
    recreate: bool = False,
    prune_data: bool = False,
    on_event: Emit = ignore,
    **options: Unpack[Options],
) -> AsyncIterator[Environment]:
    """As `devenv up`. The environment keeps running after the block, until `down`."""
    blueprint = arguments.blueprint(arguments.environment_file(file), options)
    permissions = starting.Permissions(recreate, prune_data)
    async with (
        starting.claimed(blueprint, name, on_event) as (workspace, state),
        starting.running(workspace, state, blueprint, on_event, permissions) as live,
    ):
        yield await Environment._of(*live)


async def down(
    file: StrPath | None = None, *, name: str | None = None, on_event: Emit = ignore
) -> bool:
    """As `devenv down`. False if there was nothing to remove."""
    if workspace := locating.find(arguments.environment_file(file), name):
        await removing.down(workspace, on_event)
    return workspace is not None


async def run_scenarios(
    *wanted: StrPath,
    variants: Sequence[str] = (),
    file: StrPath | None = None,
    jobs: int | None = None,
    repeat: int = 1,
    keep: bool = False,
    artifacts: StrPath | None = None,
    allow_existing: bool = False,
    on_event: Emit = ignore,
    **options: Unpack[Options],
) -> list[Result]:
    """As `devenv run`. An unexpected verdict raises nothing: look at each result's `ok`."""
    if repeat < 1 or (jobs is not None and jobs < 1):
        raise BadInput("jobs and repeat must be at least 1")
    scenarios = catalog.load(
        [str(each) for each in wanted],
        arguments.overrides(options),
        environment=arguments.environment_file(file) if file else None,
        variants=arguments.names(variants),
    )
    settings = runner.Settings(
        jobs=jobs,
        repeat=repeat,
        keep=keep,
        artifacts=Path(artifacts) if artifacts else None,
        allow_existing=allow_existing,
    )
    return await runner.run(scenarios, settings, on_event)
