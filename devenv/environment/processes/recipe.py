"""A process as the last `up` worked it out, so that other commands need no file and no options."""

import json
from dataclasses import dataclass

from devenv.errors import BadInput
from devenv.host.folders import write_private
from devenv.host.workspace import Workspace
from devenv.spec.environment import Process
from devenv.spec.problems import suggestion

FILE = "recipe.json"
VERSION = 1


@dataclass(frozen=True)
class Recipe:
    name: str
    process: Process
    timeout: float
    ports: dict[str, int]  # every ${port.NAME}
    own_ports: list[int]  # those of them that no other process serves

    def save(self, workspace: Workspace) -> None:
        process = self.process.model_dump(mode="json", by_alias=True, exclude_none=True)
        stored = vars(self) | {"version": VERSION, "process": process}
        write_private(workspace.process(self.name).folder / FILE, json.dumps(stored))

    @classmethod
    def load(cls, workspace: Workspace, name: str) -> "Recipe":
        known = {file.parent.name: file for file in workspace.processes.glob(f"*/{FILE}")}
        if (
            name in known
            and (stored := json.loads(known[name].read_bytes())).pop("version") == VERSION
        ):
            return cls(**stored | {"process": Process.model_validate(stored["process"])})
        hint = f"; {suggestion(name, known)}" if known else "."
        raise BadInput(
            f"the last `devenv up` reached no process {name!r}{hint}",
            "Only a `process` component has one, and only once `devenv up` has got to it.",
        )
