"""Finding scenarios by name or path, and choosing among their variants."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from devenv.errors import BadInput
from devenv.host import folders
from devenv.spec import documents
from devenv.spec import scenario as spec
from devenv.spec.blueprint import Overrides, check_overrides_apply
from devenv.spec.problems import suggestion
from devenv.spec.scenario import Scenario

LOCAL = Path("scenarios")


def files(wanted: Sequence[str]) -> list[Path]:
    """With nothing wanted: all under ./scenarios, else the bundled ones."""
    if not wanted:
        return _in_folder(LOCAL if LOCAL.is_dir() else folders.bundled() / LOCAL)
    return list(dict.fromkeys(file for each in wanted for file in _named(each)))


def load(
    wanted: Sequence[str],
    overrides: Overrides,
    *,
    environment: Path | None = None,
    variants: Sequence[str] = (),
    kubernetes_versions: Sequence[str] = (),
    helm_versions: Sequence[str] = (),
) -> list[Scenario]:
    """Each chosen variant, once for each pair of versions. Every bad file is reported at once."""
    scenarios: list[Scenario] = []
    problems = []
    kubernetes = dict.fromkeys(kubernetes_versions) or [overrides.kubernetes_version]
    helm = dict.fromkeys(helm_versions) or [overrides.helm_version]
    for file, *versions in itertools.product(files(wanted), kubernetes, helm):
        chosen = replace(overrides, kubernetes_version=versions[0], helm_version=versions[1])
        try:
            scenarios += spec.read(file, chosen, environment)
        except BadInput as problem:
            problems.append(str(problem))
    if problems:
        raise BadInput("\n".join(dict.fromkeys(problems)))
    _check_names(scenarios)
    check_overrides_apply(overrides, [scenario.preview for scenario in scenarios])
    known = dict.fromkeys(filter(None, (scenario.variant_name for scenario in scenarios)))
    for name in variants:
        if name not in known:
            raise BadInput(f"--variant {name}: no such variant; {suggestion(name, known)}")
    return [scenario for scenario in scenarios if not variants or scenario.variant_name in variants]


def shard(scenarios: list[Scenario], index: int, total: int) -> list[Scenario]:
    """The share of machine `index`, counting from 1. The order depends on the files alone."""
    if share := scenarios[index - 1 :: total]:
        return share
    raise BadInput(f"--shard {index}/{total} is empty: there are only {len(scenarios)} runs.")


def _named(wanted: str) -> list[Path]:
    path = Path(wanted)
    if path.is_file():
        return [path.resolve()]
    if path.is_dir() and (found := list(_scenario_files(path))):
        return [file for file, _ in found]
    known: dict[str, Path] = {}
    for folder in (LOCAL, folders.bundled() / LOCAL):  # the user's own come first
        for file, name in _scenario_files(folder):
            known.setdefault(name, file)
        if wanted in known:
            return [known[wanted]]
    raise BadInput(f"there is no scenario and no file {wanted!r}; {suggestion(wanted, known)}")


def _in_folder(folder: Path) -> list[Path]:
    if found := [file for file, _ in _scenario_files(folder)]:
        return found
    raise BadInput(f"there is no scenario under {folder}.", "A scenario has `kind: Scenario`.")


def _scenario_files(folder: Path) -> Iterator[tuple[Path, str]]:
    """With their names. Manifests and charts lie beside them; a broken scenario is not skipped."""
    for file in sorted(folder.rglob("*.y*ml")):
        content = documents.read_file(file) if file.is_file() else b""
        if is_scenario(content) or file.stem == "scenario":
            try:
                name = documents.parse_own(content, "").value.get("name")
            except BadInput:
                name = file.parent.name if file.stem == "scenario" else file.stem
            yield file.resolve(), str(name)


def is_scenario(content: bytes) -> bool:
    """By its text, so that a file with a syntax error or a misspelt key still counts."""
    text = content.replace(b"\0", b"")  # as UTF-16 has between ASCII letters
    is_ours = re.search(rb"apiVersion\W+devenv/", text)
    return bool(is_ours and re.search(rb"(?im)kind\W+Scenario|^steps:", text))


def _check_names(scenarios: list[Scenario]) -> None:
    files_by_name: dict[str, Path] = {}
    for scenario in scenarios:
        name = scenario.header.name
        if (first := files_by_name.setdefault(name, scenario.file)) != scenario.file:
            place = scenario.document.place(("name",))
            raise BadInput(f"{place}: {documents.shown(first)} is called {name!r} too; rename one")
