"""Leader election on a Lease, by the protocol of client-go."""

import asyncio
import logging
import socket
import time
import uuid
from collections.abc import Callable, Coroutine
from contextlib import suppress

from devenv.kube.client import Client
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, micro_timestamp
from devenv.kube.resources import LEASES

LEASE_SECONDS = 15
RENEW_DEADLINE_SECONDS = 10
RETRY_SECONDS = 2
RESIGN_SECONDS = 0.5

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    pass


class Election:
    def __init__(self, client: Client, name: str, namespace: str) -> None:
        self._client = client
        self._name = name
        self._namespace = namespace
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._lease: Obj = {"spec": {}}
        self._seen_at = 0.0  # by our own clock: the holder's may differ

    async def lead(self, work: Callable[[], Coroutine[None, None, None]]) -> None:
        """Wait to be elected, then work until cancelled or until the lease is lost."""
        log.info("waiting for lease %s/%s", self._namespace, self._name)
        while not await self._claim():
            await asyncio.sleep(RETRY_SECONDS)
        log.info("leading as %s", self._identity)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(work())
                tasks.create_task(self._renew())
        except asyncio.CancelledError:
            await self._resign()
            raise

    @property
    def _holder(self) -> str:
        return str(self._lease["spec"].get("holderIdentity", ""))

    async def _renew(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(RENEW_DEADLINE_SECONDS) as deadline:
                while self._holder == self._identity:
                    await asyncio.sleep(RETRY_SECONDS)
                    asked_at = asyncio.get_running_loop().time()
                    if await self._claim():
                        deadline.reschedule(asked_at + RENEW_DEADLINE_SECONDS)
        raise LeaseLost(f"lost the lease {self._namespace}/{self._name}")

    async def _claim(self) -> bool:
        """Take or renew the lease, unless another holder is keeping it fresh."""
        try:
            lease = await self._client.get(LEASES, self._name, self._namespace)
            if lease is None:
                self._lease = await self._client.create(self._new_lease())
                return True
            if lease["spec"] != self._lease["spec"]:
                self._seen_at = time.monotonic()
            self._lease = lease
            expires_at = self._seen_at + lease["spec"].get("leaseDurationSeconds", 0)
            if time.monotonic() < expires_at and self._holder not in ("", self._identity):
                return False
            self._lease = await self._client.replace(lease | {"spec": self._claimed(lease["spec"])})
        except (ApiError, Unreachable) as error:
            log.warning("cannot claim the lease: %s", error)
            return False
        return True

    def _new_lease(self) -> Obj:
        return {
            "apiVersion": LEASES.api_version,
            "kind": LEASES.kind,
            "metadata": {"name": self._name, "namespace": self._namespace},
            "spec": self._claimed({}),
        }

    def _claimed(self, spec: Obj) -> Obj:
        now = micro_timestamp()
        if spec.get("holderIdentity") != self._identity:
            spec = {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        return spec | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": now,
        }

    async def _resign(self) -> None:
        """Spare the successor the wait for the lease to expire."""
        vacant = self._lease | {"spec": self._lease["spec"] | {"holderIdentity": ""}}
        with suppress(ApiError, Unreachable, TimeoutError):
            async with asyncio.timeout(RESIGN_SECONDS):
                await self._client.replace(vacant)
