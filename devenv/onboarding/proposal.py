"""From what a repository holds to the environment and the scenario that suit it."""

import importlib.util
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from devenv.environment.ready import rollout
from devenv.environment.stand_in import webhooks
from devenv.environment.stand_in.pod import main_container
from devenv.kube.objects import Obj, dig, image_name, name_of, namespace_of
from devenv.kube.resources import CRDS, DEPLOYMENTS, NAMESPACES
from devenv.onboarding.survey import Survey, slug

DEFAULT_WEBHOOK_PORT = 9443  # controller-runtime's
HEALTH = "127.0.0.1:${port.health}"
BUILT_IN_NAMESPACES = {"", "default", "kube-node-lease", "kube-public", "kube-system"}
OPERATOR_WORDS = ("manager", "operator", "controller")


@dataclass
class Proposal:
    provider: str = ""
    reason: str = ""
    components: list[tuple[str, Obj]] = field(default_factory=list)  # each with its comment
    expectations: list[Obj] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def propose(found: Survey, has_docker: bool) -> Proposal:
    proposal = Proposal()
    deployments = found.objects(DEPLOYMENTS.kind)
    operator = max(deployments, key=lambda d: _likeness(name_of(d)), default=None)
    has_webhooks = any(map(webhooks.hooks_of, found.objects()))
    process = _process(found, operator, has_webhooks, proposal.warnings)
    # A pod would need certificates from somewhere, so the process serves webhooks on kind too.
    image = None if process and has_webhooks else _image(found, operator)
    proposal.provider, proposal.reason = _provider(found, bool(process), has_docker)

    if image:
        comment = "Built and loaded into the nodes. It replaces the image of that name."
        proposal.components.append((comment, {"name": "image", "providers": ["kind"], **image}))
    proposal.components += _installations(found)
    if process:
        comment = "Runs from source" + (", as the Deployment's pod would." if operator else ".")
        only = {"providers": ["embedded"]} if image else {}
        slow = {"timeout": "5m"} if found.go_main else {}  # the first build downloads modules
        component: Obj = {"name": "operator", **only, **slow, "process": process}
        proposal.components.append((comment, component))
    names: set[str] = set()
    for _, component in proposal.components:
        while component["name"] in names:
            component["name"] += "-2"
        names.add(component["name"])
    proposal.expectations = _expectations(found, replaced=operator if process else None)
    return proposal


def _likeness(name: str) -> int:
    return sum(word in name for word in OPERATOR_WORDS)


def _provider(found: Survey, runs_from_source: bool, has_docker: bool) -> tuple[str, str]:
    has_workloads = any((o["apiVersion"], o["kind"]) in rollout.KINDS for o in found.objects())
    if found.kind_config and has_docker:
        return "kind", "the repository has a kind file, and Docker answers"
    if runs_from_source:
        return "embedded", "the operator runs from source, so no container has to"
    if not has_workloads:
        return "embedded", "nothing here needs a container"
    if has_docker:
        return "kind", "the workloads need containers, and Docker answers"
    return "embedded", "Docker does not answer, so the pods can only be simulated"


def _installations(found: Survey) -> list[tuple[str, Obj]]:
    components = []
    for package in found.packages:
        paths: list[Any] = [_relative(found, path) for path in package.paths]
        if namespace := package.release_namespace:
            helm = {"chart": paths[0], "namespace": namespace}
            name = slug(package.paths[0].name)
            components.append(("Set the chart's `values` here.", {"name": name, "helm": helm}))
            continue
        made = {name_of(obj) for obj in found.objects(NAMESPACES.kind)} | BUILT_IN_NAMESPACES
        for missing in sorted(set(map(namespace_of, package.objects)) - made):
            paths.append({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": missing}})
        comment = "Applied in an order that works. Ready when its CRDs are served."
        components.append((comment, {"name": "manifests", "manifests": paths}))
    return components


def _image(found: Survey, operator: Obj | None) -> Obj | None:
    if not found.dockerfile:
        return None
    reference = main_container(dig(operator, "spec", "template", default={})).get("image")
    name = image_name(str(reference or slug(found.folder.name)))
    return {"image": {"name": name, "dockerfile": _relative(found, found.dockerfile)}}


def _process(
    found: Survey, operator: Obj | None, has_webhooks: bool, warnings: list[str]
) -> Obj | None:
    if source := found.go_main:
        process = _go(found, source)
    elif source := found.kopf_script:
        process = _kopf(found, source)
    else:
        return None
    if "ready" not in process:
        warnings.append(
            "no health flag was found, so the operator counts as ready before it has even"
            " compiled; give it a `ready` probe"
        )
    program = process["command"][0]
    if program == "kopf" and importlib.util.find_spec(program) and not shutil.which(program):
        process["command"][:1] = ["${python}", "-m", "kopf"]
    elif not shutil.which(program):
        warnings.append(f"{program} is not on PATH; install it before `devenv up`")
    if operator:
        process["standsInFor"] = f"{namespace_of(operator) or 'default'}/{name_of(operator)}"
        if "DEVENV_WEBHOOK_PORT" in source.read_text(errors="replace"):
            process["webhookPort"] = "${port.webhook}"
        elif has_webhooks:
            process["webhookPort"] = _webhook_port(operator)
            warnings.append(
                f"the operator chooses its own webhook address, taken to be port"
                f" {process['webhookPort']}, and may open it to the local network;"
                " have it listen on 127.0.0.1:$DEVENV_WEBHOOK_PORT instead"
            )
    return process


def _go(found: Survey, main: Path) -> Obj:
    package = _relative(found, main.parent)
    process: Obj = {"command": ["go", "run", "." if package == "." else f"./{package}"]}
    source = main.read_text(errors="replace")
    if '"metrics-bind-address"' in source:
        process["command"].append("--metrics-bind-address=0")
    if '"health-probe-bind-address"' in source:
        process["command"].append(f"--health-probe-bind-address={HEALTH}")
        process["ready"] = {"http": f"http://{HEALTH}/readyz"}
    code = {file.relative_to(found.folder).parts[0] for file in found.folder.rglob("*.go")}
    ignored = {"bin", "hack", "test", "tests", "vendor"}
    return process | {"watch": [*sorted(c for c in code - ignored if c[0] != "."), "go.mod"]}


def _kopf(found: Survey, script: Path) -> Obj:
    path, health = _relative(found, script), f"http://{HEALTH}/healthz"
    siblings = sorted(file.name for file in found.folder.glob("*.py"))
    return {
        "command": ["kopf", "run", "--standalone", "-A", f"--liveness={health}", path],
        "ready": {"http": health},
        "watch": siblings if script.parent == found.folder else [_relative(found, script.parent)],
    }


def _webhook_port(operator: Obj) -> int:
    ports = main_container(operator["spec"]["template"]).get("ports", [])
    named = (port["containerPort"] for port in ports if "webhook" in port.get("name", ""))
    return next(named, DEFAULT_WEBHOOK_PORT)


def _expectations(found: Survey, replaced: Obj | None) -> list[Obj]:
    def having(obj: Obj, condition: str) -> Obj:
        metadata = {"name": name_of(obj)}
        if obj["kind"] != CRDS.kind and namespace_of(obj):
            metadata["namespace"] = namespace_of(obj)
        return {
            "apiVersion": obj["apiVersion"],
            "kind": obj["kind"],
            **({"metadata": metadata} if name_of(obj) else {}),
            "status": {"conditions": [{"type": condition, "status": "True"}]},
        }

    # With no replica, a Deployment is Available whatever happens.
    deployments = [each for each in found.objects(DEPLOYMENTS.kind) if each is not replaced]
    return [
        *(having(crd, "Established") for crd in found.objects(CRDS.kind)[:3]),
        *(having(each, "Available") for each in deployments[:3]),
    ] or [having({"apiVersion": "v1", "kind": "Node"}, "Ready")]


def _relative(found: Survey, path: Path) -> str:
    return str(path.relative_to(found.folder))
