"""An operator that was written for its pod, and knows nothing of devenv."""

import argparse
import base64
import json
import os
import subprocess
import threading
import time
import uuid
from http.server import ThreadingHTTPServer
from pathlib import Path

from server import Handler, serve

from devenv.host.certificates import Authority


def kubectl(*arguments, body=None):
    done = subprocess.run(
        ["kubectl", *arguments, "-ojson"], input=json.dumps(body), text=True, stdout=subprocess.PIPE
    )
    return json.loads(done.stdout or "null")


def make_certificate(folder):
    """As cert-controller does: fill the Secret, publish the authority, await the volume."""
    name = kubectl("get", "secret", "manager")["metadata"]["namespace"]
    authority = Authority("own")
    pair = authority.issue("own", hosts=[f"manager.{name}.svc"])
    files = zip(("tls.crt", "tls.key", "ca.crt"), (*pair, authority.pair.certificate), strict=True)
    data = {file: base64.b64encode(content).decode() for file, content in files}
    kubectl("patch", "secret", "manager", "-p", json.dumps({"data": data}))
    for caller, hook in (
        (f"validatingwebhookconfiguration/{name}", "/webhooks/0"),
        (f"mutatingwebhookconfiguration/{name}", "/webhooks/0"),
        (f"crd/widgets.{name}.example.io", "/spec/conversion/webhook"),
    ):
        patch = [{"op": "add", "path": f"{hook}/clientConfig/caBundle", "value": data["ca.crt"]}]
        kubectl("patch", caller, "--field-manager=own", "--type=json", "-p", json.dumps(patch))
    while not (folder / "tls.key").exists():
        time.sleep(0.05)


def elect():
    """It never steps down, and takes no Lease that has a holder."""
    blank = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "lead"}}
    while True:
        lease = kubectl("get", "lease", "lead", "--ignore-not-found")
        spec = {"spec": {"holderIdentity": str(uuid.uuid4()), "leaseDurationSeconds": 15}}
        is_free = not (lease and lease["spec"].get("holderIdentity"))
        if is_free and kubectl(
            "replace" if lease else "create", "-f-", body=(lease or blank) | spec
        ):
            return print("leading", flush=True)
        time.sleep(0.2)


parser = argparse.ArgumentParser()
parser.add_argument("--health")
parser.add_argument("--webhook-port", type=int)
parser.add_argument("--cert-dir", type=Path)
parser.add_argument("--own-certificate", action="store_true")
parser.add_argument("--leader-elect", action="store_true")
options = parser.parse_args()
print("started", os.environ.get("WORD"), flush=True)
if options.own_certificate:
    make_certificate(options.cert_dir)
if options.leader_elect:
    kubectl("get", "lease", "lead", "--ignore-not-found")
if options.health:
    host, port = options.health.split(":")
    threading.Thread(target=ThreadingHTTPServer((host, int(port)), Handler).serve_forever).start()
if options.leader_elect:
    elect()
if options.webhook_port:
    serve(options.webhook_port, options.cert_dir)
threading.Event().wait()
