import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from devenv.errors import BadInput, Breakage
from devenv.host import folders
from devenv.search import writing
from devenv.spec import documents, scalars, scenario
from devenv.spec.blueprint import Overrides
from devenv.spec.variables import Variables
from tests.spec.test_yaml import SCALARS

TEXTS = (
    st.sampled_from([*SCALARS, ".inf", "", "a\n\n", " a\n", "a" * 120])
    | st.text("${}a \n:#'\"\\\x85\u2028\t-", max_size=8)
    | st.text(max_size=5)
)
NUMBERS = st.integers(-(2**63), 2**63 - 1) | st.sampled_from([0.5, 1e-7, -2.25, 1e30])
VALUES = st.recursive(
    TEXTS | NUMBERS | st.booleans() | st.none(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXTS, inner, max_size=4),
    max_leaves=12,
)


def read(text):
    return documents.parse_own(text.encode(), "written").value


@given(VALUES)
def test_a_value_is_read_back_as_it_was(value):
    written = writing.text({"steps": [{"apply": value}], "vars": value})
    assert scalars.typed(read(written)) == {"steps": [{"apply": value}], "vars": value}
    assert yaml.safe_load(written)["vars"] == value


@given(VALUES)
def test_escaped_text_is_no_variable(value):
    filled = Variables({}, int).fill(writing.escaped(value), (), lambda *why: pytest.fail(str(why)))
    assert filled == value


def test_what_fits_a_line_is_in_brackets_and_numbers_stay_as_typed():
    source = (
        "name: a\nvars: {version: 1.30, mode: 0o644, flag: y}\nsteps:\n"
        '  - expect: {kind: Node, metadata: {name: "${cluster}-worker"}}\n    count: 0\n'
        "  - run: |\n      true\n      false\n"
        f"  - apply:\n      kind: ConfigMap\n      data: {{a: {'b' * 70}}}\n"
    )
    assert writing.text(read(source)) == source


@pytest.mark.parametrize("file", sorted(folders.bundled().glob("scenarios/*/scenario.yaml")))
def test_the_library_can_be_moved(file, tmp_path):
    output = writing.Output(tmp_path / "new" / "moved.yaml")
    output.save(writing.rebased(documents.read_own(file).value, file.parent, output.file.parent))
    pairs = zip(*(scenario.read(each, Overrides()) for each in (file, output.file)), strict=True)

    def files(each):
        steps = each.preview_script.all
        named = [(s.folder, source) for s in steps for source in s.apply]
        for component in (*each.preview.components, *(s.install for s in steps if s.install)):
            named += [(component.folder, source) for source in component.manifests or []]
            if helm := component.helm:
                named += [(helm.folder, str(path)) for path in (helm.chart, *helm.values_files)]
        return [(folder / path).resolve() for folder, path in named if isinstance(path, str)]

    for original, moved in pairs:
        assert files(moved) == files(original)
        assert moved.environment_file == original.environment_file


def test_commands_stay_as_they_are_and_run_where_they_did(tmp_path):
    checks = {"reproduced": [{"run": "make check"}]}
    moved = writing.rebased(checks, tmp_path, tmp_path / "out")
    assert moved == {"workingDir": ".."} | checks
    assert writing.rebased(moved, tmp_path / "out", tmp_path / "out/a")["workingDir"] == "../.."


def test_a_long_map_that_an_alias_repeats_is_written_once():
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}}
    other, short = pod | {"metadata": {"name": "db"}}, {"a": "b"}
    value = {"steps": [{"expect": each} for each in (pod, other, short) * 2]}
    text = writing.text(value)
    assert (text.count("*pod\n"), text.count("*pod2\n"), text.count("{a: b}")) == (1, 1, 2)
    assert documents.parse_own(text.encode(), "").value == value


def test_only_its_own_file_is_replaced(tmp_path):
    ours, late = (writing.Output(tmp_path / "a.yaml") for _ in range(2))
    ours.save({"name": "first"})
    ours.save({"name": "second"}, "A comment")
    for attempt in (lambda: late.save({"name": "late"}), lambda: writing.Output(ours.file)):
        with pytest.raises(BadInput, match="already exists"):
            attempt()
    assert [file.read_text() for file in tmp_path.iterdir()] == ["# A comment\nname: second\n"]


def test_a_folder_that_has_become_a_file_is_an_error(tmp_path):
    output = writing.Output(tmp_path / "folder" / "deeper" / "a.yaml")
    (tmp_path / "folder").touch()
    with pytest.raises(Breakage, match="cannot write"):
        output.save({})
