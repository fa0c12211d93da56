"""What an environment has to hide: the cluster's Secrets, and those that it remembers.

It remembers each one that it has applied, and each that a process has sent or been given. They are
kept beside the kubeconfig, which is as private and gives access to them anyway. So they stay
hidden when they were refused or have been replaced, or when the cluster no longer answers.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from devenv.concurrency import background
from devenv.errors import DevenvError
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.kube.redaction import Redactor
from devenv.kube.resources import SECRETS
from devenv.kube.watch import Mirror

ANSWER_SECONDS = 10


def remembered(workspace: Workspace) -> Redactor:
    redactor = Redactor()
    redactor.follow(workspace.folder)
    return redactor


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
