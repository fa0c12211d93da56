"""A live environment, with a method for each step of a scenario file."""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast

from devenv.api import arguments
from devenv.api.arguments import Data, Duration, StrPath
from devenv.concurrency import background
from devenv.errors import BadInput, DevenvError, Failure
from devenv.kube.http_proxy import is_loopback
from devenv.kube.objects import Obj, label_query, name_query
from devenv.scenario import evidence
from devenv.scenario.selecting import Selection
from devenv.scenario.session import Outcome, Session
from devenv.spec import steps, symptoms
from devenv.text import shortened

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

P = ParamSpec("P")
T = TypeVar("T")
Performing = Coroutine[Any, Any, Outcome]
LAST_LINES = 20
__tracebackhide__ = True  # pytest shows the caller's line, and none of ours


def _method(
    definition: Callable[Concatenate[Any, P], steps.Step], subject: type[T] | object
) -> Callable[Concatenate["AsyncEnvironment", T, P], Performing]:
    """The method for a step: its subject, and then its other keys by their names in Python."""
    step = cast("type[steps.Step]", definition)
    fields, first = step.model_fields, step.subject_field()
    signature = inspect.Signature(
        [
            inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY),
            inspect.Parameter(first, inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=subject),
            *(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=each.default)
                for name, each in fields.items()
                if name != first
            ),
        ]
    )

    async def perform(self: "AsyncEnvironment", /, *args: Any, **options: Any) -> Outcome:
        given = signature.bind(self, *args, **options).arguments
        return await self._perform(
            {fields[k].alias or k: v for k, v in given.items() if k != "self"}
        )

    perform.__name__ = perform.__qualname__ = step.action
    perform.__doc__ = step.__doc__
    cast("Any", perform).__signature__ = signature
    return perform


class AsyncEnvironment:
    """Each step raises Failure if it does not hold, and ComponentDied if a controller has died.

    `fails` demands a refusal with that text, and `may_fail` allows one.
    """

    def __init__(self, session: Session, check_session: Callable[[], None]) -> None:
        environment = session.environment
        self.name: str = environment.workspace.name
        self.kubeconfig: Path = environment.workspace.kubeconfig
        self.ports: Mapping[str, int] = environment.state.ports
        self._core = environment
        self._session = session
        self._check_session = check_session
        self._has_failed = False

    def __repr__(self) -> str:
        return f"<environment {self.name}>"

    patch = _method(steps.Patch, Data)
    delete = _method(steps.Delete, Data)
    expect = _method(steps.Expect, Data)
    run = _method(steps.Run, str)
    install = _method(steps.Install, Data)
    stop = _method(steps.Stop, str)
    start = _method(steps.Start, str)
    restart = _method(steps.Restart, str)
    simulate = _method(steps.Simulate, Data)
    fault = _method(steps.Fault, Data)
    heal = _method(steps.Heal, str)
    settle = _method(steps.Settle, Duration)
    _apply = _method(steps.Apply, list)

    async def apply(
        self,
        *sources: StrPath | Data,
        name: str | None = None,
        within: Duration | None = None,
        fails: str | None = None,
        may_fail: str | None = None,
    ) -> Outcome:
        """Apply files, folders and objects, and wait for the CRDs among them."""
        return await self._apply(
            [*sources], name=name, within=within, fails=fails, may_fail=may_fail
        )

    def allow_exit(self, pattern: Data | str | None = None, /, **fields: Any) -> None:
        """Let exits that match be symptoms, and not errors: `allow_exit("operator", code=2)`."""
        given = {"component": pattern} if isinstance(pattern, str) else pattern or {}
        written = {"apiVersion": symptoms.API_VERSION, "kind": "Exit", **given, **fields}
        step = arguments.step({"expect": written}, self._core.plan.variables)
        for at, problem in step.problems(self._session.scope):
            if at[-1] != "component":  # which may be yet to be installed
                raise BadInput(problem)
        self._session.foresee(step)

    @cached_property
    def api_client(self) -> "ApiClient":
        """For the `kubernetes` package: `CoreV1Api(env.api_client)`. It ends with the block."""
        from kubernetes import client, config  # slow to import

        configuration = client.Configuration()
        config.load_kube_config(
            str(self.kubeconfig),
            client_configuration=configuration,
            persist_config=False,
            temp_file_path=str(self.kubeconfig.parent),
        )
        if is_loopback(configuration.host):
            configuration.proxy = None  # it would send even loopback traffic to HTTPS_PROXY
        return client.ApiClient(configuration)

    async def get(
        self, api_version: str, kind: str, name: str, *, namespace: str = "default"
    ) -> Obj | None:
        """The object as it is now, or None."""
        found = await self._read(api_version, kind, namespace, fields=name_query(name))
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

    async def save_evidence(self, folder: StrPath) -> dict[str, str]:
        """Save the objects, events and logs, without secrets. Returns each process's last lines."""
        workspace, redactor = self._core.workspace, self._session.recorder.redactor
        gathered = await evidence.gather(workspace, self._core.plan.cluster, redactor)
        gathered.write(Path(folder))
        processes = self._session.scope.processes
        logs = {name: gathered.files.get(f"logs/{name}.log", "") for name in processes}
        return {
            name: "\n".join(map(shortened, log.splitlines()[-LAST_LINES:]))
            for name, log in logs.items()
        }

    async def _read(self, api_version: str, kind: str, namespace: str, **query: Any) -> list[Obj]:
        async def read() -> list[Obj]:
            client = self._core.client
            selection = await Selection.of(client, {"apiVersion": api_version, "kind": kind})
            return await client.items(selection.resource, namespace, **query)

        return await self._while_healthy(read)

    async def _perform(self, keys: Data) -> Outcome:
        session = self._session
        step = arguments.step(keys, self._core.plan.variables)
        session.foresee(step)
        if isinstance(step, steps.Control):
            session.health.forgive(step.target)
        outcome = await self._while_healthy(lambda: session.perform(step))
        if outcome.refusal:
            outcome.refusal = session.recorder.redactor.text(outcome.refusal)
        return outcome

    async def _while_healthy(self, work: Callable[[], Awaitable[T]]) -> T:
        """In a broken environment, neither a success nor a failure means what it seems to."""
        health, recorder = self._session.health, self._session.recorder
        try:
            self._check_session()
            try:
                async with background(health.fail_on_trouble):
                    result = await work()
            except Failure:
                await health.check()
                await recorder.catch_up()  # with the Secrets that the message may quote
                raise
            await health.check()
        except DevenvError as error:
            # Its message says all there is to say.
            raise recorder.redactor.error(error).with_traceback(None) from None
        return result

    async def _close(self) -> None:
        if "api_client" in vars(self):
            self.api_client.close()
        if not self._has_failed and (unfired := await self._session.faults.unfired()):
            raise DevenvError("\n".join(unfired), "If it need not fire, give it `optional: True`.")
