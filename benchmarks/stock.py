"""The baseline: the same binaries, started by a plain script with their stock settings."""

import os
import ssl
import subprocess
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from devenv.host.ports import free_port
from devenv.providers.embedded import credentials
from tests.project import fetch_tools


class StockPlane:
    """Its keys are made beforehand, so that the baseline is not charged for them."""

    def __init__(self, folder, processes):
        self.tools = fetch_tools()
        self._folder = folder
        self._processes = processes
        self._port = free_port()
        credentials.ensure(folder / "pki")
        self._kubeconfig = folder / "kubeconfig"
        self._kubeconfig.write_text(credentials.kubeconfig(folder / "pki", "stock", self._port))
        self.environ = os.environ | {
            "KUBECONFIG": str(self._kubeconfig),
            "KUBECACHEDIR": str(folder / "cache"),
        }

    def start_api(self):
        """As envtest: etcd until it is healthy, then the API server until /readyz."""
        etcd = f"http://127.0.0.1:{free_port()}"
        self._launch(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            "--listen-peer-urls=http://127.0.0.1:0",
        )
        _wait_for(f"{etcd}/health")
        self._launch(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--secure-port={self._port}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"),
            "--endpoint-reconciler-type=none",
            *("--tls-cert-file=pki/server.crt", "--tls-private-key-file=pki/server.key"),
            "--client-ca-file=pki/ca.crt",
            "--service-account-key-file=pki/service-accounts.key",
            "--service-account-signing-key-file=pki/service-accounts.key",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--authorization-mode=RBAC",
        )
        trust = ssl.create_default_context(cafile=self._folder / "pki/ca.crt")
        _wait_for(f"https://127.0.0.1:{self._port}/readyz", trust)

    def start_controllers(self):
        for name in ("kube-controller-manager", "kube-scheduler"):
            self._launch(name, f"--kubeconfig={self._kubeconfig}", "--secure-port=0")

    def _launch(self, name, *flags):
        silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        process = subprocess.Popen([self.tools[name], *flags], cwd=self._folder, **silent)
        self._processes.enter_context(process)
        self._processes.callback(process.kill)


@contextmanager
def stock_plane():
    with tempfile.TemporaryDirectory() as folder, ExitStack() as processes:
        yield StockPlane(Path(folder), processes)


def _wait_for(url, trust=None):
    """Polling as often as envtest does."""
    handlers = (urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=trust))
    for _ in range(600):
        with suppress(OSError), urllib.request.build_opener(*handlers).open(url):
            return
        time.sleep(0.1)
    raise TimeoutError(url)
