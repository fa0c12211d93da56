"""A kubeconfig's current context, taken out of one or made into one."""

import json
from pathlib import Path
from typing import NamedTuple

import yaml

from devenv.kube.objects import Obj


class Context(NamedTuple):
    name: str
    settings: Obj  # the names of its cluster and user, and its namespace
    cluster: Obj
    user: Obj

    def as_config(self) -> Obj:
        user = self.settings.get("user") or "anonymous"
        return {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": self.name,
            "contexts": [{"name": self.name, "context": self.settings | {"user": user}}],
            "clusters": [{"name": self.settings["cluster"], "cluster": self.cluster}],
            "users": [{"name": user, "user": self.user}],
        }

    def as_text(self) -> str:
        return json.dumps(self.as_config(), indent=2, default=str)


def current(file: Path) -> Context:
    """Raises OSError, ValueError, KeyError or TypeError, as it is broken."""
    try:
        config = yaml.load(file.read_text(encoding="utf-8"), yaml.CSafeLoader)
    except yaml.YAMLError:  # whose message would quote a key
        raise ValueError("it is not YAML") from None

    def named(section: str, name: str) -> Obj:
        return {each["name"]: each[section] for each in config[f"{section}s"]}[name] or {}

    settings = named("context", config["current-context"])
    user = named("user", settings["user"]) if settings.get("user") else {}
    return Context(config["current-context"], settings, named("cluster", settings["cluster"]), user)
