"""One object on a real API server, put through one short history after another."""

import json
import re
from typing import NamedTuple

from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, name_of, namespace_of

MANAGER = "devenv-transitions"


class Answer(NamedTuple):
    stored: Obj | None  # after defaulting and pruning; None if the server refused
    refusal: str = ""


class Bench:
    """Every history uses the sample's own name, since a rule may demand that name."""

    def __init__(self, client: Client, *, has_status_subresource: bool) -> None:
        self._client = client
        self._has_status_subresource = has_status_subresource
        self._answers: dict[str, Answer] = {}
        self._history = ""  # of the object that is on the server
        self._live: Obj = {}

    async def play(self, first: Obj, *updates: Obj, section: str = "") -> Answer:
        """Create an object and update its `section`. The answer to the last request, or to the
        first that is refused."""
        subresource = "status" if self._has_status_subresource and section == "status" else ""
        key = _text(first, *updates, subresource if updates else "")
        if key not in self._answers:
            try:
                stored = await self._play(first, updates, subresource)
                self._answers[key] = Answer(stored | {"metadata": first["metadata"]})
            except ApiError as error:
                # Server-side apply answers a value of the wrong shape with a 500.
                if error.status not in (400, 422) and "typed patch" not in error.message:
                    raise
                cause = re.sub(r'^\S+ "[^"]*" is invalid: ', "", error.message)
                self._answers[key] = Answer(None, cause)
        return self._answers[key]

    async def _play(self, first: Obj, updates: tuple[Obj, ...], subresource: str) -> Obj:
        if self._history != (history := _text(first, *updates[:-1], subresource)):
            self._history = ""
            await self._create(first)
            for update in updates[:-1]:
                self._live = await self._update(update, subresource)
            self._history = history
        # As a dry run, the last update leaves the object ready for the next one.
        return await self._update(updates[-1], subresource, dry_run=True) if updates else self._live

    async def _create(self, obj: Obj) -> None:
        resource = await self._client.resource_of(obj)
        await self._client.delete(resource, name_of(obj), namespace_of(obj))
        # The server delays a POST by two seconds while the CRD is new, but not an apply.
        self._live = await self._client.apply(obj, MANAGER)
        if self._has_status_subresource and "status" in obj:
            self._live = await self._update(obj, "status")

    async def _update(self, obj: Obj, subresource: str, *, dry_run: bool = False) -> Obj:
        current = obj | {"metadata": self._live["metadata"]}
        return await self._client.replace(current, subresource=subresource, dry_run=dry_run)


def _text(*values: object) -> str:
    return json.dumps(values, sort_keys=True)
