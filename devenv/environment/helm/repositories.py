"""The user's chart repositories, used through a private copy so that theirs are never altered."""

import json
import re
import urllib.parse
from pathlib import Path
from typing import Any

import yaml

from devenv.environment.helm.cli import Helm
from devenv.errors import Failure
from devenv.host import commands
from devenv.host.digests import digest
from devenv.host.folders import write_private


async def with_repositories(helm: Helm, wanted: list[str]) -> tuple[Helm, dict[str, str]]:
    """A Helm with a fresh index of each wanted repository, and the names that it knows them by.

    A repository is wanted by URL, or by the name that the user gave it.
    """
    users_file = Path((await helm.run("env", "HELM_REPOSITORY_CONFIG")).strip())
    stored = yaml.load(users_file.read_bytes(), yaml.CSafeLoader) if users_file.exists() else None
    known = (stored or {}).get("repositories") or []
    entries = {repository: _entry(repository, known) for repository in wanted}
    config = {"repositories": list({entry["name"]: entry for entry in entries.values()}.values())}
    file = write_private(helm.folder / "repositories.yaml", json.dumps(config))
    settings = {
        "HELM_REPOSITORY_CONFIG": str(file),
        "HELM_REPOSITORY_CACHE": str(helm.folder / "indexes"),
    }
    private = Helm(helm.workspace, helm.folder, settings)
    if entries:
        await _update(private)
    return private, {repository: entry["name"] for repository, entry in entries.items()}


async def fetch(helm: Helm, *arguments: object, addresses: list[str]) -> None:
    """Run a command that downloads. As with Docker, a registry on loopback may lack TLS."""
    try:
        await helm.run(*arguments)
    except Failure as error:
        registries = {
            urllib.parse.urlsplit(a).hostname for a in addresses if a.startswith("oci://")
        }
        is_local = registries <= {"127.0.0.1", "::1", "localhost"}
        if not (is_local and "HTTP response to HTTPS client" in error.message):
            raise
        await helm.run(*arguments, "--plain-http")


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
