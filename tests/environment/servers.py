"""Small loopback servers: files behind a login, an OCI registry and an admission webhook."""

import base64
import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USER, PASSWORD = "reader", "open-sesame"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def handle(self):
        if self.rfile.peek(1).startswith(b"\x16"):  # a client tries TLS first
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
        else:
            super().handle()


@contextmanager
def _running(server):
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    try:
        yield f"127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def serving(files, *, login=False):
    """`files` maps a path to its bytes, or to its bytes and media type. It may change."""
    expected = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    class Files(_Handler):
        def do_GET(self):
            if login and self.headers["Authorization"] != expected:
                self.answer(401, WWW_Authenticate='Basic realm="test"')
            elif (found := files.get(self.path.partition("?")[0])) is None:
                self.answer(404)
            else:
                body, media_type = found if isinstance(found, tuple) else (found, "text/plain")
                self.answer(200, body, Content_Type=media_type, Docker_Content_Digest=_digest(body))

        do_HEAD = do_GET

    return _running(ThreadingHTTPServer(("127.0.0.1", 0), Files))


def registry_files(name, version, archive):
    """One chart, laid out as the OCI distribution specification has a registry serve it."""
    config = json.dumps({"apiVersion": "v2", "name": name, "version": version}).encode()
    media_type = "application/vnd.oci.image.manifest.v1+json"

    def descriptor(blob, kind):
        return {"mediaType": f"application/vnd.cncf.helm.{kind}", "digest": _digest(blob)} | {
            "size": len(blob)
        }

    manifest = json.dumps(
        {
            "schemaVersion": 2,
            "mediaType": media_type,
            "config": descriptor(config, "config.v1+json"),
            "layers": [descriptor(archive, "chart.content.v1.tar+gzip")],
        }
    ).encode()
    root = f"/v2/charts/{name}"
    return {
        "/v2/": b"{}",
        f"{root}/tags/list": (json.dumps({"tags": [version]}).encode(), "application/json"),
        **{
            f"{root}/manifests/{tag}": (manifest, media_type)
            for tag in (version, _digest(manifest))
        },
        **{f"{root}/blobs/{_digest(blob)}": blob for blob in (config, archive)},
    }


def webhook(port, tls, verdict):
    """`verdict` takes the object under review, and returns why it is denied, or nothing."""

    class Reviews(_Handler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            denial = verdict(request["object"])
            response = {"uid": request["uid"], "allowed": not denial, "status": {"message": denial}}
            body = json.dumps(review | {"response": response}).encode()
            self.answer(200, body, Content_Type="application/json")

    server = ThreadingHTTPServer(("127.0.0.1", port), Reviews)
    server.socket = tls.wrap_socket(server.socket, server_side=True)
    return _running(server)


def _digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"
