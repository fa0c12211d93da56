"""Gives the wheel's bundled environment those of devenv's sources that the Dockerfile copies."""

import shutil
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ImageSources(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # From copies: hatchling would move a file that `force_include` names, and not copy it.
        self._copies = tempfile.TemporaryDirectory()
        lines = Path(self.root, "controller/Dockerfile").read_text().splitlines()
        for line in (line for line in lines if line.startswith("COPY devenv/")):
            for name in line.split()[1:-1]:
                source, copy = Path(self.root, name), Path(self._copies.name, Path(name).name)
                (shutil.copytree if source.is_dir() else shutil.copy)(source, copy)
        build_data["force_include"][self._copies.name] = "devenv/bundled/devenv"
