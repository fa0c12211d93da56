"""`--delete-rules`: what must happen before the controller is removed."""

import asyncio
import logging

from devenv.kube.errors import ApiError
from devenv.kube.objects import is_terminating, name_of
from devenv.kube.watch import Mirror
from node_readiness.model.rule import RULES
from node_readiness.runtime.credentials import log_in

# Two attempts fit into the five minutes that Helm gives a hook.
TIMEOUT_SECONDS = 120

log = logging.getLogger(__name__)


async def delete_rules() -> None:
    """Delete every rule, and wait until the running controller has cleaned up after them."""
    async with log_in() as client, Mirror(client, RULES) as rules:
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS):
                async for changes in rules:
                    for _, rule in changes:
                        if rule and not is_terminating(rule):
                            log.info("deleting rule %s", name_of(rule))
                            await client.delete(RULES, name_of(rule))
                    if not rules.objects:
                        break
        except ApiError as error:
            if error.status != 404:  # no CRD, so no rules
                raise
        except TimeoutError:
            left = ", ".join(name for _, name in rules.objects)
            raise TimeoutError(
                f"rules still terminating after {TIMEOUT_SECONDS} s: {left}. "
                "Is the controller running? If so, see their status.failedNodes."
            ) from None
    log.info("no rule is left")
