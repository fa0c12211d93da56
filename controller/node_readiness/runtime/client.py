"""A client that is sparing with the API server's time and with our memory."""

import asyncio
import time
from typing import Any

from devenv.kube.client import Client
from devenv.kube.objects import Obj
from devenv.kube.transport import Transport

DEFAULT_BURST = 10  # as in client-go
FIELD_MANAGER = "node-readiness-controller"


def drop_ballast(obj: Obj) -> None:
    """Most of a node's bytes are in two fields that nothing here reads."""
    obj["metadata"].pop("managedFields", None)
    obj.get("status", {}).pop("images", None)


class FrugalClient(Client):
    """Sends at most `qps` requests a second after a first `burst`, if `qps` is positive."""

    def __init__(self, transport: Transport, qps: float, burst: int) -> None:
        super().__init__(transport)
        self._interval = 1 / qps if qps > 0 else 0
        self._burst = burst if burst > 0 else DEFAULT_BURST
        self._paid_off_at = 0.0

    async def request(self, method: str, path: str, **options: Any) -> Obj:
        await self._wait_for_turn()
        if method != "GET":
            options["params"] = options.get("params", {}) | {"fieldManager": FIELD_MANAGER}
        answer = await super().request(method, path, **options)
        for item in answer.get("items") or ():  # page by page, before a long listing piles up
            drop_ballast(item)
        return answer

    async def _wait_for_turn(self) -> None:
        now = time.monotonic()
        self._paid_off_at = max(self._paid_off_at, now) + self._interval
        if (seconds := self._paid_off_at - now - self._burst * self._interval) > 0:
            await asyncio.sleep(seconds)
