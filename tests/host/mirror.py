"""A loopback mirror with the layout and the checksum files of the makers' own sites."""

import hashlib
import io
import tarfile
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


def program(told):
    return f"#!/bin/sh\necho '{told}'\n".encode()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def tarred(members, compression="gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


class Mirror(ThreadingHTTPServer):
    """Also a proxy for plain HTTP: it answers by the path, whichever host is named."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        self.asked = []
        self.faults = {}  # by path: "cut" or "stall", halfway through the body
        self.closing = threading.Event()

    def kubernetes(self, binary, version, system, processor):
        path = f"/dl.k8s.io/release/v{version}/bin/{system}/{processor}/{binary}"
        self.files[path] = content = program(f"Kubernetes v{version}")
        self.files[f"{path}.sha256"] = sha256(content).encode()
        return path

    def etcd(self, version, system, processor):
        folder = f"/github.com/etcd-io/etcd/releases/download/v{version}"
        name = f"etcd-v{version}-{system}-{processor}"
        pack, ending = (zipped, "zip") if system == "darwin" else (tarred, "tar.gz")
        content = pack({f"{name}/etcd": program(f"etcd Version: {version}"), f"{name}/README": b""})
        self.files[f"{folder}/{name}.{ending}"] = content
        lines = f"{'0' * 64}  etcd-v{version}-other.zip\n{sha256(content)}  {name}.{ending}\n"
        self.files[f"{folder}/SHA256SUMS"] = lines.encode()

    def helm(self, version, system, processor):
        content = tarred({f"{system}-{processor}/helm": program(f"v{version}")})
        self._with_sum("/get.helm.sh", f"helm-v{version}-{system}-{processor}.tar.gz", content)

    def kind(self, version, system, processor):
        folder = f"/github.com/kubernetes-sigs/kind/releases/download/v{version}"
        self._with_sum(folder, f"kind-{system}-{processor}", program(f"kind v{version}"))

    def _with_sum(self, folder, name, content):
        self.files[f"{folder}/{name}"] = content
        self.files[f"{folder}/{name}.sha256sum"] = f"{sha256(content)}  {name}\n".encode()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        path = urlsplit(self.path).path
        if (content := self.server.files.get(path)) is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        fault = self.server.faults.get(path)
        if self.command == "GET":
            self.wfile.write(content[: len(content) // 2] if fault else content)
        if fault == "stall":
            self.server.closing.wait()

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Mirror() as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,)).start()
        try:
            yield mirror
        finally:
            mirror.closing.set()
            mirror.shutdown()
