"""What a server accepted, and did not store."""

from collections.abc import Iterator
from typing import Any

from devenv.kube.difference import field_path
from devenv.kube.objects import Obj, dig, quantity
from devenv.scenario.matching import decoded


def dropped(written: Obj, before: Obj | None, after: Obj) -> list[str]:
    """The fields that a write left absent, or as they were. A webhook may change others."""
    return list(_dropped(written, before and decoded(before), decoded(after), ""))


def is_empty(value: Any) -> bool:
    """Whether Kubernetes may leave it out."""
    return all(map(is_empty, value.values())) if isinstance(value, dict) else not value


def _dropped(written: Any, before: Any, after: Any, path: str) -> Iterator[str]:
    if isinstance(written, dict):
        for key, inner in written.items() if "$patch" not in written else ():
            if not key.startswith("$") and (path, key) != ("metadata", "resourceVersion"):
                yield from _dropped(inner, dig(before, key), dig(after, key), field_path(path, key))
    elif after in (None, before) and not _is_kept(written, after):
        yield path


def _is_kept(written: Any, stored: Any) -> bool:
    if written in (None, "") or (stored is None and is_empty(written)):  # a default may follow
        return True
    if isinstance(written, dict):
        return not any(_dropped(written, stored, stored, ""))
    if isinstance(written, list):
        items = stored if isinstance(stored, list) and stored else [None]
        return all(any(_is_kept(each, item) for item in items) for each in written)
    return bool(written == stored) or quantity(written) == quantity(stored) is not None
