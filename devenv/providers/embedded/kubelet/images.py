"""Image references, by the grammar of the OCI distribution project that a kubelet uses."""

import re

_LABEL = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]*[a-zA-Z0-9])?"
_REGISTRY = rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[a-fA-F0-9:]+\])(?::[0-9]+)?"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
REFERENCE = re.compile(
    rf"(?:{_REGISTRY}/)?(?P<path>{_PART}(?:/{_PART})*)(?P<tag>:\w[\w.-]{{0,127}})?"
    r"(?:@(?P<algorithm>[A-Za-z][A-Za-z0-9]*(?:[-_+.][A-Za-z][A-Za-z0-9]*)*)"
    r":(?P<hash>[0-9a-fA-F]{32,}))?",
    re.ASCII,
)
HASH_LENGTHS = {"sha256": 64, "sha384": 96, "sha512": 128}
MAX_PATH = 255
DEFAULT_REGISTRY = "docker.io"


def normalized(reference: str) -> str:
    """In full, as a container's status shows it. Raises ValueError in a kubelet's words."""
    if reference.startswith("ko://"):  # it stands for an image that ko builds on the way to a node
        return reference
    if re.fullmatch("[a-f0-9]{64}", reference):
        raise ValueError(
            f"invalid repository name ({reference}), cannot specify 64-byte hexadecimal strings"
        )
    registry, slash, rest = reference.partition("/")
    if not (slash and (registry == "localhost" or re.search("[.:A-Z]", registry))):
        registry, rest = DEFAULT_REGISTRY, reference
    if registry == DEFAULT_REGISTRY and "/" not in rest:
        rest = f"library/{rest}"
    if (path := rest.partition(":")[0]) != path.lower():
        raise ValueError(f"invalid reference format: repository name ({path}) must be lowercase")
    if not (match := REFERENCE.fullmatch(f"{registry}/{rest}")):
        raise ValueError("invalid reference format")
    if len(match["path"]) > MAX_PATH:
        raise ValueError(f"repository name must not be more than {MAX_PATH} characters")
    if digits := match["hash"]:
        if match["algorithm"] not in HASH_LENGTHS:
            raise ValueError("unsupported digest algorithm")
        if len(digits) != HASH_LENGTHS[match["algorithm"]]:
            raise ValueError("invalid checksum digest length")
        if digits != digits.lower():
            raise ValueError("invalid checksum digest format")
    return match[0] if match["tag"] or digits else f"{match[0]}:latest"
