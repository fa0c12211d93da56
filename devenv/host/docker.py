"""The Docker engine, for asynchronous callers."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

import anyio.to_thread

from devenv.errors import Breakage

if TYPE_CHECKING:
    from python_on_whales import DockerClient

T = TypeVar("T")


async def call(request: Callable[["DockerClient"], T]) -> T:
    """Make a short request. It cannot be cancelled, so long work goes through `commands`."""

    def blocking() -> T:
        from python_on_whales import DockerClient, DockerException  # slow to import
        from python_on_whales.client_config import ClientNotFoundError

        try:
            return request(DockerClient())
        except ClientNotFoundError:
            raise Breakage("there is no docker command on PATH.") from None
        except DockerException as error:
            raise Breakage(f"docker failed: {(error.stderr or str(error)).strip()}") from error

    return await anyio.to_thread.run_sync(blocking)


def untag(reference: str, client: "DockerClient") -> None:
    """The image goes too if this was its last tag."""
    if client.image.exists(reference):
        client.image.remove(reference)
