"""A live environment, with a method for each step of a scenario file."""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from devenv.api import arguments
from devenv.api.arguments import Data, Duration, StrPath
from devenv.concurrency import background
from devenv.environment import secrets
from devenv.environment.live import LiveEnvironment
from devenv.environment.report import Report
from devenv.errors import DevenvError, Failure
from devenv.kube.objects import Obj, label_query
from devenv.scenario.health import Health
from devenv.scenario.selecting import Selection
from devenv.scenario.session import Outcome, Session

T = TypeVar("T")
__tracebackhide__ = True  # pytest shows the caller's line, and none of ours


class Environment:
    """Each step raises Failure if it does not hold, and ComponentDied if a controller has died.

    `fails` demands a refusal with that text, and `may_fail` allows one.
    """

    def __init__(self, environment: LiveEnvironment) -> None:
        self.name: str = environment.workspace.name
        self.kubeconfig: Path = environment.workspace.kubeconfig
        self.ports: Mapping[str, int] = environment.state.ports
        self._core = environment
        self._session = Session(environment)
        self._health = Health(self._session)

    @classmethod
    async def _of(cls, environment: LiveEnvironment, report: Report) -> Self:
        report.raise_first_error()
        opened = cls(environment)
        await opened._health.begin()
        return opened

    def __repr__(self) -> str:
        return f"<environment {self.name}>"

    async def apply(
        self,
        *sources: StrPath | Data,
        within: Duration | None = None,
        fails: str | None = None,
        may_fail: str | None = None,
    ) -> Outcome:
        """Apply files, folders and objects, and wait for the CRDs among them."""
        return await self._perform(apply=sources, within=within, fails=fails, mayFail=may_fail)

    async def patch(
        self,
        patch: Data,
        *,
        subresource: Literal["status", "scale"] | None = None,
        type: Literal["strategic", "merge"] | None = None,
        within: Duration | None = None,
        fails: str | None = None,
        may_fail: str | None = None,
    ) -> Outcome:
        """Patch the objects that its kind, and its name or labels, select."""
        return await self._perform(
            patch=patch,
            subresource=subresource,
            type=type,
            within=within,
            fails=fails,
            mayFail=may_fail,
        )

    async def delete(
        self,
        selection: Data,
        *,
        wait: bool = True,
        within: Duration | None = None,
        fails: str | None = None,
        may_fail: str | None = None,
    ) -> Outcome:
        """Delete by kind, and by name, namespace or labels, and wait until the objects are gone."""
        return await self._perform(
            delete=selection, wait=wait, within=within, fails=fails, mayFail=may_fail
        )

    async def expect(
        self,
        pattern: Data,
        *,
        count: int | None = None,
        within: Duration | None = None,
        hold: Duration | None = None,
        observed: bool = False,
    ) -> Outcome:
        """Wait until an object matches, or exactly `count` do, and see that it stays so."""
        return await self._perform(
            expect=pattern, count=count, within=within, observed=observed, **{"for": hold}
        )

    async def run(
        self,
        command: str,
        *,
        stdout: str | None = None,
        within: Duration | None = None,
        fails: str | None = None,
        may_fail: str | None = None,
    ) -> Outcome:
        """Run a shell command as `devenv exec` would. `stdout` is a regular expression to find."""
        return await self._perform(
            run=command, stdout=stdout, within=within, fails=fails, mayFail=may_fail
        )

    async def install(
        self, component: Data, *, fails: str | None = None, may_fail: str | None = None
    ) -> Outcome:
        """Install one component, written as in an environment file."""
        return await self._perform(install=component, fails=fails, mayFail=may_fail)

    async def stop(self, process: str) -> Outcome:
        """Stop a process component."""
        return await self._perform(stop=process)

    async def start(
        self, process: str, *, fails: str | None = None, may_fail: str | None = None
    ) -> Outcome:
        """Start a process component, and wait until it is ready."""
        return await self._perform(start=process, fails=fails, mayFail=may_fail)

    async def restart(
        self, process: str, *, fails: str | None = None, may_fail: str | None = None
    ) -> Outcome:
        """Stop a process component, start it, and wait until it is ready."""
        return await self._perform(restart=process, fails=fails, mayFail=may_fail)

    async def get(
        self, api_version: str, kind: str, name: str, *, namespace: str = "default"
    ) -> Obj | None:
        """The object as it is now, or None."""
        found = await self._read(api_version, kind, namespace, fields=f"metadata.name={name}")
        return found[0] if found else None

    async def objects(
        self,
        api_version: str,
        kind: str,
        *,
        namespace: str = "",
        labels: Mapping[str, str] | None = None,
    ) -> list[Obj]:
        """The objects of a kind as they are now: in every namespace, unless one is named."""
        return await self._read(
            api_version, kind, namespace, labels=label_query({**(labels or {})})
        )

    async def _read(self, api_version: str, kind: str, namespace: str, **query: Any) -> list[Obj]:
        async def read() -> list[Obj]:
            client = self._core.client
            selection = await Selection.of(client, {"apiVersion": api_version, "kind": kind})
            return await client.items(selection.resource, namespace, **query)

        return await self._while_healthy(read)

    async def _perform(self, **keys: Any) -> Outcome:
        return await self._while_healthy(
            lambda: self._session.perform(arguments.step(keys, self._core.plan.variables))
        )

    async def _while_healthy(self, work: Callable[[], Awaitable[T]]) -> T:
        """In a broken environment, neither a success nor a failure means what it seems to."""
        try:
            try:
                async with background(self._health.fail_on_exit):
                    result = await work()
            except Failure:
                await self._health.check()
                raise
            await self._health.check()
        except DevenvError as error:
            workspace = self._core.workspace
            (await secrets.learn(workspace, secrets.remembered(workspace))).error(error)
            raise error.with_traceback(None) from None  # its message says all there is to say
        return result
