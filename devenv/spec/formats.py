"""Telling devenv's own files from the manifests and charts that lie beside them."""

import re
from pathlib import Path
from typing import Any, Literal

from devenv.errors import BadInput
from devenv.host.digests import paths_below
from devenv.spec import documents

Format = Literal["environment", "scenario", "manifests"]
OWN: tuple[Format, ...] = ("environment", "scenario")
BY_KIND: dict[str, Format] = {own: own for own in OWN}
BY_STEM: dict[str, Format] = {"devenv": "environment", "scenario": "scenario"}
HINT = re.compile(r"devenv/|kind\W+(environment|scenario)\b", re.IGNORECASE)
TOP_LEVEL_ENTRY = re.compile(r"""^(\w+):[ \t]*["']?([\w/.]*)""", re.MULTILINE)


def files_below(folder: Path, *formats: Format) -> list[Path]:
    files = (f for f in paths_below(folder) if f.suffix in (".yaml", ".yml") and f.is_file())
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
    top = _top_level(content) or dict(TOP_LEVEL_ENTRY.findall(text))
    by_kind = BY_KIND.get(str(top.get("kind")).lower())
    if str(top.get("apiVersion")).startswith("devenv/"):
        return by_kind or ("scenario" if "steps" in top else "environment")
    # Other projects have custom resources of these kinds.
    return "manifests" if "metadata" in top else by_kind or by_name or "manifests"


def _top_level(content: bytes) -> dict[str, Any]:
    try:
        values = [document.value for document in documents.parse(content, "")]
    except BadInput:
        return {}
    return next((value for value in values if isinstance(value, dict)), {})
