"""From files, folders, globs, URLs and kustomizations to objects."""

import base64
import fnmatch
import glob
import json
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import anyio.to_thread

from devenv.concurrency import each
from devenv.errors import BadInput, Failure
from devenv.host import commands
from devenv.host.folders import write_private
from devenv.kube.http_proxy import is_loopback
from devenv.kube.objects import Obj, name_of
from devenv.spec.documents import MAX_BYTES, read_file, shown, unheard, within_limit
from devenv.spec.environment import Component
from devenv.spec.manifests import objects_in
from devenv.spec.variables import fill_images

SUFFIXES = (".yaml", ".yml", ".json")
KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
URL_SECONDS = 60
KUSTOMIZE_CURES = {
    "--enable-helm": "--enable-helm",
    "is not in or below": "--load-restrictor=LoadRestrictionsNone",
}
# kubectl's kustomize asks for the version with a flag that Helm 4 lacks, and takes only a 3.
HELM_FOR_KUSTOMIZE = '#!/bin/sh\n[ "$1" = version ] && echo v3.0.0 || exec helm "$@"\n'
Kubectl = Callable[[], Awaitable[Path]]


class Text(NamedTuple):
    origin: str
    content: bytes


async def read(component: Component, kubectl: Kubectl, images: Mapping[str, str]) -> list[Text]:
    """Of a `manifests` component. `kubectl` is asked for only to build a kustomization."""
    named = fill_images(component.manifests, images)
    sources = expand(named, component.folder, component.excluded_files)
    return await each(lambda source: load(source, kubectl, component.kustomize_flags), sources)


async def parse(
    component: Component, texts: list[Text], note: Callable[[str], None] = unheard
) -> list[Obj]:
    warnings: list[str] = []
    objects = await anyio.to_thread.run_sync(
        lambda: [obj for t in texts for obj in objects_in(t.content, t.origin, warnings.append)],
        abandon_on_cancel=True,
    )
    for warning in warnings:
        note(f"{warning}; the last one is used")
    if texts and not objects:
        raise no_object([text.origin for text in texts])
    return [obj for obj in objects if not is_excluded(component, obj)]


def no_object(origins: Sequence[str]) -> BadInput:
    """More likely a generator that failed than a wish to prune it all."""
    return BadInput(
        f"there is no object in {', '.join(origins)}.",
        "Restore the content, or remove the component.",
    )


async def objects_of(
    component: Component,
    kubectl: Kubectl,
    note: Callable[[str], None] = unheard,
    images: Mapping[str, str] | None = None,
) -> list[Obj]:
    return await parse(component, await read(component, kubectl, images or {}), note)


def is_excluded(component: Component, obj: Obj) -> bool:
    return any(
        pattern.kind == obj["kind"]
        and pattern.api_version in (None, obj["apiVersion"])
        and pattern.name in (None, name_of(obj))
        for pattern in component.excluded_objects
    )


async def load(source: Any, kubectl: Kubectl, kustomize_flags: Sequence[str] = ()) -> Text:
    """One of the sources that `expand` returns."""
    if isinstance(source, dict):
        return Text("an object written in place", json.dumps(source).encode())
    if isinstance(source, str):
        return await anyio.to_thread.run_sync(_download, source, abandon_on_cancel=True)
    if source.is_dir():
        built = await _kustomize(await kubectl(), source, kustomize_flags)
        return Text(f"kustomize {shown(source)}", built.encode())
    return Text(shown(source), read_file(source))


async def _kustomize(kubectl: Path, folder: Path, flags: Sequence[str]) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        helm = write_private(Path(scratch, "helm"), HELM_FOR_KUSTOMIZE)
        helm.chmod(0o700)
        command = [kubectl, "kustomize", f"--helm-command={helm}", *flags, folder]
        path = os.pathsep.join([str(kubectl.parent), *os.get_exec_path()])
        try:
            return await commands.output(
                command, environ=os.environ | {"PATH": path}, error=BadInput
            )
        except BadInput as error:
            for symptom, flag in KUSTOMIZE_CURES.items():
                if symptom in error.message:
                    error.cure = f"To allow that, add {flag} to the component's `kustomizeFlags`."
            raise


def expand(sources: Sequence[Any], folder: Path, exclude: Sequence[str] = ()) -> list[Any]:
    """Objects and URLs as they are, and a Path for each file and each kustomization's folder."""
    expanded: list[Any] = []
    seen: set[Path] = set()
    for source in sources:
        if isinstance(source, dict) or source.startswith(("http://", "https://")):
            expanded.append(source)
            continue
        found = [path for match in _matches(source, folder) for path in _manifests_in(match)]
        if not found:
            raise BadInput(f"{source} holds no .yaml, .yml or .json file.", "Correct the path.")
        kept = [path for path in dict.fromkeys(found) if not _is_excluded(path, folder, exclude)]
        expanded += [path for path in kept if path not in seen]
        seen.update(kept)
    if sources and not expanded:
        raise BadInput(f"exclude leaves nothing of {', '.join(sources)}.", "Narrow its patterns.")
    return expanded


def _matches(source: str, folder: Path) -> list[Path]:
    if (path := folder / Path(source).expanduser()).exists():
        return [path.resolve()]
    matches = sorted(glob.glob(source, root_dir=folder, recursive=True))  # noqa: PTH207
    if not matches:
        raise BadInput(
            f"{source} matches nothing in {folder}.",
            "Correct it. Paths are relative to the file that names them.",
        )
    paths = [(folder / match).resolve() for match in matches]
    return [path for path in paths if path.is_dir() or path.suffix.lower() in SUFFIXES]


def _manifests_in(path: Path) -> Iterator[Path]:
    if path.name in KUSTOMIZATIONS:
        yield path.parent
    elif not path.is_dir() or any((path / name).is_file() for name in KUSTOMIZATIONS):
        yield path
    else:
        for child in sorted(path.iterdir()):
            is_folder = child.is_dir() and not child.is_symlink()  # a link could lead in a circle
            is_skipped = child.name.startswith(".") or child.name == "devenv.yaml"
            if not is_skipped and (is_folder or child.suffix.lower() in SUFFIXES):
                yield from _manifests_in(child)


def _is_excluded(path: Path, folder: Path, patterns: Sequence[str]) -> bool:
    """A pattern matches the end of a path, or of a folder around it that is below `folder`."""
    candidates = [str(each) for each in (path, *path.parents) if not folder.is_relative_to(each)]
    return any(
        path.match(pattern) or fnmatch.filter(candidates, f"{glob.escape(str(folder))}/{pattern}")
        for pattern in {str(Path(pattern)) for pattern in patterns} - {"."}
    )


def _download(url: str) -> Text:
    import urllib.request
    from http.client import HTTPException

    # Errors name the address without its login or query, either of which may be a secret.
    scheme, login, address = re.split(r"://(?:([^/?#]*)@)?", url, maxsplit=1)
    origin = f"{scheme}://{address.partition('?')[0]}"
    try:
        request = urllib.request.Request(f"{scheme}://{address}")
        if login:
            encoded = base64.b64encode(unquote(login).encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {encoded}")
        is_local = is_loopback(origin)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
        with opener.open(request, timeout=URL_SECONDS) as response:
            return Text(origin, within_limit(response.read(MAX_BYTES + 1), origin))
    except (OSError, HTTPException, ValueError) as error:
        raise Failure(f"cannot fetch {origin}: {error}") from error
