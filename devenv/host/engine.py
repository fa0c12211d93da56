"""The container engine: Docker, or Podman, which takes the same commands."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Any, Self

from devenv.errors import Breakage
from devenv.host import commands
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace

VARIABLE = "KIND_EXPERIMENTAL_PROVIDER"


def preferred() -> str:
    """As kind chooses. A `docker` command may be Podman under that name."""
    if (named := os.environ.get(VARIABLE)) in ("docker", "podman"):
        return str(named)
    if not shutil.which("podman"):
        return "docker"
    told = shutil.which("docker") and subprocess.run(["docker", "-v"], capture_output=True).stdout
    return "docker" if told and told.startswith(b"Docker version") else "podman"


def qualified(reference: str) -> str:
    """As a node's runtime spells it. Podman would put a short name under localhost/."""
    first, slash, _ = reference.partition("/")
    if slash and ("." in first or ":" in first or first == "localhost"):
        return reference
    return f"docker.io/{'' if slash else 'library/'}{reference}"


@dataclass(frozen=True)
class Engine:
    program: str

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        """Chosen once, so that `down` looks for the containers where they were made."""
        if not (file := workspace.folder / "engine").exists():
            is_from_first_release = (workspace.folder / "kind").exists()
            write_private(file, "docker" if is_from_first_release else preferred())
        return cls(file.read_text())

    async def run(self, *arguments: object) -> commands.Completed:
        """Unmarked, since Podman has no daemon: what a command leaves running is the cluster."""
        return await commands.run([self.program, *arguments])

    async def output(self, *arguments: object) -> str:
        return await commands.output([self.program, *arguments], error=Breakage)

    async def inspect(self, kind: str, *names: str) -> list[dict[str, Any]]:
        return list(json.loads(await self.output(kind, "inspect", *names))) if names else []
