"""A webhook server that finds its certificate as controller-runtime does: `server.py PORT`."""

import base64
import json
import ssl
import sys
import tempfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def validate(request):
    is_fine = (request["object"] or request["oldObject"])["spec"]["size"] <= 10
    return {"allowed": is_fine, "status": {"message": "too big"}}


def mutate(request):
    patch = json.dumps([{"op": "add", "path": "/spec/colour", "value": "red"}])
    return {
        "allowed": True,
        "patchType": "JSONPatch",
        "patch": base64.b64encode(patch.encode()).decode(),
    }


def convert(request):
    version = request["desiredAPIVersion"]
    converted = [
        obj | {"apiVersion": version, "spec": obj.get("spec", {}) | {"convertedTo": version}}
        for obj in request["objects"]
    ]
    return {"result": {"status": "Success"}, "convertedObjects": converted}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = {"/validate": validate, "/mutate": mutate, "/convert": convert}
        request = review.pop("request")
        review["response"] = answer[self.path.split("?")[0]](request) | {"uid": request["uid"]}
        self.reply(review)

    def do_GET(self):
        """A probe, or the discovery of an aggregated API with nothing in it."""
        if self.path.count("/") != 3 and self.path != "/readyz":
            return self.send_error(404)
        version = self.path.removeprefix("/apis/").partition("?")[0]
        return self.reply({"kind": "APIResourceList", "groupVersion": version, "resources": []})

    def reply(self, answer):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(body)


def serve(port, certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "tls.crt", certificates / "tls.key")
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
    server.serve_forever()


if __name__ == "__main__":
    serve(int(sys.argv[1]), Path(tempfile.gettempdir(), "k8s-webhook-server", "serving-certs"))
