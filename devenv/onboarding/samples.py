"""A sample of the operator's own kinds, and how to tell that the operator has acted on it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devenv.kube import built_in
from devenv.kube.objects import Obj, Ref, dig, name_of, namespace_of
from devenv.kube.resources import CRDS
from devenv.onboarding.installation import Installation
from devenv.onboarding.repository import TEST, YAML, Repository, remoteness, usable_objects, words

LARGEST_SAMPLE = 100_000
MOST_READ = 400
PLAIN = words(
    "base basic config cr default demo deploy docs example getting hello manifest minimal"
    " quickstart sample simple started world yaml yml"
)
BROKEN = words("bad broken deprecated error fail failed failing illegal invalid wrong")
FENCED = re.compile(r"^```ya?ml\n(.*?)^```", re.MULTILINE | re.DOTALL)
APPLIED = re.compile(r"(?:apply|create) +(?:\S+ +){0,3}?-f +(\S+\.ya?ml)")
KNOWN_FIELDS = {"apiVersion", "kind", "metadata"}
TYPES: dict[str, Any] = {"array": list, "boolean": bool, "integer": int, "number": int | float}
TYPES |= {"object": dict, "string": str}


@dataclass
class Sample:
    file: Path | None  # None for one that was made up
    objects: list[Obj]  # the subject, and what it may need
    subject: Obj
    crd: Obj

    @property
    def version(self) -> Obj:
        return _version(self.crd, self.subject)

    @property
    def is_namespaced(self) -> bool:
        return bool(self.crd["spec"].get("scope") == "Namespaced")

    def status(self) -> Obj | None:
        """The pattern of a status that someone has written, if the kind has any."""
        schema = dig(self.version, "schema", "openAPIV3Schema", "properties", "status")
        if dig(self.version, "subresources", "status") is None and not dig(schema, "properties"):
            return None
        default = dig(schema, "default")
        return {"$not": {"$exactly": default} if default else None}


def choose(repository: Repository, installation: Installation) -> Sample | None:
    installed = installation.objects()
    crds = {built_in.defined_by(crd): crd for crd in installation.objects(CRDS.kind)}
    taken = {(obj["kind"], name_of(obj)) for obj in installed}
    samples = []
    for file, found in _shown(repository, {group for group, _ in crds}):
        objects = [obj for obj in found if (obj["kind"], name_of(obj)) not in taken]
        own = [(obj, crds[key]) for obj in objects if (key := Ref.of(obj)[:2]) in crds]
        if not built_in.of_unknown_kinds(objects, installed) and all(_fits(*pair) for pair in own):
            samples += [Sample(file, objects, obj, crd) for obj, crd in own]
    samples = samples or [sample for crd in crds.values() if (sample := _bare(crd))]
    shown = Counter(built_in.defined_by(sample.crd) for sample in samples)
    standing = {
        key: _standing(repository, installation, crds[key]) + 3 * count / max(shown.values())
        for key, count in shown.items()
    }
    citations = _citations(repository)
    ordinary = PLAIN | words([repository.names, [*crds]])

    def rank(sample: Sample) -> tuple[Any, ...]:
        file = sample.file or Path()
        return (
            _distrust(file),
            sample.status() is None,
            _lacking(sample) - standing[built_in.defined_by(sample.crd)],
            bool(sample.version.get("deprecated")) or not sample.version.get("storage"),
            not sample.subject.get("spec"),
            -citations[file.parts[-2:]],
            len({word for word in words(file) - ordinary if not re.fullmatch(r"v\d\w*", word)}),
            len(repository.text(file)),
        )

    return min(samples, key=rank, default=None)


def _shown(repository: Repository, groups: set[str]) -> Iterator[tuple[Path, list[Obj]]]:
    """The manifests, and the blocks of Markdown, that have objects of these groups."""
    sign = re.compile(rf"""apiVersion["']?: *["']?(?:{"|".join(map(re.escape, groups))})/""")
    texts = [
        (file, text)
        for file in (repository.named(rf"{YAML}|.*\.md", TEST) if groups else [])
        for whole in [repository.text(file)]
        if len(whole) < LARGEST_SAMPLE and not words(file) & BROKEN and sign.search(whole)
        for text in (FENCED.findall(whole) if file.suffix == ".md" else [whole])
    ]
    texts.sort(key=lambda pair: (_distrust(pair[0]), len(pair[1])))
    signed = [(file, text) for file, text in texts if sign.search(text)]
    return ((file, usable_objects(text)) for file, text in signed[:MOST_READ])


def _citations(repository: Repository) -> Counter[tuple[str, ...]]:
    """How often the manual has readers apply each file, by the end of its path."""
    return Counter(
        Path(path).parts[-2:]
        for page in repository.named(r".*\.(md|mdx|rst|adoc)")
        for path in APPLIED.findall(repository.text(page)) * (2 if page == Path("README.md") else 1)
    )


def _distrust(file: Path) -> tuple[bool, bool]:
    """A page shows excerpts, and a test what is unusual."""
    return remoteness(file.parent) == TEST, file.suffix == ".md"


def placed(sample: Sample, namespace: str) -> Sample:
    """With all that has a namespace in that one."""
    objects = [
        obj | {"metadata": obj["metadata"] | {"namespace": namespace}}
        for obj in sample.objects
        if obj["kind"] != "Namespace"
    ]
    subject = next(obj for obj in objects if Ref.of(obj)[:2] == Ref.of(sample.subject)[:2])
    return (
        sample
        if namespace_of(sample.subject) == namespace
        else Sample(None, objects, subject, sample.crd)
    )


def _standing(repository: Repository, installation: Installation, crd: Obj) -> float:
    """How likely a kind is to be what the operator is about."""
    kind, plural = (str(dig(crd, "spec", "names", key)) for key in ("kind", "plural"))
    rules = [
        r for role in installation.objects("ClusterRole", "Role") for r in role.get("rules") or []
    ]
    granted = {resource for rule in rules for resource in dig(rule, "resources", default=[])}
    project = repository.mapping(Path("PROJECT")).get("resources") or []
    is_namesake = any(word in kind.lower() for word in words(repository.names) - {"operator", ""})
    return (
        2 * any(dig(each, "kind") == kind and dig(each, "controller") for each in project)
        + 2 * (f"{plural}/status" in granted)
        + is_namesake
        + kind.endswith("Run")  # of a template, which has no status worth the name
        - 3 * bool(re.search(r"(Backup|Config|Configuration|Restore|Snapshot|Template)$", kind))
        + len(re.findall(rf"\b{re.escape(kind)}\b", repository.text("README.md"))[:10]) / 10
    )


def _lacking(sample: Sample) -> int:
    """How many other objects it seems to refer to, which its file does not have."""
    named = re.findall(
        r"(?:[Ss]ecret\w*|Ref)': (?:\{[^{}]*?'name': )?'([^']+)'", str(sample.subject)
    )
    return len(set(named) - set(map(name_of, sample.objects)))


def _bare(crd: Obj) -> Sample | None:
    group, kind = built_in.defined_by(crd)
    for version in dig(crd, "spec", "versions", default=[]):
        obj = {"apiVersion": f"{group}/{dig(version, 'name')}", "kind": kind}
        for body in (Obj(spec={}), Obj()):
            if _fits(sample := obj | {"metadata": {"name": "sample"}} | body, crd):
                return Sample(None, [sample], sample, crd)
    return None


def _version(crd: Obj, obj: Obj) -> Obj:
    name = obj["apiVersion"].rpartition("/")[2]
    versions = dig(crd, "spec", "versions", default=[])
    return next((v for v in versions if dig(v, "name") == name and dig(v, "served")), {})


def _fits(obj: Obj, crd: Obj) -> bool:
    """Samples go stale, and one with a status would show nothing of the operator."""
    version = _version(crd, obj)
    schema = dig(version, "schema", "openAPIV3Schema", default={})
    is_named = re.fullmatch(r"[a-z0-9.-]+", name_of(obj))
    return bool(version and is_named and not obj.get("status")) and _conforms(
        obj, schema, KNOWN_FIELDS
    )


def _conforms(value: Any, schema: Any, known: set[str] | None = None) -> bool:
    """To the structure alone: the server has the last word on the values."""
    if value is None or not isinstance(schema, dict):
        return True
    if not isinstance(value, TYPES.get(str(schema.get("type")), object)):
        return False
    if isinstance(value, list):
        return all(_conforms(item, schema.get("items")) for item in value)
    if not isinstance(value, dict):
        return value in (schema.get("enum") or [value])
    fields, others = dig(schema, "properties", default={}), schema.get("additionalProperties")
    known = known or (KNOWN_FIELDS if schema.get("x-kubernetes-embedded-resource") else set())
    is_open = others or schema.get("x-kubernetes-preserve-unknown-fields")
    required = (key for key in schema.get("required") or [] if dig(fields, key, "default") is None)
    return all(value.get(key) is not None for key in required) and all(
        key in known or ((key in fields or is_open) and _conforms(item, fields.get(key, others)))
        for key, item in value.items()
    )
