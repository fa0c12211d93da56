"""Finding scenarios by name or path, and choosing among their variants."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from devenv.errors import BadInput
from devenv.host import folders
from devenv.providers.registry import capabilities_of
from devenv.spec import documents
from devenv.spec import scenario as spec
from devenv.spec.blueprint import Overrides, check_overrides_apply
from devenv.spec.formats import files_below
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
    """The share of machine `index`, counting from 1. The order is the same on each.

    Those to be skipped are dealt last: a share of nothing else would fail a suite that passes.
    """
    if share := (sorted(scenarios, key=_is_skipped) if total > 1 else scenarios)[
        index - 1 :: total
    ]:
        return share
    raise BadInput(f"--shard {index}/{total} is empty: there are only {len(scenarios)} runs.")


def _is_skipped(scenario: Scenario) -> bool:
    return bool(scenario.obstacle(capabilities_of(scenario.preview.cluster.provider)))


def _named(wanted: str) -> list[Path]:
    path = Path(wanted)
    if path.is_file():
        return [path.resolve()]
    if path.is_dir() and (found := _below(path)):
        return found
    known: dict[str, Path] = {}
    for folder in (LOCAL, folders.bundled() / LOCAL):  # the user's own come first
        for file in _below(folder):
            known.setdefault(_name_in(file), file)
        if wanted in known:
            return [known[wanted]]
    raise BadInput(f"there is no scenario and no file {wanted!r}; {suggestion(wanted, known)}")


def _in_folder(folder: Path) -> list[Path]:
    if found := _below(folder):
        return found
    raise BadInput(f"there is no scenario under {folder}.", "A scenario has `kind: Scenario`.")


def _below(folder: Path) -> list[Path]:
    return [file.resolve() for file in files_below(folder, "scenario")]


def _name_in(file: Path) -> str:
    """A broken scenario goes by its path, so that asking for it shows what is wrong."""
    try:
        return str(documents.read_own(file).value.get("name"))
    except BadInput:
        return file.parent.name if file.stem == "scenario" else file.stem


def _check_names(scenarios: list[Scenario]) -> None:
    files_by_name: dict[str, Path] = {}
    for scenario in scenarios:
        name = scenario.header.name
        if (first := files_by_name.setdefault(name, scenario.file)) != scenario.file:
            place = scenario.document.place(("name",))
            raise BadInput(f"{place}: {documents.shown(first)} is called {name!r} too; rename one")
