"""The blocking API: the asynchronous one, on an event loop in a thread of its own.

So it also works where a loop is already running, as in a notebook.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from devenv.api import aio
from devenv.api.arguments import Data
from devenv.errors import BadInput, DevenvError
from devenv.events import Emit, ignore

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

P = ParamSpec("P")
T = TypeVar("T")
__tracebackhide__ = True


def function(work: Callable[P, Awaitable[T]]) -> Callable[P, T]:
    @wraps(work)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        with start_blocking_portal() as portal:
            return _wait(portal, lambda: work(*args, **kwargs))

    return call


def _method(
    work: Callable[Concatenate[aio.Environment, P], Awaitable[T]],
) -> Callable[Concatenate["Environment", P], T]:
    @wraps(work)
    def call(self: "Environment", /, *args: P.args, **kwargs: P.kwargs) -> T:
        if not self._portal:
            raise BadInput(f"the `with` block of {self.name} has ended; use it inside the block")
        return _wait(self._portal, lambda: work(self._inner, *args, **kwargs))

    return call


def _block(
    opening: Callable[P, AbstractAsyncContextManager[aio.Environment]],
) -> Callable[P, AbstractContextManager["Environment"]]:
    @contextmanager
    @wraps(opening)
    def enter(*args: P.args, **kwargs: P.kwargs) -> Iterator[Environment]:
        with start_blocking_portal() as portal:
            opened = portal.wrap_async_context_manager(opening(*args, **kwargs))
            try:
                environment = Environment(opened.__enter__(), portal)
            except DevenvError as error:
                raise error.with_traceback(None) from None
            try:
                yield environment
            except BaseException:
                environment._inner._has_failed = True
                raise
            finally:
                environment._portal = None
                # The caller's exception stays in the caller's thread, with its own traceback.
                opened.__exit__(None, None, None)

    return enter


def _wait(portal: BlockingPortal, work: Callable[[], Awaitable[T]]) -> T:
    future = portal.start_task_soon(work)
    try:
        return future.result()
    except DevenvError as error:
        raise error.with_traceback(None) from None
    finally:
        future.cancel()  # after Ctrl-C, the work would otherwise go on


class Environment:
    """A live environment. See `devenv.api.aio.Environment`."""

    def __init__(self, inner: aio.Environment, portal: BlockingPortal) -> None:
        self.name, self.kubeconfig, self.ports = inner.name, inner.kubeconfig, inner.ports
        self._inner = inner
        self._portal: BlockingPortal | None = portal

    def __repr__(self) -> str:
        return repr(self._inner)

    @property
    def api_client(self) -> "ApiClient":
        """For the `kubernetes` package: `CoreV1Api(env.api_client)`."""
        return self._inner.api_client

    def allow_exit(self, pattern: Data | str | None = None, /, **fields: Any) -> None:
        """Let exits that match be symptoms, and not errors: `allow_exit("operator", code=2)`."""
        self._inner.allow_exit(pattern, **fields)

    apply = _method(aio.Environment.apply)
    patch = _method(aio.Environment.patch)
    delete = _method(aio.Environment.delete)
    expect = _method(aio.Environment.expect)
    run = _method(aio.Environment.run)
    install = _method(aio.Environment.install)
    stop = _method(aio.Environment.stop)
    start = _method(aio.Environment.start)
    restart = _method(aio.Environment.restart)
    simulate = _method(aio.Environment.simulate)
    fault = _method(aio.Environment.fault)
    heal = _method(aio.Environment.heal)
    settle = _method(aio.Environment.settle)
    save_evidence = _method(aio.Environment.save_evidence)
    get = _method(aio.Environment.get)
    objects = _method(aio.Environment.objects)


@contextmanager
def pool(*, on_event: Emit = ignore) -> Iterator[aio.Pool]:
    """Clusters for `temporary` and `run_scenarios` to share. They are rewound between uses."""
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(aio.pool(on_event=on_event)) as opened,
    ):
        yield opened


temporary = _block(aio.temporary)
up = _block(aio.up)
down = function(aio.down)
reset = function(aio.reset)
run_scenarios = function(aio.run_scenarios)
