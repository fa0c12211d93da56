"""The decision of what may go, on any ledger."""

import re

from hypothesis import given
from hypothesis import strategies as st

from devenv.environment.ledger import HELM, RELEASE, Claim, Entry
from devenv.environment.prune import KEEP, Action, Facts, Wanted, decide
from tests.project import ROOT

HOLDERS = ["one", "two", "ns/old", "ns/new"]
KINDS = ["ConfigMap", "Service", "Namespace", "CustomResourceDefinition", "Widget"]


def obj(entry, is_marked):
    annotations = {KEEP: "keep"} if is_marked else {}
    metadata = {"name": entry.name, "namespace": entry.namespace, "annotations": annotations}
    return {"apiVersion": entry.api_version, "kind": entry.kind, "metadata": metadata}


@st.composite
def situations(draw):
    rarely = st.sampled_from([False, False, False, True])
    entries = [Entry("v1", draw(st.sampled_from(KINDS)), "", f"n{n}") for n in range(5)]
    for entry in entries:
        for holder in draw(st.lists(st.sampled_from(HOLDERS), min_size=1, max_size=2, unique=True)):
            state = draw(st.sampled_from(["intended", "written", "dropped"]))
            entry.claims.append(Claim(holder, HELM if "/" in holder else holder, state))
    live = {entry.key: obj(entry, draw(rarely)) for entry in entries}
    stranger = obj(Entry("v1", "Secret", "", "stranger"), False)
    for name in ("old", "new"):
        entries.append(Entry(*RELEASE, "ns", name, claims=[Claim(f"ns/{name}", HELM, "written")]))
    wanted = Wanted(
        draw(st.sets(st.sampled_from(HOLDERS), max_size=2)),
        draw(st.sets(st.sampled_from(sorted(live)), max_size=1)),
        **{
            name: draw(st.booleans()) for name in ("is_complete", "data", "whole_releases", "hooks")
        },
    )
    facts = {}
    for entry in (each for each in entries if each.stale_claims(wanted.holders)):
        others = [stranger, *(o for key, o in live.items() if key != entry.key)]
        held = [] if entry.is_release else draw(st.lists(st.sampled_from(others), max_size=1))
        found = Facts(live.get(entry.key, {}), not draw(rarely), held, "a volume" * draw(rarely))
        facts[entry.key] = None if draw(rarely) else found
    return {entry.key: entry for entry in entries}, facts, wanted


def destroyed(entries, facts, decisions):
    """The keys of the objects that are deleted outright, or by Helm."""
    keys = {key for key, d in decisions.items() if d.action == Action.DELETE}
    for key, decision in decisions.items():
        if decision.action == Action.UNINSTALL:
            holder = f"ns/{entries[key].name}"
            keys |= {k for k, e in entries.items() if e.current_claims([holder])} - decision.staying
    return {key for key in keys if not entries[key].is_release and facts[key]}


@given(situations())
def test_nothing_goes_that_is_anothers_wanted_marked_or_holds_data(situation):
    entries, facts, wanted = situation
    gone = destroyed(entries, facts, decisions := decide(*situation))
    deleted = {key for key, decision in decisions.items() if decision.action == Action.DELETE}

    def is_precious(found):
        key = Entry.of(found).key
        is_claimed = key in entries and entries[key].current_claims(wanted.holders)
        return is_claimed or key in wanted.declared or found["metadata"]["annotations"]

    for key in gone:
        assert facts[key].is_ours
        assert not any(map(is_precious, [facts[key].live, *facts[key].dependents]))
        if wanted.data or not wanted.is_complete:
            assert not facts[key].data
            inside = {Entry.of(held).key for held in facts[key].dependents}
            assert all(k in entries for k in inside)
            assert key not in deleted or inside <= deleted


@given(situations())
def test_only_a_release_of_ours_is_removed_and_its_objects_follow_it(situation):
    entries, facts, wanted = situation
    decisions = decide(*situation)
    for key in (key for key in facts if entries[key].is_release and facts[key]):
        if decisions[key].action in (Action.DELETE, Action.UNINSTALL):
            assert facts[key].is_ours and (wanted.hooks or decisions[key].action == Action.DELETE)
        for member in (
            k for k, e in entries.items() if e.current_claims([f"ns/{entries[key].name}"])
        ):
            is_in_the_way = entries[member].kind == "Service" and not wanted.is_complete
            assert (
                member == key
                or is_in_the_way
                or decisions[member].action in (Action.WAIT, Action.FORGET)
            )


@given(situations())
def test_what_nobody_wants_goes_once_all_is_known(situation):
    entries, facts, wanted = situation
    objects = {key: found for key, found in facts.items() if not entries[key].is_release}
    for key, decision in decide(entries, objects, wanted).items():
        found = facts[key]
        is_needed = key in wanted.declared or entries[key].current_claims(wanted.holders)
        if found and found.is_ours and wanted.is_complete and not is_needed:
            is_plain = not (found.data or found.dependents or found.live["metadata"]["annotations"])
            assert decision.action == Action.DELETE or (not is_plain and decision.why)


def test_nothing_else_deletes_but_a_stand_in_its_own_two_kinds():
    """The proxy's control API is not the cluster."""
    package = ROOT / "devenv/environment"
    request = r'(?<!request\(workspace, )"DELETE"'
    sign = re.compile(rf'\.delete\b\(?\s*[\w.]*|"uninstall"|{request}')
    found = {
        (str(file.relative_to(package)), deletion)
        for file in package.rglob("*.py")
        for deletion in sign.findall(file.read_text())
    }
    assert found == {
        ("prune.py", ".delete("),
        ("prune.py", '"uninstall"'),
        ("stand_in/account.py", ".delete(SECRETS"),
        ("stand_in/agent.py", ".delete(endpoints.SLICES"),
        ("stand_in/takeover.py", ".delete(endpoints.SLICES"),
    }
