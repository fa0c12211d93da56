"""What a local chart would install, as far as that can be told with no cluster."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from devenv.environment.helm import chart
from devenv.environment.helm.cli import Helm, lent
from devenv.errors import Failure
from devenv.events import Emit
from devenv.host import toolchain
from devenv.host.digests import paths_below
from devenv.host.workspace import Workspace
from devenv.kube.objects import Obj
from devenv.spec import documents
from devenv.spec import environment as spec
from devenv.spec.cluster import Cluster
from devenv.spec.manifests import objects_in

ASKS_THE_CLUSTER = re.compile(rb"\blookup\b|\.APIVersions")


class Incomplete(Failure):
    """It did not render, perhaps for want of a dependency that was left out."""


class Preview(NamedTuple):
    objects: list[Obj]
    left_out: list[str]  # dependencies that would have had to be downloaded


def is_predictable(path: Path) -> bool:
    """Whether its templates give the same in every cluster."""
    files = (file for source in chart.sources(path) for file in paths_below(source))
    return path.is_dir() and not any(
        file.suffix == ".tgz"
        or ("templates" in file.parts and ASKS_THE_CLUSTER.search(file.read_bytes()))
        for file in filter(Path.is_file, files)
    )


async def preview(
    path: Path, declared: spec.Helm, cluster: Cluster, emit: Emit, may_download: bool = False
) -> Preview:
    left_out: list[str] = []

    async def leave_out(helm: Helm, dependency: spec.Helm, store: Path) -> Path:
        left_out.append(dependency.chart)
        return chart.write_empty(store / dependency.chart)

    with tempfile.TemporaryDirectory() as folder:
        workspace = Workspace(Path(folder))  # with no kubeconfig, so Helm can reach no cluster
        workspace.bin.mkdir()
        with lent(workspace) as helm:
            helm.binary.symlink_to(await toolchain.find("helm", cluster.helm_version, emit))
            download = None if may_download else leave_out
            whole = await chart.complete(helm, path, declared, declared.values, download)
            try:
                text = await helm.run(
                    *("template", declared.release, whole, "--include-crds", "--skip-tests"),
                    f"--kube-version={cluster.kubernetes_version}",
                    *helm.options(declared, declared.values),
                )
            except Failure as error:
                raise (Incomplete if left_out else Failure)(error.message) from error
    return Preview(objects_in(text.encode(), documents.shown(path)), left_out)
