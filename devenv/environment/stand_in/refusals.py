"""Telling when a webhook that did not answer never will."""

import re

from devenv.environment.live import LiveEnvironment
from devenv.environment.stand_in.record import Record
from devenv.spec.ordering import ancestors

MISSING_SERVICE = re.compile(r'webhook.*service "[^"]+" not found')


def cure(environment: LiveEnvironment, message: str, component: str = "") -> str:
    """What to do about a write that failed with this message, if waiting will not help."""
    if MISSING_SERVICE.search(message) and not environment.provider.capabilities.containers:
        return (
            "Nothing can serve that webhook on the embedded provider. Install its Service and"
            " run its program as a process with standsInFor, or use --provider kind."
        )
    for name, record in Record.all(environment.workspace).items():
        is_asked = any(f"//{each}.{record.namespace}.svc:" in message for each in record.services)
        comes_later = component in ancestors(environment.plan.prerequisites, [name])
        if is_asked and comes_later and not record.daemon.is_running():
            return (
                f"The process {name} serves that webhook, and starts only after"
                f" {component}. Move the object to a component that needs {name}. If it has to"
                f" come first, run `devenv start {name}`, or else `devenv up --recreate`."
            )
    return ""
