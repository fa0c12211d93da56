"""Saving, before the clean-up, what a maintainer needs to understand a run."""

import json
import platform
from contextlib import suppress
from pathlib import Path
from secrets import token_bytes

import anyio

from devenv import __version__
from devenv.concurrency import each
from devenv.environment import secrets
from devenv.environment.ready.diagnosis import containers_of
from devenv.errors import DevenvError
from devenv.host import commands
from devenv.host.workspace import Workspace
from devenv.kube import snapshot
from devenv.kube.client import Client, connect
from devenv.kube.objects import Obj, Ref, name_of, namespace_of
from devenv.kube.redaction import Redactor
from devenv.kube.resources import EVENTS, PODS
from devenv.providers.registry import capabilities_of
from devenv.scenario import story
from devenv.scenario.recording import Moment
from devenv.scenario.reports import html, markdown
from devenv.scenario.results import Change, Result, TimelineEntry

READ_SECONDS = 30
POD_LOG_LINES = 2000


def timeline(moments: list[Moment], redactor: Redactor) -> list[TimelineEntry]:
    entries = []
    for seconds, ref, before, after in filter(story.is_told, moments):
        if ref.kind == "Event" and after:
            about = after["involvedObject"]
            lane = Ref("", *(about.get(key, "") for key in ("kind", "namespace", "name")))
            entries.append(TimelineEntry(seconds, str(lane), "event", [story.event_text(after)]))
        elif (details := story.describe(before, after)) is not None:
            change: Change = "changed" if before and after else "added" if after else "removed"
            entries.append(TimelineEntry(seconds, str(ref), change, details))
    return [entry._replace(details=redactor.value(entry.details)) for entry in entries]


async def save(result: Result, workspace: Workspace, redactor: Redactor, folder: Path) -> None:
    """As much as can be had: the cluster may be what broke."""
    cluster = result.scenario.preview.cluster
    result.versions = {
        "devenv": __version__,
        "provider": cluster.provider,
        "kubernetes": cluster.kubernetes_version,
        "helm": cluster.helm_version,
        "platform": f"{platform.system()} {platform.machine()}",
    }
    files: dict[str, str] = {}
    await secrets.learn(workspace, redactor)
    with anyio.move_on_after(READ_SECONDS), suppress(DevenvError):
        helm = [workspace.bin / "helm", "version", "--template={{.Version}}"]
        result.versions["helm"] = await commands.output(helm)
        async with connect(workspace.kubeconfig) as client:
            result.versions["kubernetes"] = await client.version()
            await _read_cluster(
                client, redactor, files, has_logs=capabilities_of(cluster.provider).containers
            )
    files |= {f"logs/{each.name}.log": redactor.text(each.output()) for each in workspace.daemons()}
    redact(result, redactor)
    files["versions.json"] = json.dumps(result.versions, indent=2)
    files["report.md"] = markdown.report(result)
    files["timeline.html"] = html.timeline(result)
    for stale in folder.glob("logs/**/*.log"):  # of an earlier run
        stale.unlink()
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    result.artifacts = folder


def redact(result: Result, redactor: Redactor) -> None:
    result.reason, result.epilogue = redactor.value([result.reason, result.epilogue])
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
        files[name] = json.dumps(redactor.value(listed), indent=1, ensure_ascii=False)

    async def read_logs(pod: Obj) -> None:
        for container in (status["name"] for status in containers_of(pod)):
            with suppress(DevenvError):
                name = f"logs/pods/{namespace_of(pod)}/{name_of(pod)}.{container}.log"
                files[name] = redactor.text(await client.pod_log(pod, container, POD_LOG_LINES))

    await each(read_logs, [obj for obj in objects if has_logs and obj["kind"] == PODS.kind])
