"""What an environment has to hide: the cluster's Secrets, and those that it has ever applied.

The latter are kept beside the kubeconfig, which is as private and gives access to them anyway.
So they stay hidden when they have been replaced, or when the cluster no longer answers.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

import anyio

from devenv.concurrency import background
from devenv.errors import DevenvError
from devenv.host.workspace import Workspace
from devenv.kube import hidden
from devenv.kube.client import connect
from devenv.kube.objects import Obj
from devenv.kube.redaction import Redactor, values_of
from devenv.kube.resources import SECRETS
from devenv.kube.watch import Mirror

ANSWER_SECONDS = 10


def remembered(workspace: Workspace) -> Redactor:
    recall(workspace, redactor := Redactor())
    return redactor


def recall(workspace: Workspace, redactor: Redactor) -> None:
    redactor.add(hidden.load(workspace.folder / hidden.FILE))


def remember(workspace: Workspace, redactor: Redactor, objects: Iterable[Obj]) -> None:
    """Before the objects are sent anywhere, since a refusal may quote them."""
    remember_values(workspace, redactor, (value for obj in objects for value in values_of(obj)))


def remember_values(workspace: Workspace, redactor: Redactor, values: Iterable[bytes]) -> None:
    redactor.add(given := set(values))
    hidden.add(workspace.folder / hidden.FILE, given)


async def learn(workspace: Workspace, redactor: Redactor) -> Redactor:
    """Add the Secrets that the cluster holds now, if it answers."""
    with anyio.move_on_after(ANSWER_SECONDS), suppress(DevenvError):
        async with connect(workspace.kubeconfig) as client:
            for secret in await client.items(SECRETS):
                redactor.learn(secret)
    return redactor


def current(workspace: Workspace) -> Redactor:
    """For a command with no event loop. It is slow: call it only with a log's lines in hand."""
    return anyio.run(learn, workspace, remembered(workspace))


@asynccontextmanager
async def following(workspace: Workspace) -> AsyncIterator[Redactor]:
    """A redactor that learns of each new Secret for as long as the block lasts."""
    redactor = remembered(workspace)

    async def follow() -> None:
        with suppress(DevenvError):
            async with (
                connect(workspace.kubeconfig) as client,
                Mirror(client, SECRETS, on_error=lambda error: listed.set()) as mirror,
            ):
                async for changes in mirror:
                    for change in changes:
                        redactor.learn(change.latest)
                    listed.set()
        listed.set()

    listed = anyio.Event()
    async with background(follow):
        with anyio.move_on_after(ANSWER_SECONDS):
            await listed.wait()
        yield redactor
