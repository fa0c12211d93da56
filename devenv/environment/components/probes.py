"""Asking whether a process is ready."""

import re
from functools import partial

import anyio

from devenv.concurrency import background
from devenv.errors import Failure
from devenv.host.daemons import Daemon
from devenv.spec.environment import Ready

HTTP_SECONDS = 5
PAUSE_SECONDS = 0.02
# With no probe, this long without exiting is all the evidence that there is.
SURVIVAL_SECONDS = 0.2


async def wait_ready(
    daemon: Daemon, ready: Ready | None, log_offset: int, seconds: float, cure: str = ""
) -> None:
    """Raises as soon as the daemon ends."""
    last_seen = "its probe got no answer" if ready else None
    async with background(partial(daemon.fail_on_exit, Failure)):
        with anyio.move_on_after(seconds if ready else SURVIVAL_SECONDS):
            while not ready or (last_seen := await problem(ready, daemon, log_offset)):
                await anyio.sleep(PAUSE_SECONDS)
    if last_seen:
        raise Failure(
            f"{daemon.name} was not ready after {seconds:g} s: {last_seen}."
            f" Its last lines:\n{daemon.tail() or '(none)'}",
            cure,
        )


async def problem(ready: Ready, daemon: Daemon, log_offset: int) -> str | None:
    """Why it is not ready, or None if it is."""
    if ready.http:
        return await _http_problem(ready.http)
    if ready.tcp:
        try:
            await (await anyio.connect_tcp("127.0.0.1", ready.tcp)).aclose()
        except OSError:
            return f"nothing listens on port {ready.tcp}"
        return None
    is_logged = re.search(str(ready.log), daemon.output(log_offset), re.MULTILINE)
    return None if is_logged else f"its output does not match {ready.log!r}"


async def _http_problem(url: str) -> str | None:
    """As a kubelet's probe: 200 to 399 succeed, and certificates are not checked."""
    import aiohttp  # see `kube.client.connect`

    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(HTTP_SECONDS)) as session,
            session.get(url, ssl=False, allow_redirects=False) as response,
        ):
            return None if response.ok else f"{url} answers {response.status}"
    except (aiohttp.ClientError, TimeoutError):
        return f"{url} does not answer"
