"""The `process` that runs a program, as its Deployment's pod would."""

import re
from dataclasses import replace
from pathlib import Path

from devenv.kube.objects import Obj, dig, name_of
from devenv.kube.pods import expand
from devenv.onboarding.pairing import Pair, listed
from devenv.onboarding.programs import Program
from devenv.onboarding.repository import Repository
from devenv.spec.variables import POD_ARGS

HEALTH = "127.0.0.1:${port.NAME}"


def alone(program: Program, name: str) -> Obj:
    """With no Deployment to learn from, as the cluster's administrator."""
    process = _process(program, name, [])
    health = HEALTH.replace("NAME", f"{name}-health")
    if re.search(r'String(Var)?\((&[\w.]+, )?"kubeconfig"', program.text):
        process["command"].append("--kubeconfig=$(KUBECONFIG)")
    if '"metrics-bind-address"' in program.text:
        process["command"].append("--metrics-bind-address=0")
    if '"health-probe-bind-address"' in program.text:
        process["command"].append(f"--health-probe-bind-address={health}")
        process["ready"] = {"http": f"http://{health}/readyz"}
    return process


def unaccompanied(repository: Repository, pair: Pair, namespace: str) -> Obj:
    """In the place of a StatefulSet, for which there is no stand-in."""
    fields = {"metadata.namespace": namespace, "metadata.name": name_of(pair.workload)}
    variables = {
        str(each["name"]): str(value)
        for each in pair.container.get("env") or []
        if (
            value := each.get("value")
            or fields.get(dig(each, "valueFrom", "fieldRef", "fieldPath"))
        )
    }
    arguments = [_local(repository, pair.program, expand(w, variables)) for w in pair.arguments]
    escaped = {name: value.replace("${", "$${") for name, value in variables.items()}
    return _process(replace(pair.program, env=pair.program.env | escaped), "operator", arguments)


def standing_in(repository: Repository, pair: Pair, name: str, target: str) -> Obj:
    given = listed(pair.container, "command")[1:] + listed(pair.container, "args")
    arguments = pair.arguments
    own = arguments[: len(arguments) - len(given)]
    if own + given == arguments:
        words = [*(_local(repository, pair.program, word) for word in own), POD_ARGS]
    else:  # the pod's begin with a shell or an interpreter
        words = [_local(repository, pair.program, word) for word in arguments]
    process = _process(pair.program, name, words) | {"standsInFor": target}
    if "DEVENV_WEBHOOK_PORT" in pair.program.text:
        process["webhookPort"] = f"${{port.{name}-webhook}}"
    return process


def _process(program: Program, name: str, arguments: list[str]) -> Obj:
    process: Obj = {"workingDir": str(program.working_dir)} if program.working_dir.parts else {}
    if program.build:
        process["build"] = [*program.build]
    process["command"] = [*program.command, *arguments]
    if program.is_kopf:
        health = f"http://{HEALTH.replace('NAME', f'{name}-health')}/healthz"
        kept = [word for word in arguments if not word.startswith("--liveness=")]
        process["command"] = [*program.command, *(kept or ["--standalone", "-A"])]
        process["command"].append(f"--liveness={health}")
        process["ready"] = {"http": health}
    more = {"env": program.env, "watch": [*map(str, program.watch)], "ignore": program.ignore}
    return process | {key: value for key, value in more.items() if value}


def _local(repository: Repository, program: Program, word: str) -> str:
    """A word of the image's command line, with a script's path as the repository has it."""
    file = repository.locate(word) if word.endswith(".py") else None
    if file and program.working_dir in file.parents:
        return str(Path(file).relative_to(program.working_dir))
    return word.replace("${", "$${")
