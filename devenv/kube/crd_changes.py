"""What matters in a change to a CRD."""

from collections.abc import Iterator

from devenv.kube.difference import field_changes
from devenv.kube.objects import Obj, annotations_of, dig, labels_of, without

NESTING = ("properties", "items", "additionalProperties")
RULES = "x-kubernetes-validations"


def describe(before: Obj, after: Obj) -> list[str]:
    """One line for each difference in content. Empty if there is none."""
    if (before["spec"], _marks(before)) == (after["spec"], _marks(after)):
        return []
    old, new = ({v["name"]: v for v in crd["spec"]["versions"]} for crd in (before, after))
    lines = [f"+ version {name}" for name in new if name not in old]
    lines += [f"- version {name}" for name in old if name not in new]
    for name in (name for name in new if name in old):
        lines += [f"{line} (in {name})" for line in _version_changes(old[name], new[name])]
    was, now = (without(crd["spec"], "versions") | _marks(crd) for crd in (before, after))
    return [*lines, *map(str, field_changes(was, now))] or ["~ descriptions or order"]


def _version_changes(before: Obj, after: Obj) -> Iterator[str]:
    yield from map(str, field_changes(without(before, "schema"), without(after, "schema")))
    old, new = (dict(_fields(dig(v, "schema", "openAPIV3Schema"), "")) for v in (before, after))
    for sign, these, others in (("+", new, old), ("-", old, new)):
        for path, schema in these.items():
            if path in others:
                known = [rule["rule"] for rule in others[path].get(RULES, [])]
                rules = [
                    rule["rule"] for rule in schema.get(RULES, []) if rule["rule"] not in known
                ]
                yield from (f"{sign} rule on {path or '.'}: {' '.join(r.split())}" for r in rules)
            elif _parent(path) in others:  # the fields inside it go without saying
                yield f"{sign} field {path}"
    for path in (path for path in new if path in old):
        was, now = (without(schemas[path], RULES, "description") for schemas in (old, new))
        yield from (f"{change} of {path or '.'}" for change in field_changes(was, now))


def _fields(schema: object, path: str) -> Iterator[tuple[str, Obj]]:
    if isinstance(schema, dict):
        yield path, without(schema, *NESTING)
        for name, inner in schema.get("properties", {}).items():
            yield from _fields(inner, f"{path}.{name}")
        yield from _fields(schema.get("items"), f"{path}[]")
        yield from _fields(schema.get("additionalProperties"), f"{path}.*")


def _parent(path: str) -> str:
    return path.removesuffix("[]") if path.endswith("[]") else path.rpartition(".")[0]


def _marks(crd: Obj) -> Obj:
    return {"labels": labels_of(crd), "annotations": annotations_of(crd)}
