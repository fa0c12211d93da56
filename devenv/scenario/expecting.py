"""The `expect` step: wait until enough objects match, and see that it stays so."""

import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from anyio.abc import ObjectReceiveStream

from devenv.concurrency import background
from devenv.errors import BadInput, Breakage, Failure
from devenv.kube.client import Client
from devenv.kube.discovery import request_targets
from devenv.kube.errors import ApiError
from devenv.kube.matching import Mismatch, matches, mismatches
from devenv.kube.objects import Obj, Ref, dig, label_query, name_of
from devenv.kube.resources import NAMESPACES
from devenv.kube.schemas import Schemas
from devenv.kube.watch import Change, Key, Mirror, key_of
from devenv.scenario import misspelling
from devenv.scenario.matching import Matcher, decoded
from devenv.scenario.recording import Recorder
from devenv.scenario.selecting import Selection
from devenv.scenario.symptoms import Symptoms, describe
from devenv.spec import patterns
from devenv.spec.problems import suggestion
from devenv.spec.steps import Expect

BEFORE_SCHEMA_SECONDS = 1  # a schema is large, and a match bears a positive pattern out
SYMPTOM_PAUSE_SECONDS = 0.02

# Waits for the processes that a fault has crashed, and tells when the last came back.
UpSince = Callable[[], Awaitable[float]]


class Unmet(Failure):
    """A check did not hold. Unlike a refusal, `fails` and `mayFail` never excuse it."""


class Expectation(ABC):
    def __init__(self, step: Expect, client: Client, recorder: Recorder) -> None:
        self.step, self._client, self._recorder = step, client, recorder
        self.matched: dict[Any, Obj] = {}

    async def wait(self, within: float, grace: float = 0, up_since: UpSince | None = None) -> None:
        """With `within` zero it looks once. An absence at first glance must last for `grace`."""
        step, began = self.step, anyio.current_time()
        async with self._looking():
            is_glance = self._holds() and self.is_absence and not step.hold
            if grace and is_glance and not await self.saw_reaction():
                await self._last(grace, up_since)
            await self._while(False, began + within - anyio.current_time())
            when = f"after {within:g} s" if within and not self._is_hopeless() else "now"
            if self._holds() and step.hold:
                began = anyio.current_time()
                await self._last(step.hold, up_since)
                when = f"after holding for {anyio.current_time() - began:.1f} s of {step.hold:g}"
            if not self._holds():
                wanted = "at least one" if step.count is None else patterns.count_text(step.count)
                found = f"{when} there are {len(self._counted())}"
                lines = [f"wanted {wanted} matching {self._subject()}, but {found}"]
                raise Unmet("\n".join([*lines, *await self._explain()]))

    @property
    def is_absence(self) -> bool:
        """Whether it also holds when something has merely not happened yet."""
        step = self.step
        return patterns.allows_none(step.wanted_count) or not patterns.is_positive(step.pattern)

    @property
    def objects(self) -> list[Obj]:
        return list(self._counted().values())

    def captured(self) -> dict[str, Any]:
        """From the first match."""
        paths = self.step.captures.items()
        return {name: patterns.value_at(self._view(self.objects[0]), path) for name, path in paths}

    @abstractmethod
    async def check_spelling(self) -> None:
        """Raises BadInput if the pattern can never match."""

    @abstractmethod
    async def saw_reaction(self) -> bool:
        """Whether it came true after the last step that acted, and not by that step's own hand."""

    async def _check_namespace(self, name: object) -> None:
        if not (name and isinstance(name, str) and patterns.allows_none(self.step.wanted_count)):
            return
        known = [*map(name_of, await self._client.items(NAMESPACES, none_if=403))]
        if known and name not in known and not await self._recorder.has_seen("Namespace", name):
            raise BadInput(
                f"there has been no namespace {name!r}, so this check cannot fail;"
                f" {suggestion(name, known)}",
                "To say that the namespace itself is absent, expect it with `count: 0`."
                " For a request to one that is not there, match its name with $regex.",
            )

    async def _last(self, seconds: float, up_since: UpSince | None) -> None:
        """A process that is down shows nothing, so the time begins anew when it is back."""
        left = seconds
        while left > 0 and self._holds():
            began = anyio.current_time()
            await self._while(True, left)
            back = await up_since() if up_since and self._holds() else began
            left = back + seconds - anyio.current_time() if back > began else 0

    async def _while(self, holds: bool, seconds: float) -> None:
        """Every event is looked at, so no flicker goes unseen."""
        with anyio.move_on_after(seconds):
            while seconds > 0 and self._holds() == holds and not self._is_hopeless():
                await self._advance()

    def _holds(self) -> bool:
        return matches(self.step.wanted_count, len(self._counted()))

    def _is_hopeless(self) -> bool:
        return False

    def _counted(self) -> dict[Any, Obj]:
        return self.matched

    def _view(self, obj: Obj) -> Obj:
        return obj

    def _uncaptured(self, obj: Obj) -> Iterator[Mismatch]:
        for path in self.step.captures.values():
            if patterns.value_at(self._view(obj), path) is None:
                yield Mismatch(path, "a value to capture", None)

    @abstractmethod
    def _looking(self) -> Any:
        """An asynchronous context, entered once the present state is known."""

    @abstractmethod
    async def _advance(self) -> None: ...

    @abstractmethod
    def _subject(self) -> str: ...

    @abstractmethod
    async def _explain(self) -> list[str]: ...


class OfObjects(Expectation):
    _selection: Selection
    _batches: ObjectReceiveStream[list[Change]]

    def __init__(self, step: Expect, client: Client, schemas: Schemas, recorder: Recorder) -> None:
        super().__init__(step, client, recorder)
        self._schemas = schemas
        self._matcher = Matcher(step.pattern)
        self._is_checked = False
        self._selected: dict[Key, Obj] = {}
        self._unobserved: set[Key] = set()

    async def check_spelling(self) -> None:
        await self._select()
        await self._read_schema()

    async def saw_reaction(self) -> bool:
        await self._recorder.catch_up()
        comes_to_match = not patterns.allows_none(self.step.wanted_count)
        return any(
            self._matcher.matches(before) != self._matcher.matches(after) == comes_to_match
            for before, after in self._recorder.reactions(self._selection.resource, self.objects)
        )

    async def _select(self) -> None:
        self._selection = selection = await Selection.of(self._client, self.step.pattern)
        misspelling.check_metadata(self.step.pattern)
        if dig(self.step.pattern, "metadata", "namespace") and not selection.resource.namespaced:
            raise BadInput(f"a {selection.resource.kind} is in no namespace; leave that key out")

    @asynccontextmanager
    async def _looking(self) -> AsyncIterator[None]:
        await self._select()
        selection = self._selection
        # Labels would hide the namesakes of a named object.
        labels = "" if selection.name else label_query(selection.labels)
        mirror = Mirror(
            self._client,
            selection.resource,
            selection.namespace,
            name=selection.name,
            labels=labels,
        )
        sending, self._batches = anyio.create_memory_object_stream[list[Change]](math.inf)

        async def follow() -> None:  # apart, since a deadline would end the watch
            async for changes in mirror:
                sending.send_nowait(changes)

        try:
            async with mirror, sending, self._batches, background(follow):
                await self._advance()
                if self.is_absence:
                    await self._read_schema()
                    if not self._selected:
                        await self._check_namespace(selection.namespace)
                yield
        except ApiError as error:  # what cannot be read is not thereby absent
            trouble = BadInput if error.status == 400 else Breakage
            raise trouble(f"cannot read {selection.resource.kind} objects: {error}") from None

    async def _while(self, holds: bool, seconds: float) -> None:
        deadline = anyio.current_time() + seconds
        if not (holds or self._is_checked):
            await super()._while(holds, min(seconds, BEFORE_SCHEMA_SECONDS))
            if not self._holds():
                await self._read_schema()
        await super()._while(holds, deadline - anyio.current_time())

    async def _read_schema(self) -> None:
        pattern, schema = self.step.pattern, await self._schemas.of(self._selection.resource)
        seen = [decoded(obj) for obj in self._selected.values()]
        misspelling.check(pattern, schema, seen)
        if not seen:
            resource = self._selection.resource
            misspelling.check_name(self._selection.name, [(resource.group, resource.plural)])
        for path in self.step.captures.values():
            misspelling.check(patterns.pattern_of(path) | {"kind": pattern["kind"]}, schema, seen)
        self._matcher, self._is_checked = Matcher(pattern, schema), True
        self._take([Change(obj, obj) for obj in self._selected.values()])

    async def _advance(self) -> None:
        self._take(await self._batches.receive())

    def _take(self, changes: list[Change]) -> None:
        for change in changes:
            key, obj = key_of(change.latest), change.after
            self._selected.pop(key, None)
            self.matched.pop(key, None)
            self._unobserved.discard(key)
            if obj:
                self._selected[key] = obj
                if self._matcher.matches(obj) and not any(self._uncaptured(obj)):
                    self.matched[key] = obj
                if any(self._staleness(obj)):
                    self._unobserved.add(key)

    def _meant(self, objects: dict[Key, Obj]) -> dict[Key, Obj]:
        """A name that several namespaces hold means the one in default, unless they are counted."""
        usual, count = ("default", self._selection.name), self.step.wanted_count
        is_about_one = matches(count, 0) or matches(count, 1)
        if not (self._selection.name and len(self._selected) > 1 and is_about_one):
            return objects
        if usual not in self._selected and patterns.allows_none(count):
            return objects
        return {usual: objects[usual]} if usual in objects else {}

    def _counted(self) -> dict[Key, Obj]:
        return self._meant(self.matched)

    def _holds(self) -> bool:
        if not self.step.observed:
            return super()._holds()
        judged = (self._counted() or self._meant(self._selected)).keys()
        if self.step.count is None:
            return super()._holds() and not judged <= self._unobserved
        return super()._holds() and bool(judged) and judged.isdisjoint(self._unobserved)

    def _staleness(self, obj: Obj) -> Iterator[Mismatch]:
        if self.step.observed:
            current = {"observedGeneration": dig(obj, "metadata", "generation", default=1)}
            yield from mismatches(current, obj.get("status"), "status")

    def _view(self, obj: Obj) -> Obj:
        return self._matcher.view(obj)

    def _subject(self) -> str:
        return str(self._selection)

    async def _explain(self) -> list[str]:
        counted, meant = self._counted(), self._meant(self._selected)
        if super()._holds():
            stale = [obj for key, obj in (counted or meant).items() if key in self._unobserved]
            said = [f"  {Ref.of(obj)}: {next(self._staleness(obj))}" for obj in stale[:10]]
            return ["its controller has not observed:", *said] if said else ["none is `observed`"]
        if _is_too_many(self.step, len(counted)):
            return [f"matching: {', '.join(map(name_of, list(counted.values())[:10]))}"]
        if self._selected and not meant:
            return ["several namespaces hold that name, but not default; give metadata.namespace"]
        others = [obj for key, obj in meant.items() if key not in counted]
        if not others:  # the name, namespace or labels may be what is wrong
            everything = await self._client.items(self._selection.resource)
            others = [obj for obj in everything if key_of(obj) not in counted]
        if not others:
            return ["there is no other object of that kind"]
        differences = [[*self._matcher.differences(obj), *self._uncaptured(obj)] for obj in others]
        fewest, nearest = min(zip(differences, others, strict=True), key=lambda pair: len(pair[0]))
        lines = [f"nearest is {Ref.of(nearest)}:"]
        for each in fewest:
            is_secret = nearest["kind"] == "Secret" and each.path.startswith(("data", "stringData"))
            lines.append(f"  {each.path} differs" if is_secret else f"  {each}")
        return lines


class OfSymptoms(Expectation):
    def __init__(
        self, step: Expect, client: Client, recorder: Recorder, symptoms: Symptoms, since: int
    ) -> None:
        super().__init__(step, client, recorder)
        self._symptoms, self._place = symptoms, since
        self._nearest: tuple[list[Mismatch], Obj] | None = None

    @property
    def is_absence(self) -> bool:
        """Symptoms only ever add up, so any limit on them says that something does not happen."""
        return patterns.has_limit(self.step.wanted_count)

    async def check_spelling(self) -> None:
        if self.step.pattern["kind"] == "Request":
            misspelling.check_request(self.step.pattern, await request_targets(self._client))

    async def saw_reaction(self) -> bool:
        return not self.is_absence and max(self.matched) > self._symptoms.last_action

    @asynccontextmanager
    async def _looking(self) -> AsyncIterator[None]:
        await self._symptoms.refresh()
        self._read()
        if self.is_absence and not self.matched:
            await self.check_spelling()
            await self._check_namespace(self.step.pattern.get("namespace"))
        yield

    async def _advance(self) -> None:
        await anyio.sleep(SYMPTOM_PAUSE_SECONDS)  # they come from files, which have no watch
        self._read()

    def _read(self) -> None:
        pattern = self.step.pattern
        for place, seen in self._symptoms.after(self._place):
            self._place = place
            if seen["kind"] == pattern["kind"]:
                differences = [*mismatches(pattern, seen), *self._uncaptured(seen)]
                if not differences:
                    self.matched[self._place] = seen
                elif not self._nearest or len(differences) <= len(self._nearest[0]):
                    self._nearest = differences, seen

    def _is_hopeless(self) -> bool:
        return not self._holds() and _is_too_many(self.step, len(self.matched))

    def _subject(self) -> str:
        since = f" since {self.step.since!r}" if self.step.since else ""
        return f"{self.step.pattern['kind']}{since}"

    async def _explain(self) -> list[str]:
        if self._is_hopeless():
            return [f"  {describe(each)}" for each in self.objects[:10]]
        if not self.matched:
            await self.check_spelling()
        if not self._nearest:
            return [f"there has been no other {self.step.pattern['kind']}"]
        differences, nearest = self._nearest
        return [f"nearest is {describe(nearest)}", *(f"  {each}" for each in differences)]


def _is_too_many(step: Expect, count: int) -> bool:
    """Whether no more of them would do."""
    bounds = [f.value for f in patterns.fields_of(step.wanted_count) if f.value is not None]
    more = [count + 1, patterns.MANY, *(n + extra for n in bounds for extra in (0, 1))]
    more += [n for n in [dig(step.wanted_count, "$gte")] if n is not None]
    return not any(n > count and matches(step.wanted_count, n) for n in more)
