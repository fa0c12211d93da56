"""Writing a repository's first environment file and scenario."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from devenv.errors import BadInput
from devenv.events import Emit, Notice
from devenv.host.folders import ENVIRONMENT_FILE
from devenv.onboarding import doctor
from devenv.onboarding.proposal import Proposal, propose
from devenv.onboarding.survey import Survey, slug, survey

SCENARIO = "scenarios/smoke.yaml"
ALTERNATIVES = {
    "embedded": "Pods are simulated. `--provider kind` runs them for real, on Docker.",
    "kind": "`--provider embedded` starts faster and needs no Docker, but simulates pods.",
}


@dataclass
class Outcome:
    name: str
    provider: str
    reason: str
    components: list[str]
    written: list[str]
    kept: list[str]


async def init(folder: Path, name: str | None, provider: str | None, emit: Emit) -> Outcome:
    if (folder / ENVIRONMENT_FILE).exists() or (folder / ENVIRONMENT_FILE).is_symlink():
        raise BadInput(
            f"there is a {ENVIRONMENT_FILE} here already, and nothing was written.",
            "Run `devenv up`, or move the file away to start afresh.",
        )
    name = name or slug(folder.name)
    found = await survey(folder, name, emit)
    proposal = propose(found, has_docker=not provider and not await doctor.docker_problem())
    if provider:
        proposal.provider, proposal.reason = provider, "--provider asked for it"
    for warning in proposal.warnings:
        emit(Notice("init", warning))
    components = [component["name"] for _, component in proposal.components]
    outcome = Outcome(name, proposal.provider, proposal.reason, components, [], [])
    texts = {SCENARIO: _scenario(proposal), ENVIRONMENT_FILE: _environment(name, found, proposal)}
    (folder / SCENARIO).parent.mkdir(exist_ok=True)
    for path, text in reversed(texts.items()):
        try:
            with (folder / path).open("x") as file:
                file.write(text)
            outcome.written.append(path)
        except FileExistsError:
            outcome.kept.append(path)
    return outcome


def _environment(name: str, found: Survey, proposal: Proposal) -> str:
    cluster = {"provider": proposal.provider}
    if found.kind_config:
        cluster["kindConfig"] = str(found.kind_config.relative_to(found.folder))
    components = [
        f"  # {comment}\n{_yaml([component], 2)}" for comment, component in proposal.components
    ]
    hint = "  # - {name: crds, manifests: [config/crd]}    # or helm, image, process\n"
    return "".join(
        [
            "# `devenv up` starts this environment, and `devenv up --watch` follows your edits.\n",
            f"apiVersion: devenv/v1\nkind: Environment\n{_block({'name': name})}cluster:\n",
            f"  # Chosen because {proposal.reason}.\n  # {ALTERNATIVES[proposal.provider]}\n",
            textwrap.indent(_block(cluster), "  "),
            "components:\n",
            *(components or [hint]),
        ]
    )


def _scenario(proposal: Proposal) -> str:
    return (
        "# `devenv run` plays this on a cluster of its own. Add steps that apply your resources.\n"
        "apiVersion: devenv/v1\nkind: Scenario\nname: smoke\n"
        f"description: The environment comes up.\nenvironment: ../{ENVIRONMENT_FILE}\nsteps:\n"
    ) + _yaml([{"expect": expected} for expected in proposal.expectations], 2)


def _block(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False)


def _yaml(value: Any, margin: int) -> str:
    text = yaml.safe_dump(value, sort_keys=False, default_flow_style=None, width=120)
    return textwrap.indent(text, " " * margin)
