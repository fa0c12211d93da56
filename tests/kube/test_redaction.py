import base64
import gzip
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from devenv.kube.difference import brief
from devenv.kube.redaction import HIDDEN, Redactor, Remembered

CORE = "Zq9X"  # in no other text
PASSWORDS = st.text("ab&<\"'\\é/+ %4n", max_size=200).map(lambda rest: f"{CORE}{rest}{CORE}")
OTHERS = [{"kind": "Secret", "stringData": {"key": f"password-{n}"}} for n in range(20)]


def knowing(value, others=()):
    return Redactor([{"kind": "Secret", "stringData": {"key": value}}, *others])


@given(PASSWORDS, st.integers(16, 300), st.sampled_from([(), OTHERS]))
def test_a_value_is_hidden_however_it_is_quoted_or_cut(password, width, others):
    as_go = json.dumps(password, ensure_ascii=False).replace("&", "\\u0026").replace("<", "\\u003c")
    redactor = knowing(password, others)
    for quoted in (
        *(password, json.dumps(password), as_go, brief({"copy": password}, width)),
        *(quote(password, safe=""), quote_plus(password), quote(quote(password))),
        *(json.dumps(json.dumps(password)), html.escape(password), shlex.quote(password)),
    ):
        told = redactor.text(f"before {quoted} after")
        assert CORE not in told
        assert told.startswith("before") and told.endswith("after")


@given(st.binary(min_size=12, max_size=200), st.binary(max_size=4), st.binary(max_size=4))
def test_an_encoding_is_hidden_wherever_the_value_lies_in_it(value, before, after):
    value = CORE.encode() * 3 + value
    redactor = Redactor([{"kind": "Secret", "data": {"key": base64.b64encode(value).decode()}}])
    whole = before + value + after
    for encoded in (base64.b64encode(whole), base64.urlsafe_b64encode(whole)):
        assert encoded[8:20].decode() not in redactor.text(encoded.decode())
    assert value.hex()[:12] not in redactor.text(whole.hex())
    as_go = f"map[key:[{' '.join(map(str, value))}]]"
    assert redactor.text(as_go) == f"map[key:[{HIDDEN}]]"


def test_a_value_is_hidden_when_it_is_folded_or_wrapped():
    phrase = " ".join(f"{CORE}{n}" for n in range(40))
    assert CORE not in knowing(phrase).text(yaml.dump({"key": phrase}, width=30))
    wrapped = base64.encodebytes(f"admin:{phrase}".encode()).decode()
    assert len(knowing(phrase).text(wrapped)) < 24


@pytest.mark.parametrize("key", ["stringdata", "data", "Data", "spec"])
def test_a_secret_that_the_server_will_refuse_is_learnt(key):
    assert Redactor([{"kind": "Secret", key: {"a": "p@ssword"}}]).text("p@ssword") == HIDDEN


def test_the_keys_of_a_file_are_no_secrets():
    for value in ("metadata:\n  type: basic", '{"token": null, "x": 1}'):
        assert knowing(value).text("metadata.type: null,") == "metadata.type: null,"


def test_a_password_within_a_value_is_hidden_on_its_own():
    login = json.dumps({"auths": {"example.io": {"username": "reader", "password": "hunter2"}}})
    for value in (login, "db://reader:hunter2@db/app", "user=reader\npassword = hunter2"):
        assert knowing(value).text("reader has hunter2") == f"reader has {HIDDEN}"


def test_a_helm_release_is_hidden_unseen():
    release = base64.b64encode(gzip.compress(bytes(range(256))))
    for quoted in (release, base64.b64encode(release)):
        assert Redactor().text(quoted.decode()) == HIDDEN


@settings(max_examples=15)
@given(st.integers(1, 40_000))
def test_a_stream_hides_a_value_that_lies_across_two_chunks(size):
    text = f"{'x ' * 10_000}{CORE}-password " * 4
    chunks = [text[start : start + size + 99] for start in range(0, len(text), size + 99)]
    assert "".join(knowing(f"{CORE}-password").stream(chunks)) == f"{'x ' * 10_000}{HIDDEN} " * 4


def test_a_large_value_that_repeats_itself_is_hidden():
    panels = json.dumps([{"id": n} for n in range(5000)]).encode()
    assert knowing(panels.decode()).text(base64.b64encode(panels).decode()) == HIDDEN


def test_a_value_is_remembered_again_after_the_file_was_put_back(tmp_path):
    writer, file = Remembered(tmp_path), tmp_path / "secrets"
    writer.add([b"first"])
    earlier = file.read_bytes()
    for values in ([b"second"], [b"second"], [b"third"]):
        writer.add(values)
    assert len(file.read_bytes().split()) == 3
    file.write_bytes(earlier)
    Remembered(tmp_path).add([b"another value, which makes the file longer than it was"])
    writer.add([b"second"])
    assert b"second" in Remembered(tmp_path).news()
