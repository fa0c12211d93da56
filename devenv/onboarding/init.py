"""Writing a repository's first environment file and scenario."""

import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from devenv.errors import BadInput
from devenv.events import Emit, Notice
from devenv.host import sandbox
from devenv.host.folders import ENVIRONMENT_FILE
from devenv.onboarding import doctor, first_scenario, installation
from devenv.onboarding.programs import programs
from devenv.onboarding.proposal import Host, Proposal
from devenv.onboarding.repository import Repository, slug
from devenv.spec import scalars

SCENARIO = "scenarios/smoke.yaml"
ALTERNATIVES = {
    "embedded": "Pods are simulated. `--provider kind` runs them for real, on Docker.",
    "kind": "`--provider embedded` starts faster and needs no Docker, but simulates pods.",
}
WIDTH = 100


@dataclass
class Outcome:
    name: str
    provider: str
    reason: str
    components: list[str]
    guesses: list[str]
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


async def init(folder: Path, name: str | None, provider: str | None, emit: Emit) -> Outcome:
    if (folder / ENVIRONMENT_FILE).exists() or (folder / ENVIRONMENT_FILE).is_symlink():
        raise BadInput(
            f"there is a {ENVIRONMENT_FILE} here already, and nothing was written.",
            "Run `devenv up`, or move the file away to start afresh.",
        )
    name, repository = name or slug(folder.name), Repository(folder)
    found = programs(repository)
    chosen = await installation.choose(repository, found, name, emit)
    has_docker = not provider and not await doctor.docker_problem()
    host = Host(has_docker, has_sandbox=bool(found and await sandbox.find(emit)))
    proposal = Proposal(repository, found, chosen, host)
    provider, reason = (provider, "--provider asked for it") if provider else proposal.provider()
    script = first_scenario.script(repository, chosen, proposal, provider == "kind")
    for warning in proposal.warnings:
        emit(Notice("init", warning))
    components = [entry.component["name"] for entry in proposal.entries]
    guesses = [guess for entry in proposal.entries for guess in entry.guesses]
    outcome = Outcome(name, provider, reason, components, guesses)
    texts = {ENVIRONMENT_FILE: _environment(outcome, proposal), SCENARIO: _scenario(script)}
    for path, text in texts.items():
        try:
            (folder / path).parent.mkdir(exist_ok=True)
            with (folder / path).open("x", encoding="utf-8") as file:
                file.write(text)
            outcome.written.append(path)
        except FileExistsError:
            outcome.kept.append(path)
        except OSError as error:
            raise BadInput(f"cannot write {path}: {error.strerror}") from error
    outcome.guesses += script.guesses if SCENARIO in outcome.written else []
    return outcome


def _environment(outcome: Outcome, proposal: Proposal) -> str:
    cluster = {"provider": outcome.provider}
    if kind_file := proposal.kind_file():
        cluster["kindConfig"] = str(kind_file)
    components = [
        _comments(entry.comment, entry.guesses, 2) + _yaml([entry.component], 2)
        for entry in proposal.entries
    ]
    hint = "  # - {name: crds, manifests: [config/crd]}    # or helm, image, process\n"
    header = {"apiVersion": "devenv/v1", "kind": "Environment", "name": outcome.name}
    return "".join(
        [
            "# `devenv up` starts this environment, and `devenv up --watch` follows your edits.\n",
            _yaml(header, 0, flow=False),
            f"cluster:\n  # Chosen because {outcome.reason}.\n",
            f"  # {ALTERNATIVES[outcome.provider]}\n",
            _yaml(cluster, 2, flow=False),
            "components:\n",
            *(components or [hint]),
        ]
    )


def _scenario(script: first_scenario.Script) -> str:
    header = {"apiVersion": "devenv/v1", "kind": "Scenario", "name": "smoke"}
    header |= {"description": script.description, "environment": f"../{ENVIRONMENT_FILE}"}
    comments = _comments("`devenv run` plays this on a cluster of its own.", script.guesses, 0)
    return f"{comments}{_yaml(header, 0, flow=False)}steps:\n{_yaml(script.steps, 2)}"


def _comments(comment: str, guesses: list[str], margin: int) -> str:
    mark = f"{' ' * margin}# "
    wrapper = textwrap.TextWrapper(
        WIDTH, mark, mark, break_long_words=False, break_on_hyphens=False
    )
    return "".join(
        f"{wrapper.fill(each)}\n" for each in (comment, *(f"GUESS: {g}." for g in guesses))
    )


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """devenv reads as kubectl does, for which `y` and `1e3` are no strings."""
        style = "|" if "\n" in data else None if scalars.resolve(data) == data else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def represent_list(self, data: Any) -> yaml.SequenceNode:
        is_long = len(str(data)) > WIDTH and not any(str(word).startswith("-") for word in data)
        return self.represent_sequence("tag:yaml.org,2002:seq", data, False if is_long else None)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(str, _Dumper.represent_str)


def _yaml(value: Any, margin: int, flow: bool | None = None) -> str:
    text = yaml.dump(value, Dumper=_Dumper, sort_keys=False, default_flow_style=flow, width=WIDTH)
    return textwrap.indent(text, " " * margin)
