"""YAML is read as kubectl reads it."""

import json
import subprocess
from contextlib import suppress

import anyio
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from devenv.errors import BadInput
from devenv.events import ignore
from devenv.host import toolchain
from devenv.host.pins import DEFAULT_KUBERNETES
from devenv.spec import documents
from devenv.spec.manifests import objects_in

HEAD = "apiVersion: example.io/v1\nkind: Sample\nmetadata: {name: a}\n"
SCALARS = """
    = << ~ null Null NULL nULL y Y n yes YES yEs No on oN OFF true True tRUE
    0 -0 +1 0555 0o644 0O7 089 08.5 0x1F 0X1f 0b101 -0b101 -0x1 1_000 _1 1__0 0_7 1e3 1E3 1e+3 1e-3
    1. 1.0 1.30 .5 -.5 ._5 .5_0 1.2.3 1e400 9223372036854775807 -9223372036854775808 22:22 1:2:3
    2024-01-01 2024-01-01T10:00:00Z 500m 1Gi . + 0x 0b e3 "y" '0555' "1e3"
""".split()  # noqa: SIM905
STRUCTURES = [
    "{1: a, 1.5: b, true: c, y: d, 0x10: e}",
    "{a: 1, a: 2}",
    "[!!str 1, !!int '2', !!float 3, !!bool 'yes', !!binary aGk=, !custom 4, ! 5]",
    "{base: &b {a: 1, b: 1}, before: {<<: *b, b: 2}, after: {b: 2, <<: *b}}",
    "{p: &p {a: 1}, q: &q {a: 2, b: 2}, both: {<<: [*p, *q]}, quoted: {'<<': *p}}",
    '"tab\\t \\u00e9 \\U0001F600"',
    "|+\n  kept\n\n",
    ">-\n  folded\n  text\n\n  more",
]


@pytest.fixture(scope="module")
def kubectl():
    binary = anyio.run(toolchain.find, "kubectl", DEFAULT_KUBERNETES, ignore)

    def spec_in(text):
        command = [binary, "label", "--local", "--kubeconfig=/dev/null", "-f-", "a=b", "-ojson"]
        done = subprocess.run(command, input=text, capture_output=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["spec"]

    return spec_in


def read(text):
    return objects_in(text if isinstance(text, bytes) else text.encode(), "f", lambda warning: None)


def assert_same(kubectl, items):
    text = HEAD + "spec:\n" + "".join(f"- {item}\n" for item in items)
    for item, ours, theirs in zip(
        items, read(text)[0]["spec"], kubectl(text.encode()), strict=True
    ):
        assert (ours, isinstance(ours, bool)) == (theirs, isinstance(theirs, bool)), item


def test_known_traps(kubectl):
    assert_same(kubectl, SCALARS + STRUCTURES)


@settings(max_examples=4)
@given(st.randoms(use_true_random=True))
def test_whatever_looks_like_a_number(kubectl, random):
    words = (
        "".join(random.choices("000118._eExob+-", k=random.randint(1, 6))) for _ in range(2000)
    )
    assert_same(kubectl, [word for word in words if word != "-"])


@given(
    st.recursive(
        st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
        max_leaves=10,
    )
)
def test_a_value_survives_being_written_and_read(value):
    text = yaml.dump({"spec": value}, default_style='"')
    assert documents.parse(text.encode(), "f", pytest.fail)[0].value == {"spec": value}


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"{}[]:,-?&*!|>'\"#\n\t \0a1", "<<: ", "---\n", "items: ", HEAD])))
def test_any_text_is_read_or_refused(pieces):
    with suppress(BadInput):
        assert all(obj["metadata"]["name"] for obj in read("".join(pieces)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_encodings_line_ends_and_empty_documents_change_nothing(encoding):
    text = HEAD + "spec: |\n  é\n  two\n"
    padded = f"---\n# nothing\n---\n{text}---\n".replace("\n", "\r\n")
    assert read(padded.encode(encoding)) == read(text)


def test_lists_are_flattened_but_not_a_kind_that_ends_in_list():
    named = {"metadata": {"name": "a"}}
    config = {"apiVersion": "v1", "kind": "ConfigMap", **named}
    typed = {"apiVersion": "v1", "kind": "ConfigMapList", "items": [named]}
    custom = {"apiVersion": "example.io/v1", "kind": "AllowList", "items": ["x"], **named}
    nested = {"apiVersion": "v1", "kind": "List", "items": [typed, custom]}

    assert read(json.dumps(nested) + json.dumps(config)) == [config, custom, config]


def test_what_the_server_added_is_dropped():
    (obj,) = read("{apiVersion: v1, kind: A, metadata: {name: a, uid: u, resourceVersion: '1'}}")
    assert obj["metadata"] == {"name": "a"}


BOMB = "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9 if n else ''}x]\n" for n in range(30))
REFUSALS = {
    "tab": ("a:\n\tb: 1", "f:2: .*plain spaces"),
    "no-break space": ("a:\N{NO-BREAK SPACE}b\nc: d", "f:2: .*no-break spaces"),
    "fence": ("```yaml\na: b\n```", "f:1: .*Markdown"),
    "no name": (f"{HEAD}---\napiVersion: v1\nkind: A", "f:5: .*no metadata.name"),
    "not an object": ("- a", "f:1: expected a Kubernetes object"),
    "items": ("{apiVersion: v1, kind: List, items: 5}", "f:1: items must be a list"),
    "infinity": ("a: .inf", "f:1: .*quote it"),
    "own alias": ("a: &a [*a]", "f:1: this alias has no anchor"),
    "latin-1": (b"a: b\nc: \xe9", "f:2: .*UTF-8"),
    "deep": ("a: " + "[" * 100_000, "f:1: .*150 levels"),
    "deep json": ('{"a":' * 100_000 + "1" + "}" * 100_000, "f:1: .*150 levels"),
    "aliases": (BOMB, "aliases expand past 16 MiB"),
}


@pytest.mark.parametrize(("text", "refusal"), REFUSALS.values(), ids=REFUSALS)
def test_refusals_give_the_line(text, refusal):
    with pytest.raises(BadInput, match=refusal):
        read(text)


@pytest.mark.parametrize("value", ["*hunter2", "'hunter2", "[hunter2]", "hunter2: x", "@hunter2"])
def test_a_refusal_does_not_quote_a_secret(value):
    with pytest.raises(BadInput) as refusal:
        read(f"apiVersion: v1\nkind: Secret\nmetadata: {{name: a}}\nstringData:\n  a: {value}\n")
    assert "hunter2" not in str(refusal.value)


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.yaml").open("wb") as file:
        file.truncate(documents.MAX_BYTES + 1)
    with pytest.raises(BadInput, match="64 MiB"):
        documents.read_file(tmp_path / "huge.yaml")
