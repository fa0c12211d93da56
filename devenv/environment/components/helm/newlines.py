"""Putting back what Helm 4.2 drops on the way to a post-renderer (helm/helm#32326).

A `|` block at the end of a document arrives as `|-`, so a key or a config file loses its final
newline. Only a rendering with no post-renderer shows which of the two the chart has.
"""

import re
from typing import Any

# Helm's own annotation may follow the block.
ENDS_STRIPPED = re.compile(
    rb"^( *)\S.*[|>]\d?-(?: +#.*)?\n(?:\1 .*\n|\n)++(?: *postrenderer\.helm\.sh/.*\n)?\Z",
    re.MULTILINE,
)


def may_be_lost(document: bytes) -> bool:
    return bool(ENDS_STRIPPED.search(document))


def restored(value: Any, plain: Any) -> Any:
    """Only the ends of texts are taken from `plain`, whose random values differ."""
    if isinstance(value, dict) and isinstance(plain, dict):
        return {key: restored(item, plain.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(plain, list) and len(value) == len(plain):
        return list(map(restored, value, plain))
    if isinstance(value, str) and isinstance(plain, str) and not value.endswith("\n"):
        return value + plain[len(plain.rstrip("\n")) :]
    return value
