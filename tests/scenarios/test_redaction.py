import json
from urllib.parse import quote

from hypothesis import given
from hypothesis import strategies as st

from devenv.kube.difference import brief
from devenv.kube.redaction import HIDDEN, Redactor

CORE = "Zq9X"  # in no other text
PASSWORDS = st.text('ab&<"\\é/+', max_size=200).map(lambda rest: f"{CORE}{rest}{CORE}")


def knowing(value):
    return Redactor([{"kind": "Secret", "stringData": {"key": value}}])


@given(PASSWORDS, st.integers(16, 300))
def test_a_value_is_hidden_however_it_is_quoted_or_cut(password, width):
    as_go = json.dumps(password, ensure_ascii=False).replace("&", "\\u0026").replace("<", "\\u003c")
    cut = brief({"copy": password}, width)
    for quoted in (password, json.dumps(password), as_go, quote(password, safe=""), cut):
        told = knowing(password).text(f"before {quoted} after")
        assert CORE not in told
        assert told.startswith("before") and told.endswith("after")


def test_the_keys_of_a_file_are_no_secrets():
    for value in ("auth:\n  type: basic", '{"token": null, "x": 1}'):
        assert knowing(value).text("spec.type: null,") == "spec.type: null,"


def test_a_password_within_a_value_is_hidden_on_its_own():
    login = json.dumps({"auths": {"example.io": {"username": "reader", "password": "hunter2"}}})
    for value in (login, "db://reader:hunter2@db/app", "user=reader\npassword = hunter2"):
        assert knowing(value).text("reader has hunter2") == f"reader has {HIDDEN}"
