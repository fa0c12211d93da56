"""Running the kind binary on an environment's cluster."""

from dataclasses import dataclass
from pathlib import Path

from devenv.errors import Breakage
from devenv.host import commands
from devenv.host.engine import VARIABLE, Engine
from devenv.host.workspace import Workspace


@dataclass(frozen=True)
class Kind:
    binary: Path
    workspace: Workspace

    @property
    def environ(self) -> dict[str, str]:
        return self.workspace.task_environ() | {VARIABLE: Engine.of(self.workspace).program}

    def command(self, *arguments: object) -> list[object]:
        return [self.binary, *arguments, f"--name={self.workspace.name}"]

    async def run(self, *arguments: object) -> str:
        return await commands.output(self.command(*arguments), environ=self.environ, error=Breakage)
