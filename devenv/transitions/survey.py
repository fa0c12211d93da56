"""Trying every field of a sample, on a cluster of its own."""

import json
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from devenv.api import aio
from devenv.environment.install import STEPS
from devenv.errors import BadInput, Failure
from devenv.events import Emit, Event, Finished, Working
from devenv.kube.built_in import namespace_named
from devenv.kube.client import connect
from devenv.kube.fields import fields_of
from devenv.kube.objects import Obj, dig, namespace_of
from devenv.transitions.bench import Bench
from devenv.transitions.subject import Subject
from devenv.transitions.trials import Trials
from devenv.transitions.verdicts import Findings

CLUSTER = {"cluster": {"provider": "embedded"}}


async def survey(subject: Subject, kubernetes_version: str | None, emit: Emit) -> list[Findings]:
    def relay(event: Event) -> None:
        emit(replace(event, subject="crd") if event.subject == STEPS else event)

    async with aio.temporary(CLUSTER, kubernetes_version=kubernetes_version, on_event=relay) as env:
        return await survey_in(env, subject, emit)


async def survey_in(environment: aio.Environment, subject: Subject, emit: Emit) -> list[Findings]:
    began = time.monotonic()
    await _install(environment, subject)
    async with connect(environment.kubeconfig) as client:
        has_status = dig(subject.version, "subresources", "status") is not None
        bench = Bench(client, has_status_subresource=has_status)
        sample, refusal = await bench.play(subject.sample)
        if not sample:
            raise BadInput(f"the server refuses the sample: {refusal}", "Give one that is valid.")
        findings = []
        for field in fields_of(sample, subject.version["schema"]["openAPIV3Schema"]):
            emit(Working("fields", str(field), is_fleeting=True))
            findings.append(await Trials(bench, sample, field).findings())
    if not findings:
        raise BadInput("the sample has no field to try.", "Fill in those that you want to know of.")
    emit(Finished("fields", "tried", time.monotonic() - began))
    return findings


async def _install(environment: aio.Environment, subject: Subject) -> None:
    objects: list[Obj] = [subject.crd]
    if name := namespace_of(subject.sample):
        objects.append(namespace_named(name))
    # In a file, a `${…}` in one of the CRD's descriptions is not taken for a variable.
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "crd.json")
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        try:
            await environment.apply(file)
        except Failure as refusal:
            raise BadInput(f"the server refuses the CRD: {refusal}") from None
