"""The table of tools: their versions, and where each platform gets them."""

import re
from typing import NamedTuple

DEFAULT_KUBERNETES = "1.34"
DEFAULT_HELM = "4"

SUPPLY = "To supply a binary yourself, put it in a folder that DEVENV_TOOLS names."

SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")

# What a partial version stands for: the first here that it begins.
_KUBERNETES = ("1.34.3", "1.33.4", "1.32.3", "1.31.4", "1.35.7", "1.36.3", "1.37.0")
VERSIONS = {
    "bwrap": ("0.11.1",),
    "etcd": ("3.6.14", "3.5.33", "3.4.16"),
    "helm": ("4.2.0", "3.19.0"),
    "kind": ("0.31.0", "0.33.0"),
    **dict.fromkeys((*SERVERS, "kubectl"), _KUBERNETES),
}

# Platforms as conda names them, each with Go's names for its system and processor.
PLATFORMS = {
    "linux-64": ("linux", "amd64"),
    "linux-aarch64": ("linux", "arm64"),
    "osx-64": ("darwin", "amd64"),
    "osx-arm64": ("darwin", "arm64"),
}
LINUX, MACOS = ("linux-64", "linux-aarch64"), ("osx-64", "osx-arm64")
EVERYWHERE = (*LINUX, *MACOS)


class Package(NamedTuple):
    """Of conda-forge. It is checked against `HASHES`, or else against the channel's index."""

    name: str
    intel_build_in: str = ""  # the folder of the channel that holds it under another name


class Release(NamedTuple):
    """The maker's own. It is checked against the SHA-256 that the maker publishes beside it."""

    file: str
    checksums: str
    member: str = ""  # the binary's path, if the file is an archive
    newest_patch: str = ""  # a file that names it, for a minor version that is not in `VERSIONS`


class Source(NamedTuple):
    binaries: tuple[str, ...]
    platforms: tuple[str, ...]
    first: str  # the range of minor versions; "" leaves an end open
    last: str
    origin: Package | Release


_K8S = "dl.k8s.io/release/v{version}/bin/{os}/{arch}/{binary}"
_KUBERNETES_RELEASE = Release(
    _K8S, f"{_K8S}.sha256", newest_patch="dl.k8s.io/release/stable-{version}.txt"
)
_ETCD = "github.com/etcd-io/etcd/releases/download/v{version}"
_ETCD_NAME = "etcd-v{version}-{os}-{arch}"
_ETCD_TAR = Release(f"{_ETCD}/{_ETCD_NAME}.tar.gz", f"{_ETCD}/SHA256SUMS", f"{_ETCD_NAME}/etcd")
_ETCD_ZIP = _ETCD_TAR._replace(file=f"{_ETCD}/{_ETCD_NAME}.zip")
_HELM = "get.helm.sh/helm-v{version}-{os}-{arch}.tar.gz"
_KIND = "github.com/kubernetes-sigs/kind/releases/download/v{version}/kind-{os}-{arch}"

# The first source that has a version is used. Kubernetes publishes no servers for macOS, and
# conda-forge builds its "osx-arm64" ones on an Intel Mac without asking for another target.
SOURCES = [
    Source(SERVERS, ("linux-64",), "", "1.34", Package("kubernetes-server")),
    Source(SERVERS, MACOS, "", "1.34", Package("kubernetes-server", intel_build_in="osx-arm64")),
    Source(SERVERS, LINUX, "", "1.40", _KUBERNETES_RELEASE),
    Source(("kubectl",), ("linux-64", "osx-arm64"), "", "1.34", Package("kubernetes-client")),
    Source(("kubectl",), EVERYWHERE, "", "1.40", _KUBERNETES_RELEASE),
    Source(("etcd",), ("linux-64", "osx-64"), "", "3.4", Package("etcd")),
    Source(("etcd",), LINUX, "3.5", "", _ETCD_TAR),
    Source(("etcd",), MACOS, "3.5", "", _ETCD_ZIP),
    Source(("helm",), EVERYWHERE, "", "", Package("kubernetes-helm")),
    Source(("helm",), EVERYWHERE, "", "", Release(_HELM, f"{_HELM}.sha256sum", "{os}-{arch}/helm")),
    Source(("kind",), EVERYWHERE, "", "0.31", Package("kubernetes-kind")),
    Source(("kind",), EVERYWHERE, "", "", Release(_KIND, f"{_KIND}.sha256sum")),
    Source(("bwrap",), LINUX, "", "", Package("bubblewrap")),
]

HASHED_PLATFORM = "linux-64"
HASHES = {  # each file's SHA-256 and size
    "bubblewrap-0.11.1-h008f793_0.conda": (
        "63cba44b69dc6c5685d393b9a9354c775519f9dc5cbf3429e1c5a31350479133",
        51188,
    ),
    "etcd-3.4.16-ha8f183a_0.tar.bz2": (
        "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
        23939076,
    ),
    "kubernetes-kind-0.31.0-ha770c72_0.conda": (
        "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914",
        3794130,
    ),
    "kubernetes-helm-3.19.0-h519d9b9_0.conda": (
        "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
        13138650,
    ),
    "kubernetes-helm-4.2.0-h519d9b9_0.conda": (
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
        14583884,
    ),
    "kubernetes-server-1.31.4-h6d84b8b_0.conda": (
        "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
        64643914,
    ),
    "kubernetes-server-1.32.3-h6d84b8b_0.conda": (
        "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d",
        65924878,
    ),
    "kubernetes-server-1.33.4-hc050d84_0.conda": (
        "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
        73267196,
    ),
    "kubernetes-server-1.34.3-h6950dcc_0.conda": (
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
        62080794,
    ),
    "kubernetes-client-1.31.4-h6d84b8b_0.conda": (
        "88cc0f8eec6115f9139d5d30ebad3f3e1c67480bb327ace3e45e1853258b5a56",
        23709935,
    ),
    "kubernetes-client-1.32.3-h6d84b8b_0.conda": (
        "387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c",
        23829497,
    ),
    "kubernetes-client-1.33.4-hc050d84_0.conda": (
        "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
        26160218,
    ),
    "kubernetes-client-1.34.3-h6950dcc_0.conda": (
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
        26335888,
    ),
}


def satisfies(version: str, wanted: str) -> bool:
    """Whether `wanted` is the version or its first parts, as 1.34 is of v1.34.3+extra."""
    parts, wanted_parts = (re.split(r"[.+-]", each.lstrip("vV")) for each in (version, wanted))
    return not wanted or parts[: len(wanted_parts)] == wanted_parts


def numbers(version: str) -> tuple[int, ...]:
    """(1, 34, 3) of v1.34.3+k3s1."""
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def pinned(binary: str, version: str) -> str:
    """The version to fetch when this one is asked for. For kubectl, ask for the cluster's."""
    if binary == "kubectl" and version:
        # One of conda-forge's will do if it is within the skew, and saves asking another host.
        packaged = [each for each in _KUBERNETES if hashed_file("kubernetes-client", each)]
        nearest = min(packaged, key=lambda each: _minors_apart(each, version))
        version = nearest if serves("kubectl", nearest, version) else minor(version)
    return next((each for each in VERSIONS.get(binary, ()) if satisfies(each, version)), version)


def serves(binary: str, version: str, wanted: str) -> bool:
    """Whether a binary of that version will do. kubectl may be one minor version off."""
    if binary == "kubectl" and wanted:
        return _minors_apart(version, wanted) <= 1
    return satisfies(version, wanted)


def origins(binary: str, version: str, platform: str) -> list[Package | Release]:
    """Where to look for a pinned version, in order."""
    asked = numbers(version)[:2]
    return [
        source.origin
        for source in SOURCES
        if binary in source.binaries
        and platform in source.platforms
        and numbers(source.first or "0") <= asked <= numbers(source.last or version)
    ]


def hashed_file(package: str, version: str) -> str | None:
    return next((file for file in HASHES if file.startswith(f"{package}-{version}-")), None)


def minor(version: str) -> str:
    return ".".join(map(str, numbers(version)[:2]))


def _minors_apart(one: str, other: str) -> int:
    return abs(numbers(one)[1] - numbers(other)[1])
