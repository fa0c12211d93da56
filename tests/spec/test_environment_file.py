import itertools
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from devenv.errors import BadInput
from devenv.kube.stages import STAGE_OF, stage
from devenv.spec import ordering
from devenv.spec.blueprint import Blueprint, Overrides, check_overrides_apply
from devenv.spec.variables import parse_assignment

HEAD = "apiVersion: devenv/v1\nkind: Environment\nname: demo\n"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(body, **overrides):
        (file := tmp_path / "devenv.yaml").write_text(HEAD + textwrap.dedent(body).lstrip("\n"))
        return Blueprint.read(file, Overrides(**overrides)).plan("demo", lambda name: 4321)

    return read


def test_all_problems_are_told_at_once_with_their_lines(plan):
    with pytest.raises(BadInput) as refusal:
        plan("""
            vars: {replicas: 1}
            cluster: {provder: embedded}
            components:
              - {name: a, manifests: x, needs: [b]}
              - name: b
                helm: {chart: c, values: {n: "${replica}"}}
              - {name: c, manifests: x, needs: [bb], crdWait: {timeout: 2h}}
              - {name: c}
        """)

    expected = [
        "devenv.yaml:5: cluster.provder: unknown key; did you mean 'provider'?",
        "devenv.yaml:7: components[0].needs: these wait for each other in a cycle",
        "devenv.yaml:9: components[1].helm.values.n: the variable 'replica' is not defined; did",
        "devenv.yaml:10: components[2].needs[0]: no component is called 'bb'; did you mean 'b'?",
        "devenv.yaml:10: components[2].crdWait.timeout: a time must be above zero and at most 1h",
        "devenv.yaml:11: components[3].name: another component is called 'c'",
        "devenv.yaml:11: components[3]: give exactly one of manifests, helm, image, process",
    ]
    for line, start in zip(str(refusal.value).splitlines(), expected, strict=True):
        assert line.startswith(start)


@pytest.mark.parametrize(
    ("body", "refusal"),
    [
        ("name: again", "devenv.yaml:4: the key 'name' appears twice"),
        ("---\na: b", "devenv.yaml:5: a second document"),
        ("vars: {a: ${b}}", 'write "${name}" in quotes'),
        ("crdWait: {timeout: 0s}", "above zero"),
        ("crdWait: {timeout: -1s}", "not a duration"),
        ("crdWait: {timeout: 1h1ms}", "at most 1h"),
        ("crdWait: {policy: lax}", "'strict' or 'best-effort'"),
        ("cluster: {nodes: [{role: worker}]}", "role: control-plane"),
        ("cluster: {helmVersion: 3.12.3}", "Helm 3.12.3 is too old"),
        ("components: {name: a}", "expected a list"),
    ],
)
def test_refusals(plan, body, refusal):
    with pytest.raises(BadInput) as error:
        plan(body)
    assert refusal in str(error.value)


@pytest.mark.parametrize("doubled", ['"${v%d}${v%d}"', '["${v%d}", "${v%d}"]'])
def test_variables_that_multiply_are_refused(plan, doubled):
    lines = "".join(f"  v{n + 1}: {doubled % (n, n)}\n" for n in range(60))
    with pytest.raises(BadInput, match="variables expand past"):
        plan(f"vars:\n  v0: {'x' * 1000}\n{lines}")


@pytest.mark.parametrize(
    ("written", "seconds"), [("1ms", 1), ("1.2s", 2), ("90", 90), ("1m30s", 90), ("1h", 3600)]
)
def test_time_outs_round_up(plan, written, seconds):
    assert plan(f"crdWait: {{timeout: {written}}}").crd_wait.timeout == seconds


def test_spellings_that_change_nothing(plan):
    read = plan("cluster: {kubernetesVersion: 1.30}\ncrdWait: {policy: BestEffort}\ncomponents:")
    assert (read.cluster.kubernetes_version, read.crd_wait.policy) == ("1.30", "best-effort")


def test_variables_keep_their_type_and_can_be_set(plan):
    body = """
        vars: {count: 1, tag: 1.10, on: yes, both: "${count}-${tag}"}
        components:
          - name: a
            helm:
              chart: c
              values: {a: "${count}", b: "v${tag}", c: "${on}", d: "${both}", e: "$${kept}",
                       f: "${cluster}:${port.web}", g: "${port.web}"}
    """
    read = plan(body, variables=dict([parse_assignment("count=3")]))
    values = read.components[0].helm.values
    assert list(values.values()) == [3, "v1.10", True, "3-1.10", "${kept}", "demo:4321", 4321]
    for misspelt in (Overrides(variables={"cuont": 1}), Overrides(profiles=("hub",))):
        with pytest.raises(BadInput):
            check_overrides_apply(misspelt, [read])


def test_a_component_that_is_switched_off_counts_as_met(plan):
    body = """
        components:
          - {name: a, manifests: x}
          - {name: hub, manifests: x, profiles: hub}
          - {name: local, manifests: x, providers: [embedded]}
          - {name: z, manifests: x, needs: [hub, local]}
    """
    assert plan(body).prerequisites == {"a": [], "z": []}
    assert plan(body, profiles=("hub",)).prerequisites == {"a": [], "hub": ["a"], "z": ["hub"]}


NAMES = "abcdef"
NEEDS = st.tuples(*[st.none() | st.lists(st.sampled_from(NAMES), max_size=2)] * len(NAMES)).map(
    lambda named: dict(zip(NAMES, named, strict=True))
)


def reachable(graph, name):
    found = list(graph[name])
    for other in found:
        found += [further for further in graph[other] if further not in found]
    return set(found)


@given(NEEDS)
def test_the_order_is_that_of_the_file_unless_needs_says_otherwise(needs):
    plain = {n: NAMES[: NAMES.index(n)] if needs[n] is None else needs[n] for n in NAMES}
    waits, cycle = ordering.prerequisites(needs), ordering.cycle(needs)

    assert bool(cycle) == any(name in reachable(plain, name) for name in NAMES)
    assert all(after in plain[name] for name, after in itertools.pairwise(cycle))
    assert all(reachable(waits, name) == reachable(plain, name) for name in NAMES)
    if not cycle:
        turns = ordering.in_turn(waits)
        assert all(set(plain[name]) <= set(turns[: turns.index(name)]) for name in NAMES)
        is_in_order = all(set(plain[name]) <= set(NAMES[: NAMES.index(name)]) for name in NAMES)
        assert (turns == [*NAMES]) == is_in_order


@given(st.permutations([*STAGE_OF, "Widget"]))
def test_objects_follow_what_they_depend_on_in_any_document_order(kinds):
    place = sorted(kinds, key=stage).index
    for chain in (
        ["Namespace", "ServiceAccount", "RoleBinding", "Deployment"],
        ["ResourceQuota", "PersistentVolumeClaim", "Pod", "ValidatingWebhookConfiguration"],
        ["CustomResourceDefinition", "Secret", "MutatingWebhookConfiguration", "Widget"],
    ):
        assert sorted(chain, key=place) == chain
