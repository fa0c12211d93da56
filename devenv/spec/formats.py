"""Telling devenv's own files from the manifests and charts that lie beside them."""

import re
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, Literal

from devenv.errors import BadInput
from devenv.host.digests import paths_below
from devenv.spec import documents

Format = Literal["environment", "scenario", "manifests"]
OWN: tuple[Format, ...] = ("environment", "scenario")
BY_KIND: dict[str, Format] = {own: own for own in OWN}
BY_STEM: dict[str, Format] = {"devenv": "environment", "scenario": "scenario"}
HINT = re.compile(
    r"""devenv/|kind\W+(environment|scenario)\b|^(steps|reproduced):|"steps":""",
    re.IGNORECASE | re.MULTILINE,
)
TOP_LEVEL_ENTRY = re.compile(r"""^(\w+):[ \t]*["']?([\w/.]*)""", re.MULTILINE)


def files_below(folder: Path, *formats: Format) -> list[Path]:
    files = (
        f for f in paths_below(folder) if f.suffix.lower() in (".yaml", ".yml") and f.is_file()
    )
    return [file for file in files if format_of(file) in formats]


def format_of(file: Path) -> Format:
    """A broken or misspelt file is still taken for what it is meant to be, and so gets reported."""
    by_name = BY_STEM.get(file.stem)
    try:
        text = documents.decode(content := documents.read_file(file), "")
    except BadInput:
        return by_name or "manifests"
    if not (by_name or HINT.search(text)):  # which spares parsing large manifests
        return "manifests"
    meant = [_meant(top, by_name) for top in _top_levels(content, text)] or [by_name]
    return next(filter(None, meant), "manifests")


def _meant(top: dict[str, Any], by_name: Format | None) -> Format | None:
    has_steps = bool(top.keys() & {"steps", "reproduced", "fixed"})
    by_kind = BY_KIND.get(str(top.get("kind")).lower())
    version = str(top.get("apiVersion"))
    is_near = SequenceMatcher(None, version.lower(), "devenv/v1").ratio() > 0.8
    if version.startswith("devenv/") or (is_near and "metadata" not in top):
        return "scenario" if has_steps else by_kind or "environment"
    if "metadata" in top:  # other projects have custom resources of these kinds
        return None
    has_checks = has_steps and ("reproduced" in top or "'expect':" in str(top.get("steps")))
    return by_kind or by_name or ("scenario" if has_checks and "apiVersion" not in top else None)


def _top_levels(content: bytes, text: str) -> list[dict[str, Any]]:
    """Of each document, or as much as can be made out of them."""
    try:
        values = [document.value for document in documents.parse(content, "")]
    except BadInput:
        values = [dict(TOP_LEVEL_ENTRY.findall(part)) for part in re.split(r"(?m)^---", text)]
    return [value for value in values if isinstance(value, dict) and value]
