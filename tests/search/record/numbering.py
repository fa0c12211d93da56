"""Renews the field numbers that `record` reads protobuf by, for a new release of Kubernetes.

python -m tests.search.record.numbering FOLDER    # which holds k8s.io's api and apimachinery
"""

import re
import sys
from pathlib import Path

from devenv.kube.built_in import API_VERSIONS
from devenv.search.record import protobuf

FIELD = re.compile(r"^ +(optional|repeated|map<string,) ([\w.]+)>? (\w+) = (\d+);", re.MULTILINE)
SCALARS = {"string": "text", "int32": "number", "int64": "number", "bool": "bool", "bytes": "bytes"}


def messages_in(folder):
    package = ".".join(folder.parts[-2:])
    source = "".join(file.read_text() for file in folder.glob("*.go") if ".pb." not in file.name)
    structs = dict(re.findall(r"^type (\w+) struct \{\n(.*?)^\}", source, re.MULTILINE | re.DOTALL))
    proto = (folder / "generated.proto").read_text()
    for name, body in re.findall(r"^message (\w+) \{\n(.*?)^\}", proto, re.MULTILINE | re.DOTALL):
        fields = [field(package, structs.get(name, ""), *each) for each in FIELD.findall(body)]
        yield f"{package}.{name}", fields


def field(package, struct, label, type_, name, number):
    """The Go type says what the field is called in JSON, and whether a zero is a value."""
    tags = re.findall(r'^\t(\S+) +(\S*) *`.*?json:"([^"]*)"(.*)`', struct, re.MULTILINE)
    named = [t for t in tags if re.search(rf'name={name}[,"]', t[3])]
    named = [t for t in named if f",{number}," in t[3]] or named
    named = named or [t for t in tags if t[0].lower() == name.lower()]
    _, go_type, json, _ = named[0] if named else ("", "", name, "")
    base = type_.rpartition(".")[2]
    whole = ".".join(type_.split(".")[-3:]) if "." in type_ else f"{package}.{type_}"
    type_ = SCALARS.get(type_) or (base if base in protobuf.LEAVES else whole)
    keeps_zero = go_type.startswith("*") or not re.search("omit|inline", json)
    shape = {"optional": "!" * keeps_zero, "repeated": "[]"}.get(label, "{}")
    return number, json.partition(",")[0], type_, shape


def table(root):
    folders = {root / "api" / protobuf.package_of(each).replace(".", "/") for each in API_VERSIONS}
    folders = [root / "apimachinery/pkg/apis/meta/v1", *filter(Path.exists, folders)]
    known = {name: fields for folder in folders for name, fields in messages_in(folder)}
    is_kind = {name: any(f[2] == "meta.v1.ObjectMeta" for f in known[name]) for name in known}
    wanted = [name for name in known if is_kind[name] and not name.endswith("Review")]
    for name in wanted:
        wanted += {f[2] for f in known[name] if f[2] in known} - set(wanted)
    for name in sorted(wanted):
        package = name.rpartition(".")[0] + "."
        fields = (f"{n}:{key}:{t.removeprefix(package)}{shape}" for n, key, t, shape in known[name])
        yield " ".join([name, *fields]) + "\n"


if __name__ == "__main__":
    protobuf.TABLE.write_text("".join(table(Path(sys.argv[1]))))
