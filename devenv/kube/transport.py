"""Authenticated HTTP to one API server: the only module that uses the `kubernetes` library."""

import base64
import json
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import aiohttp
import anyio
import yaml
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config import ConfigException, load_incluster_config
from kubernetes.aio.config.kube_config import KubeConfigLoader

from devenv.errors import Breakage
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import Obj

JSON = "application/json"
# The server ends an ordinary request after 60 s, and says why.
REQUEST_SECONDS = 70
LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Transport:
    """Speaks with a kubeconfig's current context or, given none, as the pod that it runs in."""

    def __init__(self, kubeconfig: Path | None, on_warning: Callable[[str], None]) -> None:
        self._kubeconfig = kubeconfig
        self._on_warning = on_warning
        self._sessions: list[RESTClientObject] = []

    async def log_in(self) -> None:
        settings = Configuration()
        settings.connection_pool_maxsize = 0  # watches hold connections; callers bound the rest
        settings.disable_strict_ssl_verification = True  # accept the certificates that Go does
        settings.proxy = None
        # Python's ssl reads keys from files alone. These last only until it has read them.
        with tempfile.TemporaryDirectory() as keys:
            try:
                if self._kubeconfig:
                    await _loader(self._kubeconfig, Path(keys)).load_and_set(settings)
                else:
                    load_incluster_config(settings)
                is_remote = urlsplit(settings.host).hostname not in LOOPBACK
                settings.client_session_kwargs = {"trust_env": is_remote and bool(self._kubeconfig)}
                self._sessions.append(RESTClientObject(settings))
            except (ConfigException, OSError, yaml.YAMLError) as error:
                source = self._kubeconfig or "the pod's credentials"
                raise Breakage(f"cannot use {source}: {error}") from error

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            for session in self._sessions:
                await session.close()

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
        try:
            response = await self._send(method, path, headers, body, seconds)
            if response.status == 401:  # an exec plugin's credentials have expired
                response.release()
                await self.log_in()
                response = await self._send(method, path, headers, body, seconds)
            try:
                for warning in response.headers.getall("Warning", ()):
                    self._on_warning(warning.removeprefix("299 - ").strip('"').replace('\\"', '"'))
                if response.status >= 400:
                    raise await _refusal(response)
                yield response
            finally:
                response.release()
        except (aiohttp.ClientError, TimeoutError) as error:
            host = self._sessions[-1].configuration.host
            raise Unreachable(
                f"the API server at {host} does not answer: {str(error) or 'timed out'}"
            ) from error

    async def _send(
        self, method: str, path: str, headers: dict[str, str], body: Any, seconds: float
    ) -> aiohttp.ClientResponse:
        session = self._sessions[-1]
        if token := await session.configuration.get_api_key_with_prefix("BearerToken"):
            headers = {**headers, "Authorization": token}
        timeout = aiohttp.ClientTimeout(total=seconds, sock_connect=10)
        url = session.configuration.host + path
        sent = await session.request(method, url, headers, body, _request_timeout=timeout)
        response: aiohttp.ClientResponse = sent.response
        return response


def _loader(kubeconfig: Path, keys: Path) -> KubeConfigLoader:
    """Given inline keys, the library would leave them in the shared temporary folder."""
    config = yaml.load(kubeconfig.read_bytes(), yaml.CSafeLoader)
    for section in ("cluster", "user"):
        for index, entry in enumerate(config.get(f"{section}s") or []):
            fields = entry[section]
            for key in [key for key in fields if key.endswith("-data")]:
                file = keys / f"{index}-{key}"
                file.write_bytes(base64.b64decode(fields.pop(key)))
                fields[key.removesuffix("-data")] = str(file)
    return KubeConfigLoader(config, config_base_path=str(kubeconfig.parent))


async def _refusal(response: aiohttp.ClientResponse) -> ApiError:
    text = await response.text(errors="replace")
    status: Obj = json.loads(text) if response.content_type == JSON else {}
    return ApiError(response.status, status.get("reason", ""), status.get("message", text.strip()))
