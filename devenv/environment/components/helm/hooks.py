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
            job.environment.state.created[key] = (
                ""  # with no UID, since Helm makes it anew each time
            )
    job.record.hooks = list({each.key: each for each in (*job.record.hooks, *tracked)}.values())
    job.environment.save()


async def forget_gone(job: Job) -> None:
    """Some delete themselves once they have run."""
    live = await inventory.look_up(job, job.record.hooks)
    for key in {tracked.key for tracked in job.record.hooks} - live.keys():
        job.environment.state.created.pop(key, None)
    job.record.hooks = [tracked for tracked in job.record.hooks if tracked.key in live]


def _runs_now(obj: Obj) -> bool:
    events = str(annotations_of(obj).get(inventory.HOOK))
    return "install" in events or "upgrade" in events
