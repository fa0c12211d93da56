"""The asynchronous API, for asyncio. `devenv.api` has the same names, blocking."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, Unpack

import anyio

from devenv.api import arguments
from devenv.api.arguments import Definition, Options, StrPath
from devenv.api.environment import AsyncEnvironment
from devenv.environment import down as removing
from devenv.environment import locating, secrets
from devenv.environment import reset as resetting
from devenv.environment import up as starting
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import Report
from devenv.errors import BadInput, DevenvError
from devenv.events import Emit, ignore
from devenv.providers.registry import capabilities_of
from devenv.scenario import catalog, runner, session
from devenv.scenario import temporary as clusters
from devenv.scenario.results import Result
from devenv.scenario.temporary import Pool
from devenv.spec.blueprint import check_overrides_apply

__all__ = ["Environment", "Pool", "down", "pool", "reset", "run_scenarios", "temporary", "up"]
__tracebackhide__ = True
Environment = AsyncEnvironment


def pool(*, on_event: Emit = ignore) -> AbstractAsyncContextManager[Pool]:
    """Clusters for `temporary` and `run_scenarios` to share. They are rewound between uses."""
    return clusters.pool(on_event)


@asynccontextmanager
async def temporary(
    definition: Definition = None,
    *,
    pool: Pool | None = None,
    allow_existing: bool = False,
    on_event: Emit = ignore,
    **options: Unpack[Options],
) -> AsyncIterator[AsyncEnvironment]:
    """A pristine environment that ends with the block, or with the process if that is killed."""
    blueprint = arguments.blueprint(definition, options)
    preview = blueprint.preview()
    check_overrides_apply(blueprint.overrides, [preview])
    if capabilities_of(preview.cluster.provider).shared and not allow_existing:
        raise BadInput(
            "an existing cluster is neither pristine nor temporary.",
            "If this one can bear tests, pass allow_existing=True, or --devenv-allow-existing.",
        )
    async with (
        nullcontext(pool) if pool else clusters.pool(on_event, reuses=False) as lender,
        lender.lend(preview, on_event) as cluster,
        cluster.running(blueprint, on_event) as live,
        _lent(*live) as environment,
    ):
        yield environment


@asynccontextmanager
async def up(
    file: StrPath | None = None,
    *,
    name: str | None = None,
    recreate: bool = False,
    prune_data: bool = False,
    on_event: Emit = ignore,
    **options: Unpack[Options],
) -> AsyncIterator[AsyncEnvironment]:
    """As `devenv up`. The environment keeps running after the block, until `down`."""
    blueprint = arguments.blueprint(arguments.environment_file(file), options)
    permissions = starting.Permissions(recreate, prune_data)
    async with (
        starting.claimed(blueprint, name, on_event) as (workspace, state),
        starting.running(workspace, state, blueprint, on_event, permissions) as live,
        _lent(*live) as environment,
    ):
        yield environment


@asynccontextmanager
async def _lent(live: LiveEnvironment, report: Report) -> AsyncIterator[AsyncEnvironment]:
    """The session has a task of its own: an asynchronous fixture enters and leaves in two."""
    redactor = secrets.remembered(live.workspace)
    try:
        report.raise_first_error()
    except DevenvError as error:
        raise (await secrets.learn(live.workspace, redactor)).error(error) from None
    opened: asyncio.Future[session.Session] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with session.opened(live, redactor) as held:
            opened.set_result(held)
            await anyio.sleep_forever()

    def check() -> None:
        if holding.done():
            holding.result()

    holding = asyncio.create_task(hold())
    try:
        either: list[asyncio.Future[Any]] = [opened, holding]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        check()
        environment = AsyncEnvironment(opened.result(), check)
        yield environment
        await environment._close()
    finally:
        holding.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(holding, return_exceptions=True)


async def down(
    file: StrPath | None = None, *, name: str | None = None, on_event: Emit = ignore
) -> bool:
    """As `devenv down`. False if there was nothing to remove."""
    if workspace := locating.find(arguments.environment_file(file), name):
        await removing.down(workspace, on_event)
    return workspace is not None


async def reset(
    file: StrPath | None = None, *, name: str | None = None, on_event: Emit = ignore
) -> None:
    """As `devenv reset`."""
    await resetting.reset(locating.require(arguments.environment_file(file), name), on_event)


async def run_scenarios(
    *wanted: StrPath,
    variants: Sequence[str] = (),
    file: StrPath | None = None,
    jobs: int | None = None,
    repeat: int = 1,
    keep: bool = False,
    artifacts: StrPath | None = None,
    pool: Pool | None = None,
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
    return await runner.run(scenarios, settings, on_event, pool)
