"""Telling when a webhook that did not answer never will."""

import re

from devenv.environment.live import LiveEnvironment
from devenv.environment.stand_in.route import Route
from devenv.spec.ordering import ancestors

MISSING_SERVICE = re.compile(r'webhook.*service "[^"]+" not found')


def cure(environment: LiveEnvironment, message: str, component: str = "") -> str:
    """What to do about a write that failed with this message, if waiting will not help."""
    if MISSING_SERVICE.search(message) and not environment.provider.capabilities.containers:
        return (
            "Nothing can serve that webhook on the embedded provider. Install its Service and"
            " run its program as a process with standsInFor, or use --provider kind."
        )
    for name, route in Route.all(environment.workspace).items():
        is_asked = route.host and re.search(rf"{re.escape(route.url)}\b", message)
        is_running = environment.workspace.process(name).is_running()
        comes_later = component in ancestors(environment.plan.prerequisites, [name])
        if is_asked and not is_running and comes_later:
            return (
                f"The process {name} serves that webhook, and starts only after"
                f" {component}. Move the object to a component that needs {name}."
            )
    return ""
