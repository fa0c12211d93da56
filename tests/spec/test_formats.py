"""`run`, `validate` and pytest tell devenv's files from others by one rule."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from devenv.spec.formats import format_of

SCENARIO = {"apiVersion": "devenv/v1", "kind": "Scenario", "name": "s", "steps": []}
FOREIGN = {"apiVersion": "example.io/v1", "kind": "Scenario", "metadata": {"name": "s"}}
QUOTING = FOREIGN | {"kind": "ConfigMap", "data": {"file": yaml.dump(SCENARIO)}}
MEANT = [
    (SCENARIO, "scenario"),
    (SCENARIO | {"kind": "Senario"}, "scenario"),
    (SCENARIO | {"apiVersion": "v1"}, "scenario"),
    ({"apiVersion": "devenv/v1", "kind": "Environment", "name": "e"}, "environment"),
    (SCENARIO | {"apiVersion": "devnev/v1", "kind": "Senario"}, "scenario"),
    (SCENARIO | {"kind": "Environment"}, "scenario"),
    (FOREIGN, "manifests"),
    (QUOTING, "manifests"),
]


@given(
    case=st.sampled_from(MEANT),
    stem=st.sampled_from(["any", "scenario", "devenv"]),
    dump=st.sampled_from([yaml.dump, json.dumps, lambda value: yaml.dump(value) + "broken: ["]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    newline=st.sampled_from(["\n", "\r\n"]),
)
def test_content_decides_however_it_is_saved(tmp_path_factory, case, stem, dump, encoding, newline):
    file = tmp_path_factory.mktemp("format") / f"{stem}.yaml"
    file.write_text(dump(case[0]), encoding=encoding, newline=newline)
    assert format_of(file) == case[1]


@pytest.mark.parametrize("content", [b"", b"\xff\xff\xff", b"- ["])
def test_the_name_decides_where_the_content_cannot(tmp_path, content):
    for stem, meant in (("scenario", "scenario"), ("devenv", "environment"), ("x", "manifests")):
        (file := tmp_path / f"{stem}.yaml").write_bytes(content)
        assert format_of(file) == meant


def test_any_document_of_a_file_may_be_the_scenario(tmp_path):
    (file := tmp_path / "x.yaml").write_text(yaml.dump_all([QUOTING, SCENARIO]))
    assert format_of(file) == "scenario"
