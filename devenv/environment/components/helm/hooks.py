"""A chart's hooks on a shared cluster. Helm replaces whatever has a hook's name, and leaves it."""

from devenv.environment.live import Install
from devenv.environment.objects import inventory, ownership
from devenv.kube.objects import Obj, annotations_of


async def claim(install: Install, objects: list[Obj]) -> None:
    """Guard and record those among the objects that an install or an upgrade runs."""
    hooks = [obj for obj in objects if _runs_now(obj)]
    tracked = [inventory.track(hook) for hook in hooks]
    live = await inventory.look_up(install, tracked)
    ownership.guard(install, hooks, live)
    for key in (each.key for each in tracked):
        if key not in live or inventory.was_created(install.environment, live[key]):
            install.environment.state.created[key] = (
                ""  # with no UID, since Helm makes it anew each time
            )
    install.record.hooks = list(
        {each.key: each for each in (*install.record.hooks, *tracked)}.values()
    )
    install.environment.save()


async def forget_gone(install: Install) -> None:
    """Some delete themselves once they have run."""
    live = await inventory.look_up(install, install.record.hooks)
    for key in {tracked.key for tracked in install.record.hooks} - live.keys():
        install.environment.state.created.pop(key, None)
    install.record.hooks = [tracked for tracked in install.record.hooks if tracked.key in live]


def _runs_now(obj: Obj) -> bool:
    events = str(annotations_of(obj).get(inventory.HOOK))
    return "install" in events or "upgrade" in events
