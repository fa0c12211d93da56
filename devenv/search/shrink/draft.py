"""A scenario opened up, so that all that can go has a place in it, and closed again."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from devenv.environment import sources
from devenv.errors import BadInput
from devenv.kube.objects import Obj, dig, without
from devenv.search import writing
from devenv.spec import documents
from devenv.spec.documents import Location
from devenv.spec.manifests import objects_in
from devenv.spec.scenario import LISTS, Header, Scenario
from devenv.spec.steps import shell_name

LARGEST_OPENED_BYTES = 2**17
KEYS = [field.alias for field in Header.model_fields.values()]


class Draft:
    """In `value`, a file stands as a list of its objects, a count as a list of that length, and
    the environment in place. Whatever loses nothing is written as it was.
    """

    def __init__(self, scenario: Scenario, file: Path) -> None:
        """`file` is where it will be saved."""
        self.file, self._overridden = file, set(scenario.overrides.variables)
        self._written: dict[Location, Any] = {}
        self._closers: dict[Location, Callable[[Any], Any]] = {}
        whole = dict(scenario.document.value)
        if not scenario.has_own_environment:
            whole["environment"] = os.path.relpath(
                scenario.environment_file or "", scenario.file.parent
            )
        whole = writing.rebased(whole, scenario.file.parent, file.parent)
        whole["name"] = _name_for(file) or whole["name"]  # one folder's scenarios need their own
        environment: Any = whole.get("environment")
        if scenario.environment_file:
            self._written["environment",] = environment
            environment = _in_place(scenario.environment_file, file.parent)
        whole["environment"] = self._environment(environment)
        whole["steps"] = [
            self._with_sources(step, "apply", ("steps", index))
            for index, step in enumerate(whole.get("steps") or [])
        ]
        self.value: Obj = {key: whole[key] for key in KEYS if key in whole}
        self._words = _words(self.value)

    def without(self, removed: Collection[Location]) -> Obj:
        touched = {place[:length] for place in removed for length in range(len(place))}
        opened = {place[:length] for place in self._written for length in range(len(place))}

        def closed(value: Any, at: Location) -> Any:
            if at not in touched and (at in self._written or at not in opened):
                return self._written.get(at, value)
            kept = {
                key: closed(item, (*at, key))
                for key, item in entries(value)
                if (*at, key) not in removed
            }
            left = kept if isinstance(value, dict) else list(kept.values())
            return self._closers[at](left) if at in self._closers else left

        scenario = {k: v for k, v in closed(self.value, ()).items() if v is not None}
        return self._tidied(scenario, _words(pruned(self.value, removed))) if removed else scenario

    def kept_steps(self, removed: Collection[Location]) -> list[int]:
        return [i for i in range(len(self.value["steps"])) if ("steps", i) not in removed]

    def _environment(self, body: Obj) -> Obj:
        body = dict(body)
        components = body.get("components") or []
        if not all(isinstance(each, dict) for each in components):  # a variable holds some
            self._written["environment", "components"], body["components"] = components, []
        elif components:
            self._closers["environment", "components"] = _needing_each_other
            is_own = ("environment",) not in self._written
            body["components"] = [
                self._with_sources(each, "manifests", ("environment", "components", index))
                if is_own and not each.get("exclude")
                else each
                for index, each in enumerate(components)
            ]
        if isinstance(groups := dig(body, "cluster", "nodes"), list):
            body["cluster"] = body["cluster"] | {"nodes": [*map(self._nodes, enumerate(groups))]}
        return body

    def _nodes(self, numbered: tuple[int, Any]) -> Any:
        index, group = numbered
        if not str(count := dig(group, "count")).isdigit():
            return group
        at = ("environment", "cluster", "nodes", index, "count")
        self._written[at], self._closers[at] = count, len
        return group | {"count": [None] * int(count)}

    def _with_sources(self, holder: Obj, key: str, at: Location) -> Obj:
        if not (written := holder.get(key)):
            return holder
        at = (*at, key)
        self._written[at], self._closers[at] = written, _spliced
        listed = written if isinstance(written, list) else [written]
        return holder | {key: [self._source(each, (*at, n)) for n, each in enumerate(listed)]}

    def _source(self, source: Any, at: Location) -> Any:
        """A folder as its files, and a file as its objects."""
        if not isinstance(source, str) or "${" in source:
            return source
        with suppress(BadInput, OSError):  # an earlier step may make it
            found = sources.expand([source], self.file.parent)
            if len(found) > 1:
                self._written[at] = source
                paths = [os.path.relpath(path, self.file.parent) for path in found]
                return [self._source(path, (*at, n)) for n, path in enumerate(paths)]
            (file,) = found
            is_file = isinstance(file, Path) and file.is_file()
            if is_file and file.stat().st_size <= LARGEST_OPENED_BYTES:
                objects = objects_in(documents.read_file(file), source)
                if objects and not _holds_secret(objects):
                    self._written[at] = source
                    return writing.escaped(objects)
        return source

    def _tidied(self, scenario: Obj, words: set[str]) -> Obj:
        """A variable or a profile that has lost its last use would be refused as misspelt."""

        def is_used(name: str) -> bool:
            forms = {name, shell_name(name)}
            return bool(forms & words or not forms & self._words or name in self._overridden)

        def tidied(holder: Obj) -> Obj:
            kept = {k: v for k, v in (holder.get("vars") or {}).items() if is_used(k)}
            profiles = [*filter(is_used, _listed(holder.get("profiles")))]
            left = {"vars": kept, "profiles": profiles}
            return {k: left.get(k, v) for k, v in holder.items() if left.get(k, True)}

        if variants := scenario.get("variants"):
            scenario = scenario | {"variants": {k: v and tidied(v) for k, v in variants.items()}}
        has_command = any(step.get("run") for key in LISTS for step in scenario.get(key) or [])
        return tidied(scenario if has_command else without(scenario, "workingDir"))


def entries(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        return iter(value.items())
    return enumerate(value if isinstance(value, list) else [])


def pruned(value: Any, removed: Collection[Location], at: Location = ()) -> Any:
    if not isinstance(value, dict | list):
        return value
    kept = {k: pruned(v, removed, (*at, k)) for k, v in entries(value) if (*at, k) not in removed}
    return kept if isinstance(value, dict) else list(kept.values())


def _name_for(file: Path) -> str:
    stem = file.parent.name if file.stem == "scenario" else file.stem
    return re.sub(r"[^\w.-]+", "-", stem, flags=re.ASCII).lstrip("-._")[:63]


def _in_place(file: Path, folder: Path) -> Obj:
    """Empty if it holds a Secret, which must not move into a file that people share."""
    body = without(documents.read_own(file).value, "apiVersion", "kind", "name")
    moved: Obj = writing.rebased({"environment": body}, file.parent, folder)["environment"]
    return {"vars": moved.get("vars")} if _holds_secret(body) else moved


def _holds_secret(value: Any) -> bool:
    is_secret = dig(value, "kind") == "Secret" and {"data", "stringData"} & value.keys()
    return bool(is_secret) or any(_holds_secret(item) for _, item in entries(value))


def _words(scenario: Obj) -> set[str]:
    """Among them the name of each variable and profile that is used."""
    holders = [scenario, *(scenario.get("variants") or {}).values()]
    values = [[*dig(holder, "vars", default={}).values()] for holder in holders]
    text = json.dumps([without(scenario, "name", "description", "vars", "variants"), values])
    text = text.replace("\\n", " ")
    profiles = [dig(c, "profiles") for c in dig(scenario, "environment", "components", default=[])]
    used = re.findall(r"\$\{([^{}]*)\}", text) + re.findall(r"\$\{?(\w+)", text)
    declared = dig(scenario, "environment", "vars", default={})
    return {*used, *declared, *(name for each in profiles for name in _listed(each))}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _spliced(opened: list[Any]) -> Any:
    def flat(items: list[Any]) -> list[Any]:
        return [x for item in items for x in (flat(item) if isinstance(item, list) else [item])]

    return found[0] if len(found := flat(opened)) == 1 else found


def _needing_each_other(components: list[Obj]) -> list[Obj]:
    names = {each["name"] for each in components}
    return [
        each | {"needs": [name for name in needs if name in names]}
        if not names.issuperset(needs := _listed(each.get("needs")))
        else each
        for each in components
    ]
