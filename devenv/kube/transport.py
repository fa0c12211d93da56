"""Authenticated HTTP to one API server."""

import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import anyio

from devenv.kube import credentials
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj, to_json

JSON = "application/json"
# The server ends an ordinary request after 60 s, and says why.
REQUEST_SECONDS = 70
# aiohttp refuses a line of twice this size, and a watch event is a line.
BUFFER_BYTES = 4 * 2**20


@asynccontextmanager
async def open_transport(
    kubeconfig: Path | None, on_warning: Callable[[str], None]
) -> AsyncIterator["Transport"]:
    login = await credentials.load(kubeconfig)
    session = aiohttp.ClientSession(
        connector=login.connector(),
        read_bufsize=BUFFER_BYTES,
    )
    try:
        yield Transport(session, kubeconfig, login, on_warning)
    finally:
        with anyio.CancelScope(shield=True):
            await session.close()


@dataclass
class Transport:
    _session: aiohttp.ClientSession
    _kubeconfig: Path | None
    _login: credentials.Credentials
    _on_warning: Callable[[str], None]
    _headers: tuple[tuple[str, str], ...] = ()

    def with_headers(self, *headers: tuple[str, str]) -> Self:
        """One that shares these connections, and adds headers to each request."""
        return replace(self, _headers=(*self._headers, *headers))

    @asynccontextmanager
    async def open(
        self,
        method: str,
        path: str,
        *,
        params: Mapping[str, object] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
        seconds: float = REQUEST_SECONDS,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and lend its successful response. Empty parameters are left out."""
        if query := urlencode({key: value for key, value in (params or {}).items() if value}):
            path = f"{path}?{query}"
        headers = {"Content-Type": content_type, "Accept": accept}
        data = None if body is None else to_json(body)
        try:
            response = await self._send(method, path, headers, data, seconds)
            if response.status == 401:  # a pod's or a plugin's token has expired
                response.release()
                self._login = await credentials.load(self._kubeconfig)
                response = await self._send(method, path, headers, data, seconds)
            try:
                for warning in warnings_in(",".join(response.headers.getall("Warning", ()))):
                    self._on_warning(warning)
                if response.status >= 400:
                    raise await _refusal(response)
                yield response
            finally:
                response.release()
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or "timed out"
            raise Unreachable(
                f"the API server at {self._login.server} does not answer: {cause}"
            ) from error

    async def _send(
        self, method: str, path: str, headers: dict[str, str], data: bytes | None, seconds: float
    ) -> aiohttp.ClientResponse:
        login = self._login
        return await self._session.request(
            method,
            login.server + path,
            headers=[*headers.items(), *self._headers, *login.headers],
            data=data,
            ssl=login.tls,
            server_hostname=login.server_name,
            proxy=login.proxy,
            timeout=aiohttp.ClientTimeout(total=seconds, sock_connect=10),
        )


def warnings_in(header: str) -> list[str]:
    """Each is `CODE AGENT "TEXT"`. As in kubectl, only the code 299 is meant for users."""
    found = re.findall(r'(\d{3}) [^ ]+ "((?:[^"\\]|\\.)*)"', header)
    return [re.sub(r"\\(.)", r"\1", text) for code, text in found if code == "299"]


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    text = await response.text(errors="replace")
    status: Obj = json.loads(text) if response.content_type == JSON else {}
    return ApiError(response.status, status.get("reason", ""), status.get("message", text.strip()))
