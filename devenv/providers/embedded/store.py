"""Reading and writing etcd itself, through the JSON gateway on its socket."""

import base64
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from devenv.errors import Breakage
from devenv.providers.embedded import flags

ROOT = "/registry/"
PAGE = 4**6  # keys
NEVER = "\0"  # in a refusal


class Version(NamedTuple):
    """The revisions at which a key was made, and last written."""

    created: int
    modified: int


class Store:
    """Values stay in base64, as the gateway has them. `revision` is that of the latest answer."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self.revision = 0
        self._session = session

    async def contents(self) -> dict[str, str]:
        return {_decoded(each["key"]): each.get("value", "") for each in await self._below(ROOT)}

    async def versions(self, prefix: str = ROOT) -> dict[str, Version]:
        return {
            _decoded(each["key"]): Version(int(each["create_revision"]), int(each["mod_revision"]))
            for each in await self._below(prefix, keys_only=True)
        }

    async def value(self, key: str) -> bytes:
        """Empty if there is none."""
        found = await self._call("range", {"key": _encoded(key)})
        return b"".join(base64.b64decode(each.get("value", "")) for each in found.get("kvs", []))

    async def current_revision(self) -> int:
        return _revision(await self._call("range", {"key": _encoded(ROOT)}))

    async def put(self, key: str, value: str) -> int:
        """Returns the revision of the write."""
        return _revision(await self._call("put", {"key": _encoded(key), "value": value}))

    async def delete(self, key: str) -> None:
        await self._call("deleterange", {"key": _encoded(key)})

    async def compact(self, revision: int) -> None:
        """Drop the history before it, unless that has been done."""
        await self._call("compaction", {"revision": revision}, tolerated="has been compacted")

    async def _below(self, prefix: str, **request: Any) -> list[dict[str, str]]:
        """Of one that ends in a slash, which "0" follows. etcd 3.4's gateway sends 4 MB at most."""
        request |= {"key": _encoded(prefix), "range_end": _encoded(f"{prefix[:-1]}0")}
        found, limit = [], PAGE
        while True:
            too_large = "larger than max" if limit > 1 else NEVER
            if not (page := await self._call("range", request | {"limit": limit}, too_large)):
                limit = max(1, limit // 4)
                continue
            found += page.get("kvs", [])
            self.revision = request.setdefault("revision", self.revision)
            if not page.get("more"):
                return found
            request["key"], limit = _encoded(_decoded(found[-1]["key"]) + "\0"), 2 * limit

    async def _call(self, method: str, body: dict[str, Any], tolerated: str = NEVER) -> Any:
        try:
            async with self._session.post(f"http://etcd/v3/kv/{method}", json=body) as answer:
                if answer.ok:
                    self.revision = _revision(found := await answer.json())
                    return found
                if tolerated not in (refusal := await answer.text()):
                    raise Breakage(f"etcd refused a {method}: {refusal.strip()}")
        except aiohttp.ClientError as error:
            raise Breakage(f"etcd does not answer: {error}") from error


@asynccontextmanager
async def opened(folder: Path) -> AsyncIterator[Store]:
    # A socket's path holds only about 100 bytes.
    with tempfile.TemporaryDirectory(prefix="devenv-", dir="/tmp") as short:
        (socket := Path(short, "etcd")).symlink_to(folder / flags.ETCD_SOCKET)
        connector = aiohttp.UnixConnector(str(socket))
        async with aiohttp.ClientSession(connector=connector) as session:
            yield Store(session)


def _revision(answer: Any) -> int:
    return int(answer["header"]["revision"])


def _encoded(key: str) -> str:
    return base64.b64encode(key.encode()).decode()


def _decoded(key: str) -> str:
    return base64.b64decode(key).decode()
