"""Saving, before the clean-up, what a maintainer needs to understand a run."""

import json
import platform
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from secrets import token_bytes

import anyio
import anyio.lowlevel

from devenv import __version__
from devenv.concurrency import each
from devenv.environment import secrets
from devenv.errors import DevenvError
from devenv.host import commands, frozen
from devenv.host.workspace import Workspace
from devenv.kube import snapshot
from devenv.kube.client import Client, connect
from devenv.kube.objects import Obj, Ref, name_of, namespace_of
from devenv.kube.pods import container_statuses
from devenv.kube.redaction import HIDDEN, Redactor
from devenv.kube.resources import EVENTS, PODS
from devenv.providers.registry import capabilities_of
from devenv.scenario import story
from devenv.scenario.recording import Recorder
from devenv.scenario.reports import html, markdown
from devenv.scenario.results import Change, Result, TimelineEntry
from devenv.scenario.shell import Output
from devenv.scenario.symptoms import describe
from devenv.spec.cluster import Cluster

READ_SECONDS = 30
POD_LOG_LINES = 2000
UNASKED_FOLDER = Path("devenv-artifacts")
SIGHTED: dict[str, Change] = {">": "request", "*": "fault", "x": "exit"}


@dataclass
class Evidence:
    """What can be said of an environment, apart from any scenario."""

    versions: dict[str, str]
    files: dict[str, str]

    def write(self, folder: Path) -> None:
        for stale in [*folder.glob("logs/**/*.log"), *folder.glob("output/*.log")]:
            stale.unlink()  # of an earlier run
        for name, text in (
            self.files | {"versions.json": json.dumps(self.versions, indent=2)}
        ).items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8", errors="replace")


def timeline(recorder: Recorder) -> list[TimelineEntry]:
    entries = []
    for seconds, ref, before, after, *_ in filter(story.is_told, recorder.moments):
        if ref.kind == "Event" and after:
            about = after["involvedObject"]
            lane = Ref("", *(about.get(key, "") for key in ("kind", "namespace", "name")))
            entries.append(TimelineEntry(seconds, str(lane), "event", [story.event_text(after)]))
        elif (details := story.describe(before, after)) is not None:
            change: Change = "changed" if before and after else "added" if after else "removed"
            entries.append(TimelineEntry(seconds, str(ref), change, details))
    for seconds, seen in recorder.sightings:
        change = SIGHTED[story.sign(seen)]
        entries.append(TimelineEntry(seconds, seen["component"], change, [describe(seen)]))
    return sorted(entries, key=lambda entry: entry.seconds)


async def gather(workspace: Workspace, cluster: Cluster, redactor: Redactor) -> Evidence:
    """As much as can be had: the cluster may be what broke."""
    versions = {
        "devenv": __version__,
        "provider": cluster.provider,
        "kubernetes": cluster.kubernetes_version,
        "helm": cluster.helm_version,
        "platform": f"{platform.system()} {platform.machine()}",
    }
    files: dict[str, str] = {}
    frozen.resume(workspace.servers)
    await secrets.learn(workspace, redactor)
    with anyio.move_on_after(READ_SECONDS), suppress(DevenvError):
        helm = [workspace.bin / "helm", "version", "--template={{.Version}}"]
        versions["helm"] = await commands.output(helm)
        async with connect(workspace.kubeconfig) as client:
            versions["kubernetes"] = await client.version()
            await _read_cluster(
                client, redactor, files, has_logs=capabilities_of(cluster.provider).containers
            )
    files |= {f"logs/{each.name}.log": redactor.text(each.output()) for each in workspace.daemons()}
    return Evidence(versions, files)


async def save(result: Result, evidence: Evidence, redactor: Redactor, folder: Path) -> None:
    """Of a result that has been redacted."""
    outputs: dict[str, Output] = {}
    for number, step in enumerate(result.steps, 1):
        named = {
            f"output/{number}{each.file.suffix}.log": each for each in step.outputs if each.size
        }
        step.saved = [str(folder / name) for name in named]
        outputs |= named
    result.versions = evidence.versions
    evidence.files |= {"report.md": markdown.report(result), "timeline.html": html.timeline(result)}
    evidence.write(folder)
    for name, output in outputs.items():
        (folder / name).parent.mkdir(exist_ok=True)
        with (folder / name).open("w", encoding="utf-8") as file:
            for text in redactor.stream(output.chunks()):
                file.write(text)
                await anyio.lowlevel.checkpoint()
    result.artifacts = folder


def redact(result: Result, redactor: Redactor) -> None:
    told = [result.reason, result.epilogue, result.notes]
    result.reason, result.epilogue, result.notes = redactor.value(told)
    result.timeline = [
        each._replace(details=redactor.value(each.details)) for each in result.timeline
    ]
    for step in result.steps:
        step.title, step.detail, step.story = redactor.value([step.title, step.detail, step.story])


async def _read_cluster(
    client: Client, redactor: Redactor, files: dict[str, str], has_logs: bool
) -> None:
    key = token_bytes()
    unread: dict[str, str] = {}  # as when the conversion webhook is what died
    objects = list((await snapshot.take(client, key, unread)).values())
    if unread:
        files["unread.json"] = json.dumps(redactor.value(unread), indent=2)
    events = [snapshot.quiet(event, key) for event in await client.items(EVENTS)]
    for name, listed in (("objects.json", objects), ("events.json", events)):
        hidden = [snapshot.redacted(obj, redactor, lambda found: HIDDEN) for obj in listed]
        files[name] = json.dumps(hidden, indent=1, ensure_ascii=False)

    async def read_logs(pod: Obj) -> None:
        for container in (status["name"] for status in container_statuses(pod)):
            with suppress(DevenvError):
                name = f"logs/pods/{namespace_of(pod)}/{name_of(pod)}.{container}.log"
                files[name] = redactor.text(await client.pod_log(pod, container, POD_LOG_LINES))

    await each(read_logs, [obj for obj in objects if has_logs and obj["kind"] == PODS.kind])
