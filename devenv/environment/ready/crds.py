"""The check that a component's CRDs work, and the report of what it did to them."""

from devenv.environment.live import Install, Installed
from devenv.environment.ready import crd_changes
from devenv.kube.resources import CRDS


async def check(install: Install, installed: Installed) -> None:
    held = [tracked.name for tracked in install.record.objects if tracked.kind == CRDS.kind]
    await install.crds.wait([*held, *install.component.crd_wait.crds], installed.brought)


def report(install: Install) -> None:
    """Only the CRDs that the component waited for are charged to it."""
    wait, crds = install.crds, install.result.crds
    if wait.before is not None:
        for name in sorted(wait.charged & wait.latest.keys()):
            before, after = wait.before.get(name), wait.latest[name]
            if before is None or before["metadata"]["uid"] != after["metadata"]["uid"]:
                crds.added.append(name)
            elif changes := crd_changes.describe(before, after):
                crds.changed.append(name)
                crds.details[name] = changes
    unverified = dict.fromkeys(wait.charged if wait.trouble else (), wait.trouble) | wait.unverified
    crds.unverified = sorted(unverified)
    for name, why in unverified.items():
        crds.details.setdefault(name, []).append(why)
    if install.result.error is None and (unverified or wait.trouble):
        install.result.state = "unverified"
        notes = [f"CRD {name} {why}" for name, why in wait.unverified.items()]
        for note in notes or [wait.trouble]:
            install.note(note)
