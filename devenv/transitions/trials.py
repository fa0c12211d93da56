"""Trying to set, modify and clear one field."""

import itertools
from collections.abc import Iterator
from typing import Any

from devenv.kube.fields import ABSENT, Field, Item, changed, schema_of, value_at
from devenv.kube.objects import Obj
from devenv.kube.values import others
from devenv.transitions.bench import Answer, Bench
from devenv.transitions.verdicts import Findings, Trial

MOST_VALUES = 200
MOST_RETRIES = 8  # of the values that were refused, after each way of clearing the field


class Trials:
    def __init__(self, bench: Bench, sample: Obj, field: Field) -> None:
        """The sample is as the server stores it, with its defaults."""
        self._bench = bench
        self._sample = sample
        self._field = field
        self._refused: list[Obj] = []  # valid in themselves, but not as updates of the sample
        self._allowed: list[Obj] = []

    async def findings(self) -> Findings:
        control = await self._play(self._sample, self._sample)
        if not control.stored:
            unknown = Trial("unknown", f"an update with no change is refused: {control.refusal}")
            return Findings(str(self._field), unknown, unknown, unknown)
        modify = await self._modify()
        leak, removal = await self._ways_round() if modify.outcome == "refused" else ("", "")
        trials = await self._set(), modify, await self._clear()
        return Findings(str(self._field), *trials, leak, removal)

    async def _modify(self) -> Trial:
        field = self._field
        refusal = invalidity = ""
        for value in itertools.islice(others(field.value, field.schema), MOST_VALUES):
            wanted = changed(self._sample, field.path, value)
            update = await self._play(self._sample, wanted)
            if update.stored:
                if self._has_other_value(update):
                    self._allowed.append(wanted)
            elif self._has_other_value(creation := await self._play(wanted)):
                self._refused.append(wanted)
                refusal = refusal or update.refusal
            else:
                invalidity = invalidity or creation.refusal
            if self._allowed and isinstance(field.value, dict | list):
                return Trial("allowed")  # what is refused within it belongs to other rows
        if self._allowed:
            return Trial("allowed", refusal)
        if refusal:
            return Trial("refused", refusal)
        return Trial("unknown", f"no other valid value was found{invalidity and ': '}{invalidity}")

    async def _clear(self) -> Trial:
        without = changed(self._sample, self._field.path, ABSENT)
        update = await self._play(self._sample, without)
        if update.stored:
            return Trial("allowed" if self._value(update) is ABSENT else "defaulted")
        creation = await self._play(without)
        if creation.stored:
            return Trial("refused", update.refusal)
        return Trial("required", creation.refusal)

    async def _set(self) -> Trial:
        """On an object made without the field or, if that is invalid, without a parent of it."""
        for around in self._field.lineage():
            without = changed(self._sample, around.path, ABSENT)
            if not (creation := await self._play(without)).stored:
                continue
            refusal = ""
            for wanted in (self._sample, *self._allowed[:1], *self._refused[:MOST_RETRIES]):
                if value_at(wanted, self._field.path) != self._value(creation):
                    update = await self._play(without, wanted)
                    if update.stored:
                        return Trial("allowed")
                    refusal = refusal or update.refusal
            return Trial("refused", refusal) if refusal else Trial("defaulted")
        return Trial("required")

    async def _ways_round(self) -> tuple[str, str]:
        """A way to another value in two updates, and a way to be rid of the field."""
        removal = ""
        for way, between in self._clearings():
            if not (cleared := await self._play(self._sample, between)).stored:
                continue
            if self._value(cleared) != self._field.value:
                removal = removal or way
            for wanted in self._refused[:MOST_RETRIES]:
                if self._has_other_value(await self._play(self._sample, between, wanted)):
                    return way, removal
        return "", removal

    def _clearings(self) -> Iterator[tuple[str, Obj]]:
        """Each way to take the field's value away, the nearest first."""
        for around in self._field.lineage():
            name, last = "it" if around is self._field else str(around), around.path[-1]
            verb = "clear" if around is self._field else "remove"
            yield f"{verb} {name}", changed(self._sample, around.path, ABSENT)
            if isinstance(last, Item):  # the last item of a list may have to stay, but not its key
                for key, value in last.keys:
                    for other in itertools.islice(others(value, schema_of(key, around.schema)), 3):
                        yield f"rename {name}", changed(self._sample, (*around.path, key), other)
            elif isinstance(around.value, str | list | dict) and around.value:
                yield f"empty {name}", changed(self._sample, around.path, type(around.value)())

    async def _play(self, first: Obj, *updates: Obj) -> Answer:
        return await self._bench.play(first, *updates, section=str(self._field.path[0]))

    def _value(self, answer: Answer) -> Any:
        return value_at(answer.stored, self._field.path)

    def _has_other_value(self, answer: Answer) -> bool:
        """Defaulting and pruning can undo a change that the server accepts."""
        return self._value(answer) not in (ABSENT, self._field.value)
