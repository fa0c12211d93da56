"""A repository's files, read only when asked for. Paths are relative to its folder."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from devenv.errors import BadInput
from devenv.host.source_files import LITTER
from devenv.kube.objects import Obj
from devenv.spec import documents
from devenv.spec.manifests import objects_in

# Other people's code, and what builds leave. These are never entered.
FOREIGN = re.compile(r"\..*|_.*put|dist|site-packages|target|third[_-]party|vendor.*|venv")
TESTS = re.compile(
    r"(.*[-_])?(e2e|tests?|testing|testdata|fixtures?|integration|conformance)([-_].*)?"
    r"|acceptance|bench(marks?)?|chainsaw|ci|kuttl|mocks?|molecule|scenarios|scorecard",
    re.IGNORECASE,
)
EXTRAS = re.compile(
    r"(.*[-_])?(examples?|samples?|demos?|docs?|documentation|tutorials?)([-_].*)?"
    r"|archive|bundles?|catalog|contrib|experimental|hack|legacy|olm.*|releases?|scripts|tools"
    r"|(web)?site",
    re.IGNORECASE,
)
PRODUCT, EXTRA, TEST = range(3)
OPERATOR_WORDS = {"controller", "manager", "operator"}
YAML = r".*\.ya?ml"


class Repository:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = sorted(_walk(folder), key=lambda file: (len(file.parts), file))
        self._texts: dict[Path, str] = {}
        self._objects: dict[Path, list[Obj]] = {}

    def named(self, pattern: str, within: int = EXTRA) -> list[Path]:
        """The files whose name matches, the product's own first and then the shallowest."""
        matches = re.compile(pattern).fullmatch
        found = (f for f in self.files if matches(f.name) and remoteness(f.parent) <= within)
        return sorted(found, key=lambda file: remoteness(file.parent))

    def has(self, path: Path | str) -> bool:
        return os.path.exists(self.folder / path)  # noqa: PTH110 (Path's raises for a long name)

    def text(self, file: Path | str) -> str:
        """Empty if it cannot be read."""
        if (file := Path(file)) not in self._texts:
            self._texts[file] = ""
            with suppress(BadInput):
                content = documents.read_file(self.folder / file)
                self._texts[file] = content.decode("utf-8-sig", "replace").replace("\r\n", "\n")
        return self._texts[file]

    def find(self, file: Path | str, pattern: str) -> str:
        """The first match's last group, or else all of it. Empty if there is none."""
        match = re.search(pattern, self.text(file), re.MULTILINE)
        return match[match.lastindex or 0] if match else ""

    def mapping(self, file: Path) -> Obj:
        """The keys and values of a YAML or JSON file. Empty if it is something else."""
        with suppress(BadInput, IndexError):
            if isinstance(value := documents.parse(self.text(file).encode(), "")[0].value, dict):
                return value
        return {}

    def mentions(self, file: Path, *kinds: str) -> bool:
        """Whether it may hold such an object: much quicker than parsing it."""
        return bool(self.find(file, rf"""kind["']?: *["']?(?:{"|".join(kinds)})\b"""))

    def objects(self, file: Path) -> list[Obj]:
        if file not in self._objects:
            self._objects[file] = usable_objects(self.text(file))
        return self._objects[file]

    def locate(self, path: str) -> Path | None:
        """The file that an image has at this path: the one that ends most like it."""
        parts = Path(path).parts
        files = self.named(re.escape(Path(path).name))
        endings = (parts[start:] for start in range(len(parts)))
        return next((f for end in endings for f in files if f.parts[-len(end) :] == end), None)

    @cached_property
    def names(self) -> list[str]:
        """What the project calls itself. A clone's folder may have any name."""
        names = [
            self.find("PROJECT", r"^projectName: *(\S+)"),
            self.find("go.mod", r"^module +(?:\S*/)?(?!v\d+$)([\w.-]+)(?:/v\d+)?$"),
            self.find(".git/config", r"^\s*url = .*/([\w.-]+?)(?:\.git)?/?$"),
            self.folder.name,
        ]
        return [name for name in names if name]

    def likeness(self, name: str) -> float:
        """Of a name to the project's, from 0 to 1."""
        own = words(name)
        return max(len(own & words(n)) / len(own | words(n) or {""}) for n in self.names or [""])


def remoteness(folder: Path) -> int:
    """Whether it is part of the PRODUCT, an EXTRA such as an example, or a TEST."""
    parts = [part for part in folder.parts if not part.endswith(("-controller", "-operator"))]
    if any(map(TESTS.fullmatch, parts)):
        return TEST
    return EXTRA if any(map(EXTRAS.fullmatch, parts)) else PRODUCT


def usable_objects(text: str) -> list[Obj]:
    """Empty for YAML of another sort, and for a template that a script fills in."""
    with suppress(BadInput):
        objects = objects_in(text.encode(), "")
        return [] if any(map(_is_template, objects)) else objects
    return []


def _is_template(obj: Obj) -> bool:
    name, namespace = obj["metadata"]["name"], obj["metadata"].get("namespace") or ""
    return bool(re.search(r"[{<$]|__", name) or not re.fullmatch(r"[a-z0-9-]*", str(namespace)))


def words(text: object) -> set[str]:
    """In lower case and in the singular."""
    return {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+", str(text).lower())}


def slug(text: str) -> str:
    """A name that fits an environment, a component or a release."""
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:30].strip("-") or "operator"


def _walk(top: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(top):
        folders[:] = [f for f in folders if not (FOREIGN.fullmatch(f) or LITTER.fullmatch(f))]
        relative = Path(parent).relative_to(top)
        yield from (relative / name for name in files if Path(parent, name).is_file())
