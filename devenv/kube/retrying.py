"""Refusals that pass by themselves."""

import re
from collections.abc import Awaitable, Callable
from typing import TypeVar

import tenacity

from devenv.kube.errors import ApiError

T = TypeVar("T")

PASSING = re.compile(
    r"failed calling webhook"  # it is not listening yet; a denial reads differently
    r"|conversion webhook for .* failed"
    r'|serviceaccount "default" not found'  # a controller adds it to a new namespace
    r"|status unknown for quota"
)
NEVER_PASSING = re.compile(r"the pod is simulated|denied the request")


def is_passing(error: BaseException) -> bool:
    return (
        isinstance(error, ApiError)
        and bool(PASSING.search(error.message))
        and not NEVER_PASSING.search(error.message)
    )


async def patiently(
    write: Callable[[], Awaitable[T]],
    seconds: float,
    on_retry: Callable[[str], None] = lambda reason: None,
    is_hopeless: Callable[[str], object] = lambda reason: False,
) -> T:
    """Repeat a write for as long as it meets such a refusal, but no longer than `seconds`."""
    async for attempt in tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(lambda e: is_passing(e) and not is_hopeless(str(e))),
        wait=tenacity.wait_exponential(0.02, max=0.25),
        stop=tenacity.stop_after_delay(seconds),
        before_sleep=lambda call: on_retry(str(call.outcome and call.outcome.exception())),
        reraise=True,
    ):
        with attempt:
            result = await write()
    return result
