"""A chart's hooks on a shared cluster. Helm replaces whatever has a hook's name, and leaves it."""

from devenv.environment.job import Job
from devenv.environment.objects import inventory, ownership
from devenv.kube.objects import Obj, annotations_of


async def claim(job: Job, objects: list[Obj]) -> None:
    """Guard and record those among the objects that an install or an upgrade runs."""
    hooks = [obj for obj in objects if _runs_now(obj)]
    tracked = [inventory.track(hook) for hook in hooks]
    live = await inventory.look_up(job, tracked)
    ownership.guard(job, hooks, live)
    for key in (each.key for each in tracked):
        if key not in live or inventory.was_created(job.environment, live[key]):
            job.environment.state.created[key] = ""  # Helm makes it anew
    job.record.hooks = list({each.key: each for each in (*job.record.hooks, *tracked)}.values())
    job.environment.save()


async def confirm(job: Job) -> None:
    """Once Helm has run them. Some delete themselves."""
    live = await inventory.look_up(job, job.record.hooks)
    for tracked in job.record.hooks:
        inventory.confirm(job, tracked, live.get(tracked.key))
        if tracked.key not in live:
            job.environment.state.created.pop(tracked.key, None)
    job.record.hooks = [tracked for tracked in job.record.hooks if tracked.key in live]


def _runs_now(obj: Obj) -> bool:
    events = str(annotations_of(obj).get(inventory.HOOK))
    return "install" in events or "upgrade" in events
