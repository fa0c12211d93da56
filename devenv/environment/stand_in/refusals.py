"""Telling when a webhook that did not answer never will."""

import re

from devenv.environment.job import Job
from devenv.environment.stand_in.route import Route
from devenv.host.daemons import Daemon

MISSING_SERVICE = re.compile(r'webhook.*service "[^"]+" not found')


def cure(job: Job, message: str) -> str:
    """What to do about a write that failed with this message, if waiting will not help."""
    environment = job.environment
    if MISSING_SERVICE.search(message) and not environment.provider.capabilities.containers:
        return (
            "Nothing can serve that webhook on the embedded provider. Install its Service and"
            " run its program as a process with standsInFor, or use --provider kind."
        )
    for name, route in Route.all(environment.workspace).items():
        is_asked = route.host and re.search(rf"{re.escape(route.url)}\b", message)
        is_running = Daemon(environment.workspace.processes / name).is_running()
        if is_asked and not is_running and _waits_for(job, name):
            return (
                f"The process {name} serves that webhook, and starts only after"
                f" {job.component.name}. Move the object to a component that needs {name}."
            )
    return ""


def _waits_for(job: Job, name: str) -> bool:
    needs = job.environment.plan.prerequisites.get(name, [])
    return job.component.name in needs or any(_waits_for(job, needed) for needed in needs)
