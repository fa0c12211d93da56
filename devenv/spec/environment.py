"""The environment file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationInfo, model_validator

from devenv.spec.cluster import Cluster, ProviderName
from devenv.spec.fields import (
    AnyCase,
    Data,
    Labels,
    LocalPath,
    Model,
    Name,
    Names,
    OneOrMore,
    Regex,
    Sources,
    Text,
    Timeout,
    matching,
)
from devenv.spec.variables import POD_ARGS

Policy = Annotated[Literal["strict", "best-effort"], AnyCase]
Namespace = Annotated[str, matching(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?", "a namespace's name")]
Port = Annotated[int, Field(ge=1, le=65535)]
Flag = Annotated[str, matching(r"--[a-z][\w-]*(=.*)?", "a flag, as --NAME or --NAME=VALUE")]
Paths = Annotated[list[LocalPath], OneOrMore]


class CrdWait(Model):
    policy: Policy = "strict"
    timeout: Timeout = 60


class ComponentCrdWait(Model):
    policy: Policy | None = None
    timeout: Timeout | None = None
    crds: Annotated[
        list[Annotated[str, matching(r"[a-z0-9-]+(\.[a-z0-9-]+)+", "PLURAL.GROUP in lower case")]],
        OneOrMore,
    ] = Field(default_factory=list)


class Helm(Model):
    chart: str
    repo: str | None = None
    version: Text | None = None
    release: Annotated[str, matching(r"[a-z0-9][a-z0-9.-]{0,52}", "a Helm release name")] = ""
    namespace: Namespace = "default"
    values: Data = Field(default_factory=dict)
    values_files: Paths = Field(default_factory=list)


class Image(Model):
    name: Annotated[
        str, matching(r"([\w.-]+:\d+/)?[a-z0-9][\w./-]*", "an image name, without a tag")
    ]
    context: LocalPath = Field(Path(), validate_default=True)
    dockerfile: LocalPath | None = None
    build_args: dict[str, Text] = Field(default_factory=dict)
    target: str | None = None


class Ready(Model):
    http: Annotated[str, matching(r"https?://\S+", "an http:// or https:// address")] | None = None
    tcp: Port | None = None
    log: Regex | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self.one_of("http", "tcp", "log")
        return self


def _spliced(words: Any) -> Any:
    """A variable that holds a list gives a command several words, or none."""
    if not isinstance(words, list):
        return words
    return [word for item in words for word in (item if isinstance(item, list) else [item])]


Command = Annotated[list[Text], Field(min_length=1), BeforeValidator(_spliced)]


class Process(Model):
    command: Command
    working_dir: LocalPath = Field(Path(), validate_default=True)
    build: Command | None = None
    env: dict[str, Text] = Field(default_factory=dict)
    stands_in_for: (
        Annotated[str, matching(r"[a-z0-9-]+/[a-z0-9.-]+", "NAMESPACE/DEPLOYMENT")] | None
    ) = None
    webhook_port: Port | None = None
    ready: Ready | None = None
    network: Literal["host", "private"] = "host"
    watch: Paths = Field(default_factory=list)
    ignore: Names = Field(default_factory=list)

    @property
    def takes_pod_args(self) -> bool:
        return POD_ARGS in self.command

    @model_validator(mode="after")
    def _check(self) -> Self:
        others = [word for word in self.command[1:] if word != POD_ARGS]
        others += [self.command[0], *(self.build or []), *self.env.values()]
        if any(POD_ARGS in word for word in others):
            raise ValueError(f"{POD_ARGS} is several words: it stands alone, after the program")
        if self.takes_pod_args and not self.stands_in_for:
            raise ValueError(f"{POD_ARGS} needs standsInFor, which says whose pod it is")
        if self.network == "private" and not self.stands_in_for:
            raise ValueError("network: private needs standsInFor")
        return self


class ObjectPattern(Model):
    api_version: str | None = None
    kind: str
    name: str | None = None


def _exclusion(value: Any, info: ValidationInfo) -> Any:
    """Choosing the type here spares the user an error for each of the two."""
    if isinstance(value, dict):
        return ObjectPattern.model_validate(value, context=info.context)
    if isinstance(value, list) or value is None:
        raise ValueError("give a pattern of files, or {kind: KIND}")
    return str(value)


Exclusion = Annotated[str | ObjectPattern, BeforeValidator(_exclusion)]


class Component(Model):
    name: Name
    manifests: Sources | None = None
    helm: Helm | None = None
    image: Image | None = None
    process: Process | None = None
    exclude: Annotated[list[Exclusion], OneOrMore] = Field(default_factory=list)
    kustomize_flags: Annotated[list[Flag], OneOrMore] = Field(default_factory=list)
    labels: Labels = Field(default_factory=dict)
    namespace: Namespace | None = None
    needs: Names | None = None
    profiles: Names = Field(default_factory=list)
    providers: Annotated[list[ProviderName], OneOrMore] = Field(default_factory=list)
    crd_wait: ComponentCrdWait = Field(default_factory=ComponentCrdWait)
    wait: bool = True
    timeout: Timeout | None = None
    adopt: bool = False
    unserved: Literal["warn", "skip"] = "warn"

    @property
    def holder(self) -> str:
        """In whose name its objects are held. A release outlasts its component's renaming."""
        if self.helm:
            return f"{self.helm.namespace}/{self.helm.release or self.name}"
        return self.name if self.manifests is not None else ""

    @property
    def kind(self) -> str:
        return self.one_of("manifests", "helm", "image", "process")

    @property
    def excluded_files(self) -> list[str]:
        return [pattern for pattern in self.exclude if isinstance(pattern, str)]

    @property
    def excluded_objects(self) -> list[ObjectPattern]:
        return [pattern for pattern in self.exclude if isinstance(pattern, ObjectPattern)]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.kind != "manifests" and self.namespace:
            raise ValueError("namespace goes with manifests; a chart has helm.namespace")
        if self.kind != "manifests" and self.excluded_files:
            raise ValueError("excluding files goes with manifests; a chart takes {kind: KIND}")
        if self.exclude and self.kind in ("image", "process"):
            raise ValueError("exclude goes with manifests or helm")
        if self.kind != "manifests" and self.kustomize_flags:
            raise ValueError("kustomizeFlags goes with manifests")
        if self.labels and self.kind in ("image", "process"):
            raise ValueError("labels go with manifests or helm")
        if self.unserved == "skip" and self.kind in ("image", "process"):
            raise ValueError("unserved goes with manifests or helm")
        return self


class EnvironmentBody(Model):
    """What a scenario may also write in place."""

    vars: dict[str, Any] = Field(default_factory=dict)
    cluster: Cluster = Field(default_factory=Cluster)
    crd_wait: CrdWait = Field(default_factory=CrdWait)
    components: list[Component] = Field(default_factory=list)


class EnvironmentFile(EnvironmentBody):
    api_version: Literal["devenv/v1"]
    kind: Literal["Environment"]
    name: Name
