"""A cached copy of a store in which the API server has already made its first objects.

The hooks that make RBAC roles and priority classes each sleep for a second before they begin.
On a store that holds their objects, the API can be used without waiting for them.
"""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from devenv.host import folders
from devenv.host.digests import digest
from devenv.kube.client import Client
from devenv.kube.resources import SERVICE_ACCOUNTS, SERVICES
from devenv.kube.watch import Mirror, wait_until
from devenv.providers.embedded.kubelet.volumes import STORAGE_CLASS

REVISION = 4  # of what a template holds


def locations(binaries: Sequence[Path]) -> list[Path]:
    """Where to look for it. The last is where to put it."""
    identity = [
        (binary.resolve(), binary.stat().st_size, binary.stat().st_mtime) for binary in binaries
    ]
    shared, spare = (
        cache / "templates" / digest([REVISION, identity]) / "store.zip"
        for cache in (folders.cache(), folders.home() / "cache")
    )
    return [shared] if folders.is_writable(shared.parent) else [shared, spare]


async def add_first_objects(client: Client) -> None:
    """Those that would otherwise be made while a user's objects arrive."""
    await client.create(STORAGE_CLASS)  # a claim that came before it would get no class
    bindings = await client.resource("rbac.authorization.k8s.io/v1", "ClusterRoleBinding")
    for binding in await client.items(bindings):
        if binding["metadata"]["name"].startswith("system:controller:"):
            account = {"metadata": {"name": binding["subjects"][0]["name"]}}
            await client.read("POST", SERVICE_ACCOUNTS.path(namespace="kube-system"), body=account)
    # The server adds it only once it is ready. Until then, a controller deletes its Endpoints.
    await wait_until(Mirror(client, SERVICES, "default", name="kubernetes"), bool)


def save(store: Path, template: Path) -> None:
    """From the store of an etcd that has stopped."""
    draft = template.with_suffix(".draft")
    with zipfile.ZipFile(draft, "w") as archive:
        for file in [store / "member" / "snap" / "db", *store.glob("member/wal/*.wal")]:
            content = file.read_bytes()
            if file.suffix == ".wal":  # nearly all of its 64 MB is zeros, kept for later records
                content = content[: (len(content.rstrip(b"\0")) // 4096 + 2) * 4096]
            archive.writestr(str(file.relative_to(store)), content)
    draft.replace(template)


def restore(template: Path, store: Path) -> bool:
    """False if the template is missing or damaged."""
    draft = store.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(mode=0o700)
    try:
        with zipfile.ZipFile(template) as archive:
            archive.extractall(draft)
    except (
        FileNotFoundError,
        NotADirectoryError,
        PermissionError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
    ):
        return False
    draft.rename(store)
    return True
