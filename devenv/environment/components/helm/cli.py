"""Running Helm on an environment's cluster."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from devenv.host import commands
from devenv.host.workspace import Workspace


@dataclass(frozen=True)
class Helm:
    workspace: Workspace
    folder: Path  # private, and gone after the install
    settings: dict[str, str] = field(default_factory=dict)

    @property
    def binary(self) -> Path:
        return self.workspace.bin / "helm"

    @property
    def environ(self) -> dict[str, str]:
        # devenv reads release records as Secrets, and chooses the cluster itself.
        inherited = {
            name: value
            for name, value in self.workspace.task_environ().items()
            if not name.startswith("HELM_KUBE")
        }
        lazy_collector = {"GOGC": "400"}  # Helm is short-lived, and this saves a tenth of its work
        return lazy_collector | inherited | {"HELM_DRIVER": "secret", **self.settings}

    async def run(self, *arguments: object, pass_fds: Sequence[int] = ()) -> str:
        command = [self.binary, *arguments]
        return await commands.output(command, environ=self.environ, pass_fds=pass_fds)

    async def major_version(self) -> int:
        """The cache's folders are named by version. Only a binary from elsewhere must be asked."""
        package = self.binary.resolve().parent.parent.name
        version = package.removeprefix("kubernetes-helm-")
        if version == package:
            version = await self.run("version", "--template={{.Version}}")
        return int(version.lstrip("v").partition(".")[0])


@contextmanager
def lent(workspace: Workspace) -> Iterator[Helm]:
    workspace.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        yield Helm(workspace, Path(folder))
