"""The tags that an environment holds in Docker.

Each tag names its environment. So Docker itself keeps an image while any environment holds it,
and removes it with its last tag.
"""

import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from devenv.environment.state import State
from devenv.errors import Breakage
from devenv.host.digests import digest
from devenv.host.engine import Engine, qualified
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace


def claim(workspace: Workspace, name: str, content: str) -> str:
    """A reference of this environment's own, written down before Docker has it."""
    reference = f"{name}:devenv-{content}-{digest(str(workspace.folder))[:8]}"
    _save(workspace, _claimed(workspace) | {reference})
    return reference


async def release(workspace: Workspace, reference: str) -> None:
    # Docker may be stopped, or a container may use the image. Then the next `prune` tries again.
    with suppress(Breakage):
        removal = await Engine.of(workspace).run("rmi", qualified(reference))
        if not removal.code or re.search("(?i)no such image|image not known", removal.stderr):
            _save(workspace, _claimed(workspace) - {reference})


async def prune(workspace: Workspace, state: State, wanted: Collection[str] = ()) -> None:
    """Release all but the images of the components named. With no image, Docker is not asked."""
    recorded = {name: record.image for name, record in state.components.items() if record.image}
    kept = {image for name, image in recorded.items() if name in wanted}
    for reference in (_claimed(workspace) | {*recorded.values()}) - kept:
        await release(workspace, reference)


def _file(workspace: Workspace) -> Path:
    return workspace.folder / "images"


def _claimed(workspace: Workspace) -> set[str]:
    return set(_file(workspace).read_text().split()) if _file(workspace).exists() else set()


def _save(workspace: Workspace, references: set[str]) -> None:
    write_private(_file(workspace), "\n".join(sorted(references)))
