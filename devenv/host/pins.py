"""The conda-forge packages that devenv runs, by version and hash."""

import re
from typing import NamedTuple

DEFAULT_KUBERNETES = "1.34"
DEFAULT_HELM = "4"

PACKAGE_OF = {
    "bwrap": "bubblewrap",
    "etcd": "etcd",
    "helm": "kubernetes-helm",
    "kind": "kubernetes-kind",
    "kube-apiserver": "kubernetes-server",
    "kube-controller-manager": "kubernetes-server",
    "kube-scheduler": "kubernetes-server",
    "kubectl": "kubernetes-client",
}

# Packages and platforms for which conda-forge has no build in any version.
UNBUILT = {
    ("bubblewrap", "osx-64"),
    ("bubblewrap", "osx-arm64"),
    ("etcd", "linux-aarch64"),
    ("etcd", "osx-arm64"),
    ("kubernetes-server", "linux-aarch64"),
}


def satisfies(version: str, wanted: str) -> bool:
    """Whether `wanted` is the version or its first parts, as 1.34 is of v1.34.3+extra."""
    parts, wanted_parts = (re.split(r"[.+-]", each.lstrip("vV")) for each in (version, wanted))
    return not wanted or parts[: len(wanted_parts)] == wanted_parts


class Build(NamedTuple):
    file: str
    size: int
    sha256: str

    @property
    def package(self) -> str:
        return self.file.rsplit("-", 2)[0]

    @property
    def version(self) -> str:
        return self.file.rsplit("-", 2)[1]


# Other platforms get these versions too, checked against the hashes in the channel's index.
PINNED_PLATFORM = "linux-64"
PINS = [
    Build(
        "bubblewrap-0.11.1-h008f793_0.conda",
        51188,
        "63cba44b69dc6c5685d393b9a9354c775519f9dc5cbf3429e1c5a31350479133",
    ),
    Build(
        "etcd-3.4.16-ha8f183a_0.tar.bz2",
        23939076,
        "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    ),
    Build(
        "kubernetes-kind-0.31.0-ha770c72_0.conda",
        3794130,
        "141b8dc353e84caa5e2d5bcf7ab82f72b984c0f2cd71cb7ba153376843b9a914",
    ),
    Build(
        "kubernetes-helm-3.19.0-h519d9b9_0.conda",
        13138650,
        "fe3c66055645592d83f85603ad03392cb1df5fa205786f6b3dd5e8548009a899",
    ),
    Build(
        "kubernetes-helm-4.2.0-h519d9b9_0.conda",
        14583884,
        "3ffe57d53a8e727ac8c896efad0c2cd334bda2aa9d79332a0b63beccbbff693b",
    ),
    Build(
        "kubernetes-server-1.31.4-h6d84b8b_0.conda",
        64643914,
        "ff4ff75dcfa1b8642d89129c31eca5b10898364553d1e4a8815766a5e8a636f8",
    ),
    Build(
        "kubernetes-server-1.32.3-h6d84b8b_0.conda",
        65924878,
        "2eef4c59ad4505b7b42c3e5aff72bb62fffa1d1c58f8ed8c90a339ff5f58cf6d",
    ),
    Build(
        "kubernetes-server-1.33.4-hc050d84_0.conda",
        73267196,
        "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
    ),
    Build(
        "kubernetes-server-1.34.3-h6950dcc_0.conda",
        62080794,
        "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    ),
    Build(
        "kubernetes-client-1.31.4-h6d84b8b_0.conda",
        23709935,
        "88cc0f8eec6115f9139d5d30ebad3f3e1c67480bb327ace3e45e1853258b5a56",
    ),
    Build(
        "kubernetes-client-1.32.3-h6d84b8b_0.conda",
        23829497,
        "387729132844fb0c71fce73adeb1502a05d52b1ec94299d3794b7d842e96cc0c",
    ),
    Build(
        "kubernetes-client-1.33.4-hc050d84_0.conda",
        26160218,
        "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
    ),
    Build(
        "kubernetes-client-1.34.3-h6950dcc_0.conda",
        26335888,
        "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    ),
]
