"""Recipes for the stand-ins for kind's node image and for python:3.13-slim."""

import shutil
import tempfile
from pathlib import Path

from . import packages

KUBERNETES = "1.34.3"
PATH = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

NODE_DEBIAN = (
    "busybox-static",
    "catatonit",
    "conntrack",
    "containerd",
    "containernetworking-plugins",
    "etcd-server",
    "iproute2",
    "iptables",
    "mount",
    "nftables",
    "procps",
)
NODE_CONDA = (f"kubernetes-server={KUBERNETES}", f"kubernetes-client={KUBERNETES}", "coredns")
NODE_BINARIES = (
    "coredns",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-proxy",
    "kube-scheduler",
    "kubeadm",
    "kubectl",
    "kubelet",
)
PYTHON_REQUIREMENTS = (
    "anyio",
    "click",
    "cryptography",
    "kopf",
    "kubernetes==37.*",
    "prometheus-client",
    "pyyaml",
    "tenacity",
)


def build_node(tag: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        conda, files = Path(scratch, "conda"), Path(scratch, "files")
        packages.install_conda(NODE_CONDA, conda)
        shutil.copytree(Path(__file__).with_name("node"), files)
        (files / "usr/bin").mkdir()
        for name in NODE_BINARIES:
            shutil.copy(conda / "bin" / name, files / "usr/bin")
        (files / "kind/version").write_text(f"v{KUBERNETES}")
        packages.debian_image(
            tag,
            NODE_DEBIAN,
            files=files,
            setup="/kind/images/build",
            changes=[PATH, 'ENTRYPOINT ["/usr/local/bin/entrypoint"]'],
        )


def build_python(tag: str) -> None:
    with tempfile.TemporaryDirectory() as files:
        packages.download_wheels(PYTHON_REQUIREMENTS, Path(files, "wheels"))
        packages.debian_image(
            tag,
            ["python3-venv"],
            files=Path(files),
            # A venv at /usr/local puts python and pip where the official image has them.
            setup="sh -ec 'python3 -m venv /usr/local; "
            "pip install --quiet --no-index --no-cache-dir /wheels/*; rm -r /wheels'",
            changes=[PATH, "ENV LANG=C.UTF-8", 'CMD ["python3"]'],
        )
