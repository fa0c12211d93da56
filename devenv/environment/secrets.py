"""What an environment has to hide: the cluster's Secrets, and those that it has ever applied.

The latter are kept beside the kubeconfig, which is as private and gives access to them anyway.
So they stay hidden when they have been replaced, or when the cluster no longer answers.
"""

import base64
import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from devenv.concurrency import background
from devenv.errors import DevenvError
from devenv.host.workspace import Workspace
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
    redactor.add(_stored(workspace))


def remember(workspace: Workspace, redactor: Redactor, objects: Iterable[Obj]) -> None:
    """Before the objects are sent anywhere, since a refusal may quote them."""
    remember_values(workspace, redactor, (value for obj in objects for value in values_of(obj)))


def remember_values(workspace: Workspace, redactor: Redactor, values: Iterable[bytes]) -> None:
    redactor.add(given := set(values))
    if given and (new := given - _stored(workspace)):
        with open(_file(workspace), "ab", opener=lambda name, how: os.open(name, how, 0o600)) as f:
            f.write(b"".join(b"\n" + base64.b64encode(value) for value in new))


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


def _file(workspace: Workspace) -> Path:
    """One value a line, in base64."""
    return workspace.folder / "secrets"


def _stored(workspace: Workspace) -> set[bytes]:
    values = set()
    for line in _file(workspace).read_bytes().split() if _file(workspace).exists() else ():
        with suppress(ValueError):  # a write that was cut short
            values.add(base64.b64decode(line))
    return values
