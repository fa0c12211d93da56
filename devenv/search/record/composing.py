"""From all that was seen in a recording to its steps. All is pure."""

import itertools
import math
import re
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from devenv.kube.objects import Obj, Ref, dig, name_of, without
from devenv.kube.redaction import Redactor
from devenv.kube.watch import Change
from devenv.scenario.recording import Moment, Sighting
from devenv.search import patterns, writing
from devenv.search.record import actions, checks, placeholders, wording
from devenv.search.record.placeholders import NOW, Secrets, Variables
from devenv.search.record.tap import Write

CLOCK = "date -u +%Y-%m-%dT%H:%M:%SZ"


@dataclass(frozen=True)
class Take:
    """What happened while the person worked."""

    cluster: str
    initial: Mapping[Ref, Obj]
    writes: list[Write]
    moments: list[Moment]
    sightings: list[Sighting]
    redactor: Redactor
    variables: Collection[str]  # the environment's
    span: tuple[float, float]  # by the wall clock
    drawn: frozenset[Ref] = frozenset()  # whose names a replay has shown to be generated


def steps(take: Take) -> list[Obj]:
    """Each write, and then a few checks of what followed it before the next."""
    return [*_Composer(_with_plain_names(take)).steps()]


def drawn(take: Take, written: list[Obj], replayed: Collection[Ref]) -> set[Ref]:
    """The objects that steps name, and in whose place a replay had others of their kind."""
    take = _with_plain_names(take)
    recorded = {
        moment.ref._replace(name=moment.ref.name.replace(take.cluster, "${cluster}")): moment.ref
        for moment in take.moments
        if moment.before is None and moment.ref.kind != "Event"
    }
    kinds = {ref[:2] for ref in replayed if ref not in recorded}
    made = {write.ref for write in take.writes if actions.is_creation(write)}
    names = {*re.findall(r"[\w${}.-]+", str(written))}
    lacking = (ref for ref in recorded if ref not in replayed and ref.name in names)
    return {recorded[ref] for ref in lacking if ref[:2] in kinds} - made - take.drawn


def is_check(step: Obj) -> bool:
    """Whether later steps can do without it."""
    return "expect" in step and "capture" not in step


def with_a_check(written: list[Obj]) -> list[Obj]:
    """A scenario must check something. If nothing reacted, that is what the last step wrote."""
    if any("expect" in step or "run" in step or "fails" in step for step in written):
        return written
    for place, step in reversed([*enumerate(written, 1)]):
        if check := checks.effect(step):
            return [*written[:place], check, *written[place:]]
    first = written[0].get("patch") or written[0]["delete"]
    there = patterns.reference(first) if name_of(first) else first
    return [wording.check({"expect": there}), *written]


def _with_plain_names(take: Take) -> Take:
    """What the person made with `generateName: job-` is called job-1, and the next job-2."""
    taken = {ref.name for ref in (*take.initial, *(write.ref for write in take.writes))}
    names: dict[str, str] = {}
    writes = []
    for write in take.writes:
        prefix = dig(write.sent, "metadata", "generateName")
        if prefix and actions.is_creation(write) and not name_of(write.sent):
            name = next(f"{prefix}{n}" for n in itertools.count(1) if f"{prefix}{n}" not in taken)
            taken.add(name)
            names |= {write.name: name} if write.name else {}
            write = replace(write, name=name)
        writes.append(write)
    if not names:
        return replace(take, writes=writes)
    drawn = re.compile("|".join(map(re.escape, names)))

    def renamed(value: Any) -> Any:
        return writing.with_texts(value, lambda text: drawn.sub(lambda m: names[m[0]], text))

    parts = ("name", "namespace", "sent", "before", "after", "refusal")
    writes = [replace(w, **{part: renamed(getattr(w, part)) for part in parts}) for w in writes]
    moments = [
        m._replace(ref=Ref(*renamed([*m.ref])), change=Change(*map(renamed, m.change)))
        for m in take.moments
    ]
    return replace(take, writes=writes, moments=moments)


class _Composer:
    def __init__(self, take: Take) -> None:
        self._take = take
        self._moments = deque(sorted(take.moments, key=lambda moment: moment.revision))
        self._world: dict[Ref, Obj] = {}
        self._by_token: dict[str, Ref] = {}  # each UID, and each generated name
        self._named = {write.ref for write in take.writes if actions.is_creation(write)}
        self._named |= {
            ref for ref, obj in take.initial.items() if not dig(obj, "metadata", "generateName")
        }
        self._known = {*self._named}  # to be there when a step needs them
        for ref, obj in take.initial.items():
            self._note(ref, obj)
        self._variables = Variables(take.cluster, take.variables, take.span)
        objects = [obj for write in take.writes for obj in (write.sent, write.before) if obj]
        public = {word for ref in self._named for word in ref}
        for obj in (obj for obj in objects if dig(obj, "kind") == "Secret"):
            for section in ("data", "stringData"):
                public |= {*map(str, obj[section])} if isinstance(obj.get(section), dict) else set()
        self._hide = Secrets(take.redactor, public).hidden
        self._symptoms = [*checks.symptoms(take.sightings)]

    def steps(self) -> Iterator[Obj]:
        batches = actions.batches(self._take.writes)
        for batch, following in itertools.zip_longest(batches, batches[1:]):
            self._advance(batch[0].revision)
            found = []
            for step in map(
                self._variables.with_now, actions.steps(batch, self._world, self._hide)
            ):
                found += [*self._preludes(step, batch), step]
            moments = self._advance(following[0].revision if following else math.inf)
            if any(map(self._lingers, batch)):
                found = [step | {"wait": False} if "delete" in step else step for step in found]
            if any("delete" in step and "wait" not in step for step in found):
                awaited = {write.ref for write in batch if write.ref not in self._world}
                moments = [moment for moment in moments if moment.ref not in awaited]
            found += self._checks(batch, moments, following[0].seconds if following else math.inf)
            yield from map(self._variables.written, found)

    def _lingers(self, write: Write) -> bool:
        """Whether the person went on while it was still there."""
        uids = (dig(obj, "metadata", "uid") for obj in (write.before, self._world.get(write.ref)))
        return actions.is_deletion(write) and not write.is_refused and len({*uids}) == 1

    def _advance(self, revision: float) -> list[Moment]:
        passed = []
        while self._moments and self._moments[0].revision <= revision:
            passed.append(moment := self._moments.popleft())
            self._note(moment.ref, moment.change.after)
        return passed

    def _note(self, ref: Ref, obj: Obj | None) -> None:
        if obj is None:
            self._world.pop(ref, None)
        elif ref.kind != "Event":
            self._world[ref] = obj
            self._by_token[dig(obj, "metadata", "uid", default="")] = ref
            if not name_of(self._identity(obj)):
                self._by_token[ref.name] = ref

    def _identity(self, obj: Obj) -> Obj:
        """A name that a person chose may well look like one that was generated."""
        if Ref.of(obj) in self._named:
            return patterns.reference(obj)
        return patterns.likeness(obj) if Ref.of(obj) in self._take.drawn else patterns.identity(obj)

    def _preludes(self, step: Obj, batch: list[Write]) -> Iterator[Obj]:
        """What a replay has to wait for, and to look up, before it can take this step."""
        for token in dict.fromkeys(placeholders.WORD.findall(str(step))):
            obj = self._world.get(self._by_token.get(token, Ref("", "", "", "")))
            if obj and token not in self._variables:
                yield self._capture(token, obj)
        for write in batch:
            if write.before and write.ref not in self._known and write.name not in self._by_token:
                self._known.add(write.ref)
                yield wording.check({"expect": patterns.reference(write.before)})
        if NOW in str(step):
            now = self._variables.name(NOW, "now")
            yield {"name": "Read the clock", "run": CLOCK, "capture": {now: "stdout"}}

    def _capture(self, token: str, obj: Obj) -> Obj:
        which, kind = self._identity(obj), obj["kind"].lower()
        if name_of(obj) in self._variables:
            which = patterns.reference(obj)
        elif not name_of(which):
            which["metadata"] |= {"deletionTimestamp": None}
        is_name = token == name_of(obj)
        name = self._variables.name(token, kind if is_name else f"{kind}_uid")
        title = "Pick a" if is_name else "Note the UID of"
        capture = {name: f"metadata.{'name' if is_name else 'uid'}"}
        return {"name": f"{title} {wording.subject(which)}", "expect": which, "capture": capture}

    def _checks(self, batch: list[Write], moments: list[Moment], end: float) -> Iterator[Obj]:
        began = batch[0].seconds
        for seconds, symptom in self._symptoms:
            if began <= seconds < end:
                yield wording.check({"expect": symptom})
        own = {write.ref: _revision(write) for write in batch if not write.is_refused}
        found = {
            ref: reaction._replace(
                before=self._steady(reaction.before), after=self._steady(reaction.after)
            )
            for ref, reaction in checks.reactions(moments, own).items()
        }
        for check in checks.chosen(found, self._world, own, began, self._identity):
            ref = Ref.of(check["expect"])
            self._known |= {ref, ref._replace(namespace=ref.namespace or "default")}
            yield wording.check(self._hide(check))

    def _steady(self, obj: Obj | None) -> Obj | None:
        """With a mark that no pattern takes up, for each text that names a generated object."""

        def marked(text: str) -> str:
            words = placeholders.WORD.findall(text)
            return patterns.UNKNOWN if any(word in self._by_token for word in words) else text

        if obj is None or obj["kind"] == "Event":
            return obj
        body: Obj = writing.with_texts(without(obj, "apiVersion", "kind", "metadata"), marked)
        tags = {part: dig(obj, "metadata", part, default={}) for part in ("annotations", "labels")}
        return obj | body | {"metadata": obj["metadata"] | writing.with_texts(tags, marked)}


def _revision(write: Write) -> int:
    version = str(dig(write.after, "metadata", "resourceVersion"))
    return int(version) if version.isdigit() else 0
