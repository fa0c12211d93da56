"""Writing a scenario for people to read: tidy YAML, in a file that replaces nobody's."""

import glob
import itertools
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from devenv.errors import BadInput, Breakage
from devenv.host import folders
from devenv.kube.objects import NOT_YAML, Obj, dig, without
from devenv.spec import scalars
from devenv.spec.documents import shown
from devenv.spec.scenario import LISTS
from devenv.spec.variables import REFERENCE

WIDTH = 100
WORTH_AN_ALIAS = 40  # characters
TAG = "tag:yaml.org,2002:"
NEEDS_QUOTES_IN_BRACKETS = re.compile(r"[][{},:?#]")


def text(scenario: Obj) -> str:
    """Whatever fits on its line is written in brackets. devenv reads it back as it was given."""
    root = _node(scenario, {})
    for key, value in root.value:
        if key.value in LISTS and isinstance(value, yaml.SequenceNode):
            for step in value.value:
                _lay_out(step, 4, WIDTH + 1)
        elif key.value == "variants" and value.value:
            _lay_out(value, 2, WIDTH + 1)
        else:
            _lay_out(value, 2, len(key.value) + 2)
    written: str = yaml.serialize(root, Dumper=_Dumper, allow_unicode=True, width=2**30)
    return written


def escaped(value: Any) -> Any:
    """So that a scenario takes each `${…}` in it for text. A `run` step's command needs none."""
    return with_texts(value, lambda each: re.sub(r"\$\{[^{}]*\}", r"$\g<0>", each))


def with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """With every text in it changed, keys too."""
    if isinstance(value, dict):
        return {with_texts(key, change): with_texts(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    return change(value) if type(value) is str else value


class Output:
    """A file that this run makes. Each save replaces the last in one step, and nothing else."""

    def __init__(self, file: Path) -> None:
        """Raises BadInput at once if the name is taken, or no file can be made there."""
        self.file, self.is_saved = file.parent.resolve() / file.name, False
        if os.path.lexists(self.file):
            raise self._taken()
        if not folders.is_writable(self.file.parent):
            raise BadInput(f"cannot write {shown(self.file)}.", "Name a folder that you can write.")

    def save(self, scenario: Obj, comment: str = "") -> None:
        """Its paths must be right for the file's folder: see `rebased`."""
        head = "".join(f"# {line}".rstrip() + "\n" for line in comment.splitlines())
        draft = self.file.with_name(f".devenv-{secrets.token_hex(4)}.draft")
        content = (head + text(scenario)).encode()
        try:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(content)
            if not self.is_saved:
                self._claim(draft)
            draft.replace(self.file)
            self.is_saved = True
        except FileExistsError:
            raise self._taken() from None
        except OSError as error:
            raise Breakage(f"cannot write {shown(self.file)}: {error.strerror}") from error
        finally:
            with suppress(OSError):
                draft.unlink()

    def _claim(self, draft: Path) -> None:
        try:
            self.file.hardlink_to(draft)  # unlike a rename, it fails if the name is taken
        except OSError:  # or if the file system has no links
            self.file.touch(exist_ok=False)

    def _taken(self) -> BadInput:
        return BadInput(f"{shown(self.file)} already exists.", "Remove it, or give another name.")


def rebased(scenario: Obj, old: Path, new: Path) -> Obj:
    """A scenario of the folder `old`, as it must read to mean the same in the folder `new`."""
    old, new, moved = old.resolve(), new.resolve(), deepcopy(scenario)
    if old == new:
        return moved
    move = _Move(moved, old, new)
    environment = moved.get("environment")
    if isinstance(environment, dict):
        move.paths(environment.get("cluster"), "kindConfig")
        for component in environment.get("components") or []:
            move.component(component)
    elif environment:
        move.paths(moved, "environment")
    elif (nearest := folders.nearest_environment(old)) != folders.nearest_environment(new):
        moved = _with_header(moved, "environment", os.path.relpath(nearest, new))
    for step in (step for section in LISTS for step in moved.get(section) or []):
        move.paths(step, "apply")
        move.component(step.get("install"))
    if any(step.get("run") for section in LISTS for step in moved.get(section) or []):
        moved = _with_header(moved, "workingDir", moved.get("workingDir") or ".")
        move.paths(moved, "workingDir")
    return moved


def _with_header(scenario: Obj, key: str, value: str) -> Obj:
    body = {k: v for k, v in scenario.items() if k in ("vars", "variants", *LISTS)}
    return without(scenario, *body) | {key: value} | body


class _Move:
    def __init__(self, scenario: Obj, old: Path, new: Path) -> None:
        self.way_back = os.path.relpath(old, new)
        self._old, self._new = old, new
        variants = (scenario.get("variants") or {}).values()
        self._variables = [dig(each, "vars", default={}) for each in (scenario, *variants)]
        self._variables.append(dig(scenario, "environment", "vars", default={}))
        self._done: set[tuple[int, str]] = set()  # an alias puts one map in several places

    def component(self, component: Any) -> None:
        helm = dig(component, "helm", default={})
        self.paths(component, "manifests")
        self.paths(helm, "valuesFiles")
        if not dig(helm, "repo") and any(map(self._is_here, self._texts(dig(helm, "chart")))):
            self.paths(helm, "chart")
        for part, folder, *others in (
            ("image", "context", "dockerfile"),
            ("process", "workingDir", "watch"),
        ):
            if isinstance(settings := dig(component, part), dict):
                settings.setdefault(folder, ".")
                self.paths(settings, folder, *others)

    def paths(self, holder: Any, *keys: str) -> None:
        for key in keys:
            if dig(holder, key) and (id(holder), key) not in self._done:
                self._done.add((id(holder), key))
                holder[key] = self._path(holder[key])

    def _path(self, path: Any) -> Any:
        if isinstance(path, list):
            return [self._path(each) for each in path]
        if not _is_relative(path):
            return path
        if leading := REFERENCE.match(path):
            holders = [each for each in self._variables if leading[2] in each]
            if not holders or not all(_is_relative(each[leading[2]]) for each in holders):
                for holder in holders:
                    self.paths(holder, leading[2])
                return path
        if "${" in path:  # a `..` in the variable's value must not be cancelled here
            return f"{self.way_back}/{path}"
        moved = os.path.relpath(self._old / path, self._new)
        return f"./{moved}" if path.startswith(".") and not moved.startswith(".") else moved

    def _texts(self, written: Any) -> Iterator[str]:
        """What it may stand for, under any variant."""
        if isinstance(written, str) and (leading := REFERENCE.match(written)):
            values = (each.get(leading[2]) for each in self._variables)
            yield from (v + written[leading.end() :] for v in values if isinstance(v, str))
        elif isinstance(written, str):
            yield written

    def _is_here(self, path: str) -> bool:
        return _is_relative(path) and any(glob.iglob(path, root_dir=self._old))  # noqa: PTH207


def _is_relative(path: Any) -> bool:
    return isinstance(path, str) and "://" not in path and not path.startswith(("/", "~"))


class _Alias(yaml.ScalarNode):
    """It is laid out as the word that it will be."""

    def __init__(self, target: Any) -> None:
        super().__init__(TAG + "str", f"*{target.label}")
        self.target = target


def _node(value: Any, seen: dict[int, Any], key: str = "") -> Any:
    """A map that stands in several places, as an alias puts it, is written once."""
    if isinstance(value, dict):
        if id(value) in seen and _room_left(seen[id(value)], WORTH_AN_ALIAS) < 0:
            return _Alias(seen[id(value)])
        items = [(_node(k, seen), _node(v, seen, str(k))) for k, v in value.items()]
        seen[id(value)] = node = yaml.MappingNode(TAG + "map", items)
        label = re.sub(r"[^a-z0-9]", "", str(value.get("kind", key)).lower())
        vars(node)["label"] = label[:30] or "same"
        return node
    if isinstance(value, list | tuple):
        return yaml.SequenceNode(TAG + "seq", [_node(item, seen, key) for item in value])
    if isinstance(value, scalars.Unquoted):
        return _bare(str(value))
    if not isinstance(value, str):
        return _bare(yaml.representer.SafeRepresenter().represent_data(value).value)
    if "\n" in value:
        return yaml.ScalarNode(TAG + "str", value, style='"' if NOT_YAML.search(value) else "|")
    try:
        is_text = scalars.resolve(value) == value and not NOT_YAML.search(value)
    except ValueError:
        is_text = False
    return yaml.ScalarNode(TAG + "str", str(value), style=None if is_text else '"')


def _bare(word: str) -> yaml.ScalarNode:
    """With the tag that PyYAML would guess, so that it writes neither a tag nor quotes."""
    resolver: Any = yaml.resolver.Resolver()
    return yaml.ScalarNode(resolver.resolve(yaml.ScalarNode, word, (True, False)), word)


def _lay_out(node: Any, indent: int, column: int) -> None:
    """`column` is where it would begin in brackets, and `indent` where its lines would."""
    if isinstance(node, yaml.ScalarNode):
        return
    node.flow_style = _room_left(node, WIDTH - column) >= 0
    for item in () if node.flow_style else node.value:
        if isinstance(node, yaml.MappingNode):
            _lay_out(item[1], indent + 2, indent + len(item[0].value) + 2)
        else:
            _lay_out(item, indent + 2, indent + 2)


def _room_left(node: Any, room: int) -> int:
    if isinstance(node, yaml.ScalarNode):
        is_quoted = bool(node.style or NEEDS_QUOTES_IN_BRACKETS.search(node.value))
        return -1 if "\n" in node.value else room - len(node.value) - 2 * is_quoted
    parts = (p for item in node.value for p in (item if isinstance(item, tuple) else [item]))
    for part in parts:
        if (room := _room_left(part, room - 2)) < 0:
            break
    return room


class _Dumper(yaml.SafeDumper):
    def anchor_node(self, node: Any) -> None:
        super().anchor_node(getattr(node, "target", node))

    def serialize_node(self, node: Any, parent: Any, index: Any) -> None:
        super().serialize_node(getattr(node, "target", node), parent, index)

    def generate_anchor(self, node: Any) -> str:
        taken = set(self.anchors.values())
        labels = (f"{node.label}{n if n > 1 else ''}" for n in itertools.count(1))
        return next(label for label in labels if label not in taken)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def choose_scalar_style(self) -> str:
        """Double quotes, as Kubernetes' users write them, unless they would need backslashes."""
        emitter: Any = super()
        style: str = emitter.choose_scalar_style()
        return '"' if style == "'" and not {'"', "\\"} & set(self.event.value) else style  # type: ignore[union-attr]
