"""The user's chart repositories, used through a private copy so that theirs are never altered."""

import json
import re
import tempfile
from pathlib import Path
from typing import Any

import yaml

from devenv.environment.helm.cli import Helm
from devenv.errors import Failure
from devenv.host import commands
from devenv.host.digests import digest
from devenv.host.folders import write_private
from devenv.kube.http_proxy import is_loopback
from devenv.kube.objects import dig
from devenv.spec import environment as spec


async def pull(helm: Helm, chart: spec.Helm) -> Path:
    """Its archive. As with Docker, a registry on loopback may lack TLS."""
    reference = f"{chart.repo.rstrip('/')}/{chart.chart}" if chart.repo else chart.chart
    if not reference.startswith("oci://") and (chart.repo or "://" not in reference):
        repository, _, name = reference.rpartition("/")
        helm, known_as = await _with_repository(helm, repository)
        reference = f"{known_as}/{name}"
    folder = Path(tempfile.mkdtemp(dir=helm.folder))
    command = ["pull", reference, f"--version={chart.version or ''}", f"--destination={folder}"]
    try:
        await helm.run(*command)
    except Failure as error:
        is_local = is_loopback(reference)
        if not (is_local and "HTTP response to HTTPS client" in error.message):
            raise
        await helm.run(*command, "--plain-http")
    return next(folder.iterdir())


async def _with_repository(helm: Helm, repository: str) -> tuple[Helm, str]:
    """A Helm with a fresh index of it, given by URL or by the user's name, and its name there."""
    users_file = Path((await helm.run("env", "HELM_REPOSITORY_CONFIG")).strip())
    stored = yaml.load(users_file.read_bytes(), yaml.CSafeLoader) if users_file.exists() else None
    entry = _entry(repository, dig(stored, "repositories", default=[]))
    file = write_private(helm.folder / "repositories.yaml", json.dumps({"repositories": [entry]}))
    settings = {
        "HELM_REPOSITORY_CONFIG": str(file),
        "HELM_REPOSITORY_CACHE": str(helm.folder / "indexes"),
    }
    await _update(private := Helm(helm.workspace, helm.folder, settings))
    return private, entry["name"]


async def _update(helm: Helm) -> None:
    """Helm gives the cause on standard output, and Helm 3 then exits with 0."""
    code, stdout, stderr = await commands.run([helm.binary, "repo", "update"], environ=helm.environ)
    causes = re.findall(r"Unable to get an update.*\s+(.*)", stdout)
    if code or causes:
        told = "\n".join(causes) or stderr.strip()
        raise Failure(f"helm cannot read a chart repository: {commands.without_logins(told)}")


def _entry(repository: str, known: list[dict[str, Any]]) -> dict[str, Any]:
    """The user's own, with its credentials, if there is one."""
    for entry in known:
        if repository.rstrip("/") in (entry["name"], entry["url"].rstrip("/")):
            return entry
    if "://" not in repository:
        raise Failure(
            f"there is no chart folder and no Helm repository called {repository!r}.",
            "Correct the path, give the repository's URL as `repo`, or run `helm repo add`.",
        )
    return {"name": f"repository-{digest(repository)[:8]}", "url": repository}
