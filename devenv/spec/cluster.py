"""The `cluster` of an environment file."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from devenv.host.pins import DEFAULT_HELM, DEFAULT_KUBERNETES, numbers
from devenv.spec.fields import (
    AnyCase,
    Labels,
    LocalPath,
    Model,
    OneOrMore,
    Text,
    Version,
    matching,
)
from devenv.spec.simulation import Rule

OLDEST_KUBERNETES = (1, 30)  # the first with aggregated discovery
OLDEST_HELM = (3, 13)  # the first with `--labels` and `--dry-run=server`

ProviderName = Annotated[Literal["kind", "embedded", "existing"], AnyCase]
TAINT = r"([\w./-]+)(?:=([\w.-]*))?:(NoSchedule|PreferNoSchedule|NoExecute)"
Taint = Annotated[str, matching(TAINT, "KEY[=VALUE]:EFFECT, such as example.io/new=yes:NoSchedule")]


class NodeGroup(Model):
    role: Annotated[Literal["control-plane", "worker"], AnyCase] = "worker"
    count: Annotated[int, Field(ge=0, le=5000)] = 1
    labels: Labels = Field(default_factory=dict)
    taints: Annotated[list[Taint], OneOrMore] = Field(default_factory=list)


def flag_name(written: str) -> str:
    """Kubernetes' servers read an underscore as a dash."""
    return written.removeprefix("--").replace("_", "-")


FlagName = Annotated[
    str,
    matching(r"(--)?[a-z][a-z0-9_-]*", "a flag's name alone, as in {event-ttl: 5m}"),
    AfterValidator(flag_name),
]
Flags = dict[FlagName, Text]


class ExtraArgs(Model):
    """Flags for each server of the control plane."""

    api_server: Flags = Field(default_factory=dict)
    controller_manager: Flags = Field(default_factory=dict)
    scheduler: Flags = Field(default_factory=dict)
    etcd: Flags = Field(default_factory=dict)


def _recent(version: str) -> str:
    if not version.startswith("1."):
        raise ValueError(f"there is no Kubernetes {version}; give a version such as 1.34")
    if tuple(map(int, version.split("."))) < OLDEST_KUBERNETES:
        raise ValueError(f"Kubernetes {version} is too old; use 1.30 or later")
    return version


def _recent_helm(version: str) -> str:
    given = numbers(version)
    if given < OLDEST_HELM[: len(given)]:
        raise ValueError(f"Helm {version} is too old; use 3.13 or later")
    return version


class Cluster(Model):
    provider: ProviderName = "kind"
    kubernetes_version: Annotated[Version, AfterValidator(_recent)] = DEFAULT_KUBERNETES
    helm_version: Annotated[Version, AfterValidator(_recent_helm)] = DEFAULT_HELM
    etcd_version: Version | None = None
    extra_args: ExtraArgs = Field(default_factory=ExtraArgs)
    nodes: list[NodeGroup] | None = None
    kind_config: LocalPath | None = None
    node_image: str | None = None
    context: Text | None = None
    simulate: Annotated[list[Rule], OneOrMore] = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.nodes is not None and self.kind_config:
            raise ValueError("give either nodes or kindConfig; a kind file lists its own nodes")
        if self.nodes is not None and not any(
            group.role == "control-plane" and group.count for group in self.nodes
        ):
            raise ValueError("nodes needs an entry with `role: control-plane`")
        return self
