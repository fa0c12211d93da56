import re

import pytest

from devenv import api
from devenv.api import aio
from devenv.events import ignore
from devenv.kube.values import others
from devenv.transitions import subject
from devenv.transitions.survey import survey_in
from devenv.transitions.verdicts import Findings, Trial, classify
from tests import manual
from tests.project import ROOT

SAME = "self == oldSelf"


def ruled(*rules, type="string", **schema):
    return {"type": type, "x-kubernetes-validations": [{"rule": rule} for rule in rules], **schema}


def struct(*rules, required=(), **properties):
    return ruled(*rules, type="object", required=list(required), properties=properties)


def keyed(**schema):
    item = struct(required=["name", "port"], name=ruled(), port=ruled(SAME, type="integer"))
    keys = {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]}
    return {"type": "array", "maxItems": 4, "items": item, **keys, **schema}


def crd(kind, spec, **sections):
    schema = struct(required=["spec"], spec=spec, **sections)
    version = {"name": "v1", "served": True, "storage": True, "subresources": {"status": {}}}
    plural = f"{kind.lower()}s"
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.example.io"},
        "spec": {
            "group": "example.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def sample(kind, spec, **sections):
    metadata = {"name": "one", "namespace": "elsewhere", "finalizers": ["example.io/hold"]}
    identity = {"apiVersion": "example.io/v1", "kind": kind, "metadata": metadata}
    return identity | {"spec": spec, **sections}


def test_the_table_is_the_one_in_the_manual(project):
    manual.write_files(page := ROOT / "docs/transitions.md", project)
    table = project.run("transitions", "widgets.yaml", "widget.yaml").stdout
    assert f"widget.yaml\n{table}```" in page.read_text()
    assert not any(project.home.glob("environments/*"))


def test_files_in_the_wrong_order_or_of_another_kind(project):
    project.write("crd.yaml", crd("Widget", struct()))
    project.write("other.yaml", sample("Gadget", {}))
    swapped = project.json("transitions", "other.yaml", "crd.yaml", code=2)
    assert "there is no CustomResourceDefinition in other.yaml" in swapped["error"]
    other = project.run("transitions", "crd.yaml", "other.yaml", code=2)
    assert "It serves: Widget of example.io/v1" in other.stderr


@pytest.fixture(scope="module")
async def survey(shared_project):
    async def survey(*documents):
        file = shared_project.write("both.yaml", *documents)
        findings = await survey_in(environment, subject.read(file, file), ignore)
        return {found.field: found.to_json() for found in findings}

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DEVENV_HOME", str(shared_project.home))
        async with aio.temporary({"cluster": {"provider": "embedded"}}) as environment:
            yield survey


@pytest.mark.anyio
async def test_each_kind_of_field(survey):
    cases = {  # the schema, the sample's value, and the verdict
        "pattern": (ruled(pattern="^(tcp|udp)$"), "tcp", "mutable"),
        "literal": (ruled("self in ['red', 'green']"), "red", "mutable"),
        "time": (ruled(format="date-time"), "2020-01-01T00:00:00Z", "mutable"),
        "growing": (ruled("self >= oldSelf", type="integer"), 5, "mutable"),
        "top": (ruled(type="integer", minimum=0, maximum=10, multipleOf=5), 10, "mutable"),
        "onlyValue": (ruled(enum=["one"]), "one", "unknown"),
        "picky": (ruled("self.size() == 3 && self.startsWith('ab' + 'c')"), "abc", "unknown"),
        "needed": (ruled(SAME), "a", "immutable"),
        "defaulted": (ruled(SAME, default="usual"), "special", "frozen"),
        "emptied": (ruled(f"self == '' || oldSelf == '' || {SAME}"), "a", "leaky"),
        "once": (ruled(SAME), "a", "clearable"),
        "atomic": (ruled(SAME, type="array", items={"type": "integer"}, maxItems=3), [1], "leaky"),
        "ports": (keyed(minItems=1), [{"name": "web", "port": 80}], "mutable"),
        "labels": (
            ruled(type="object", maxProperties=4, additionalProperties=ruled(SAME, maxLength=9)),
            {"a.io/b": "c"},
            "mutable",
        ),
    }
    spec = struct(
        "!has(self.once) || has(oldSelf.once)",
        required=["needed", "emptied", "ports"],
        omitted=ruled(default="usual"),
        **{name: schema for name, (schema, _, _) in cases.items()},
    )
    values = {name: value for name, (_, value, _) in cases.items()}
    rows = await survey(
        crd("Gadget", spec, status=struct(id=ruled(SAME), phase=ruled())),
        sample("Gadget", values, status={"id": "a", "phase": "Up"}),
    )
    assert {field: row["verdict"] for field, row in rows.items()} == {
        **{f"spec.{name}": verdict for name, (_, _, verdict) in cases.items()},
        "spec.omitted": "mutable",
        "spec.ports[name=web].port": "leaky",
        'spec.labels["a.io/b"]': "leaky",
        "status.id": "leaky",
        "status.phase": "mutable",
    }
    assert rows["spec.growing"]["reason"] == "but not to every valid value"
    assert "failed rule" in rows["spec.picky"]["reason"]
    assert (rows["spec.omitted"]["set"], rows["spec.omitted"]["clear"]) == ("allowed", "defaulted")
    assert rows["spec.needed"]["clear"] == "required"
    assert rows["spec.ports[name=web].port"]["reason"].startswith("rename spec.ports[name=web]")


@pytest.mark.anyio
async def test_a_rule_that_refuses_every_other_update_is_not_immutability(survey):
    spec = struct("self.serial > oldSelf.serial", serial=ruled(type="integer"), note=ruled())
    rows = await survey(crd("Ticket", spec), sample("Ticket", {"serial": 1, "note": "a"}))
    assert rows["spec.note"]["verdict"] == "unknown"
    assert "an update with no change is refused" in rows["spec.note"]["reason"]


@pytest.mark.anyio
async def test_what_the_server_refuses_is_bad_input(survey):
    with pytest.raises(api.BadInput, match=r"(?s)refuses the CRD.*compilation failed"):
        await survey(crd("Broken", struct("self.nothing")), sample("Broken", {}))
    with pytest.raises(api.BadInput, match=r"refuses the sample.*spec\.sise"):
        await survey(crd("Sized", struct(size=ruled())), sample("Sized", {"sise": "a"}))


@pytest.mark.parametrize("outcome", ["allowed", "refused", "required"])
def test_nothing_is_fixed_unless_a_modification_was_refused(outcome):
    found = Findings("spec.x", Trial(outcome), Trial("unknown", "why"), Trial(outcome))
    assert classify(found) == ("unknown", "why")


@pytest.mark.parametrize("pattern", [r"^\d+(ms|s)$", "^[A-F]{2}$", "^(1s|1h)$"])
def test_trial_values_follow_the_pattern(pattern):
    values = list(others("1s", {"type": "string", "pattern": pattern}))
    assert values and "1s" not in values
    assert all(re.search(pattern, value) for value in values)


def test_a_pattern_that_python_cannot_read_still_gets_trial_values():
    assert "b" in others("a", {"type": "string", "pattern": r"^\p{L}+$"})
