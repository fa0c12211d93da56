"""Each defect of the operator is real, and hides from its scenario. The sound one is sound."""

import shutil
from pathlib import Path

import pytest

from devenv.search import writing
from devenv.spec import documents
from tests.search.stores.defects import DEFECTS

pytestmark = pytest.mark.library
FOLDER = Path(__file__).with_name("stores")
PASSING = documents.read_own(FOLDER / "scenario.yaml").value
STORE = {"apiVersion": "example.io/v1", "kind": "Store", "metadata": {"name": "db"}}
CREATE, READY, DELETE, GONE = PASSING["steps"][:4]
CREATE_AGAIN, READY = PASSING["steps"][4], READY | {"within": "3s"}
DELETE, GONE, HEAL = DELETE | {"within": "3s"}, GONE | {"within": "3s"}, {"heal": "operator"}


def fault(do, resource, verb=None, name=None, **more):
    when = {"resource": resource, "verb": verb, "name": name}
    when = {key: value for key, value in when.items() if value}
    return {"fault": {"component": "operator", "when": when, "do": do, **more}}


def edit(**spec):
    return {"patch": STORE | {"spec": spec}}


def there(name, kind="ConfigMap", count=1, **body):
    pattern = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body}
    return {"expect": pattern, "count": count, "within": "3s", "for": "300ms"}


def never(kind, **fields):
    pattern = {"apiVersion": "devenv/v1", "kind": kind, "component": "operator", **fields}
    return {"expect": pattern, "count": 0, "for": "1s", "since": "then"}


MADE, THEN, NO_EXIT = [CREATE, READY], {"name": "then"}, never("Exit")
TOKENS = there("") | {
    "expect": {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"labels": {"example.io/role": "token"}},
    }
}
TERMINATING = STORE | {"metadata": {"name": "db", "deletionTimestamp": {"$regex": "."}}}
PROOFS = {
    "resize-in-two-steps": [
        *MADE,
        fault("crash", "configmaps", "delete"),
        edit(size="large"),
        there("db-volume", data={"size": "large"}) | {"within": "8s"},
    ],
    "users-seeded-once": [
        fault("crash", "secrets", "create"),
        CREATE,
        READY | {"within": "30s"},
        there("db-users"),
    ],
    "finalizer-removed-first": [*MADE, fault("crash", "stores", "update"), DELETE, GONE],
    "status-not-retried": [fault("refuse", "stores", "update", nth=2), *MADE],
    "error-unchecked": [fault("refuse", "services", "create"), CREATE | THEN, NO_EXIT],
    "cleanup-tried-once": [*MADE, fault("refuse", "configmaps", "delete"), DELETE],
    "token-made-twice": [fault("lose-reply", "configmaps", "create", nth=3), *MADE, TOKENS],
    "exists-is-an-error": [fault("lose-reply", "configmaps", "create"), *MADE],
    "password-from-cache": [
        fault("hold", "secrets"),
        CREATE | THEN,
        never("Request", verb="delete"),
    ],
    "tombstone-unhandled": [
        *MADE,
        fault("skip", "configmaps"),
        edit(replicas=0),
        READY,
        HEAL | THEN,
        NO_EXIT,
    ],
    "relist-is-silent": [
        *MADE,
        there("db-0"),
        fault("skip", "stores"),
        edit(replicas=2),
        HEAL,
        READY,
    ],
    "namesake-cleaned-up": [
        *(*MADE, DELETE, CREATE_AGAIN, READY),
        fault("stale", "stores", asOf=TERMINATING) | THEN,
        never("Request", verb="delete"),
    ],
    "replicas-from-cache": [
        *(*MADE, edit(replicas=2), there("db-1")),
        fault("stale", "stores", asOf=CREATE["name"]) | THEN,
        never("Request", verb="delete"),
    ],
    "settings-merged": [
        *MADE,
        edit(settings={"cache": None}),
        there("db-config", data={"settings": ""}),
    ],
    "service-kept": [*MADE, edit(expose=False), there("db", "Service", count=0)],
    "log-level-frozen": [*MADE, edit(logLevel="debug"), there("db-0", data={"logLevel": "debug"})],
    "optional-field-assumed": [*MADE, edit(backup={}) | THEN, NO_EXIT],
    "backup-left-behind": [
        *(*MADE, edit(backup={"keep": 2}), READY, DELETE),
        there("default.db.backup", count=0),
    ],
    "absent-is-an-error": [*MADE, edit(expose=False), READY, DELETE],
    "status-has-a-clock": [
        *(*MADE, edit(replicas=0), READY),
        there("db-volume") | THEN,
        never("Request", verb="update"),
    ],
}


def test_each_defect_shows_only_when_it_is_provoked(project):
    shutil.copytree(FOLDER, project.folder, dirs_exist_ok=True)
    hidden = {name: {"vars": {"defect": name}} for name in ("none", *DEFECTS)}
    project.write("scenario.yaml", writing.text(PASSING | {"variants": hidden}))
    for name in DEFECTS:
        variants = {"sound": None, "planted": hidden[name] | {"verdict": "failed"}}
        proof = PASSING | {"name": name, "variants": variants, "steps": PROOFS[name]}
        project.write(f"{name}.yaml", writing.text(proof))
    results = project.json("run", ".", code=None)["results"]
    assert len(results) == 3 * len(DEFECTS) + 1
    assert [(r["scenario"], r["variant"], r["reason"]) for r in results if not r["ok"]] == []
    last_steps = {r["scenario"]: len(r["steps"]) for r in results if r["variant"] == "planted"}
    assert last_steps == {name: len(steps) for name, steps in PROOFS.items()}


def test_the_sound_one_ends_well_whatever_it_meets(project):
    shutil.copytree(FOLDER, project.folder, dirs_exist_ok=True)
    steps = PASSING["steps"]
    writes = {"$regex": "create|update|delete"}
    every = {"component": "operator", "when": {"verb": writes}}
    storms = {
        do: [{"fault": every | {"do": do, "times": 100}}, *steps] for do in ("crash", "lose-reply")
    }
    # Each of these fires on the write after one that went through, and so on each write once.
    refusals = [every | {"do": "refuse", "nth": n, "optional": True} for n in range(1, 80, 2)]
    storms["refuse"] = [*({"fault": each} for each in refusals), *steps]
    for do in ("hold", "skip"):
        children = [fault(do, each) for each in ("configmaps", "secrets", "services")]
        unseen = [fault(do, "stores"), steps[6], steps[8], HEAL, steps[9]]
        storms[do] = [*children, *steps[:6], *unseen]
    for number, moment in enumerate([TERMINATING, *(steps[n]["name"] for n in (0, 3, 5))]):
        stale = [fault("stale", each, asOf=moment) for each in ("stores", "configmaps")]
        quiet = never("Request", verb=writes)
        storms[f"stale-{number}"] = [*steps, stale[0] | THEN, stale[1], HEAL, quiet]
    names = ("db-0", "db-1", "db-volume", "default.db")
    ending = [*(there(name, data={"size": "large"}) for name in names), there("db-users"), TOKENS]
    for name, storm in storms.items():
        written = PASSING | {"name": name, "steps": storm + ending}
        project.write(
            f"storms/{name}.yaml",
            writing.text(writing.rebased(written, project.folder, project.folder / "storms")),
        )
    project.run("run", "storms")
