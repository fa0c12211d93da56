"""Running Helm on an environment's cluster."""

import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from devenv.errors import Failure
from devenv.host import commands
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj, to_json
from devenv.spec import environment as spec
from devenv.spec.documents import unheard

# The server's, as client-go logs it: since Helm 3.18, and before.
WARNING = re.compile(r'warnings\.go:\d+\] (?:"Warning: (.*)"|(.*))')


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
        # Helm is short-lived: a lazy collector saves a tenth of its work, and it needs no throttle.
        hurried = {"GOGC": "400", "HELM_QPS": "500", "HELM_BURST_LIMIT": "1000"}
        return hurried | inherited | {"HELM_DRIVER": "secret", **self.settings}

    async def run(self, *arguments: object, on_warning: Callable[[str], None] = unheard) -> str:
        done = await commands.run([self.binary, *arguments], environ=self.environ)
        for warning in dict.fromkeys(map("".join, WARNING.findall(done.stderr))):
            on_warning(warning.replace('\\"', '"'))
        if done.code:
            raise Failure(f"helm {arguments[0]} failed: {done.complaint}")
        return done.stdout

    def options(self, chart: spec.Helm, values: Obj) -> list[str]:
        """Its namespace and values. Helm reads `--values` as a line of CSV."""
        files = [*chart.values_files, write_private(self.folder / "values", to_json(values))]
        quoted = (str(file).replace('"', '""') for file in files)
        return [f"--namespace={chart.namespace}", *(f'--values="{file}"' for file in quoted)]

    async def major_version(self) -> int:
        """The cache's folders are named by version. Only a binary from elsewhere must be asked."""
        origin = self.workspace.origin_of("helm")
        package = Path(origin.read_text() if origin.exists() else "").parent.parent.name
        version = package.removeprefix("kubernetes-helm-")
        if version == package:
            version = await self.run("version", "--template={{.Version}}")
        return int(version.lstrip("v").partition(".")[0])


@contextmanager
def lent(workspace: Workspace) -> Iterator[Helm]:
    workspace.scratch.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder:
        yield Helm(workspace, Path(folder))
