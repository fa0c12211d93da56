import json
import signal
import time
from contextlib import asynccontextmanager

import anyio
import pytest

from devenv.concurrency import background
from devenv.environment.ready.crds import UNDISCOVERED, UNESTABLISHED, obstacle
from devenv.events import Working
from devenv.kube.client import connect
from devenv.kube.errors import Unreachable
from devenv.kube.objects import holds, name_of
from devenv.kube.resources import CRDS
from devenv.kube.transport import Transport
from tests.environment import samples

BEST_EFFORT = {"policy": "BestEffort", "timeout": "200ms"}


@pytest.fixture
def intercept(monkeypatch):
    """Await `fault(options)` before each GET of a path: no real server hangs on demand."""
    real = Transport.open

    def install(faulty_path, fault):
        @asynccontextmanager
        async def open_(self, method, path, **options):
            if (method, path) == ("GET", faulty_path):
                await fault(options)
            async with real(self, method, path, **options) as response:
                yield response

        monkeypatch.setattr(Transport, "open", open_)

    return install


async def hang(options):
    await anyio.sleep_forever()


async def refuse(options):
    raise Unreachable("connection refused")


def is_waiting(event):
    return isinstance(event, Working) and event.activity.startswith("waiting for the CRD")


@pytest.mark.parametrize("status", [{}, {"status": None}, {"status": {"conditions": None}}])
def test_a_crd_without_conditions_is_pending(status):
    crd = samples.crd("example.io", "Widget") | status
    assert obstacle(name_of(crd), {name_of(crd): crd}, set()) == UNESTABLISHED


def test_every_served_version_must_be_in_discovery(site):
    crd = site.crd(versions=("v1", "v2", "v3"))
    crd["spec"]["versions"][2]["served"] = False
    site.install(crd)
    name, group = name_of(crd), crd["spec"]["group"]
    v1, v2 = (f"{group}/v1", "widgets"), (f"{group}/v2", "widgets")

    assert obstacle(name, {name: site.get(crd)}, {v1}) == UNDISCOVERED
    assert obstacle(name, {name: site.get(crd)}, {v1, v2}) is None
    site.tool("kubectl", "get", f"widgets.v2.{group}")


def test_rejected_names_are_reported_at_once_while_discovery_hangs(site, intercept):
    site.install(site.crd(shortNames=["w"]), site.crd("Gadget"))
    intercept("/apis", hang)

    for rival in (site.crd("Wombat", shortNames=["w"]), site.crd("Gadget", shortNames=["w"])):
        site.forget()  # to prune the other rival would take discovery
        began = time.monotonic()
        result = site.install(site.crd(shortNames=["w"]), rival, state="failed")
        assert time.monotonic() - began < 20
        assert str(result.error) == (
            f"CRD {name_of(rival)} has names that the server rejects:"
            ' ShortNamesConflict: "w" is already in use'
        )


def test_a_rejected_crd_is_checked_again_until_it_is_corrected(site):
    first, rival = site.crd(shortNames=["w"]), site.crd("Gadget", shortNames=["w"])
    site.install(first)
    site.install(first, rival, state="failed")
    site.install(first, rival, state="failed")
    site.install(first, site.crd("Gadget", shortNames=["g"]))


def test_the_policies(site):
    def waiting(name, **crd_wait):
        config = site.object("ConfigMap", name)
        wait = {"crds": [f"{name}.example.io"], "timeout": 0.2, **crd_wait}
        yield {"name": name, "manifests": [config], "crdWait": wait, "needs": []}
        yield {"name": f"after-{name}", "manifests": [config], "needs": [name]}

    invalid = site.object("ConfigMap", "Not_A_Name")
    results = site.up(
        *waiting("strict", policy="strict"),
        *waiting("lenient"),
        {"name": "invalid", "manifests": [invalid, site.crd()], "needs": []},
        crdWait={"policy": "best-effort"},
    )

    assert {name: result.state for name, result in results.items()} == {
        "strict": "failed",
        "after-strict": "blocked",
        "lenient": "unverified",
        "after-lenient": "ready",
        "invalid": "failed",
    }
    assert str(results["strict"].error) == "CRD strict.example.io does not exist after 1 s"
    assert results["lenient"].crds.unverified == ["lenient.example.io"]
    assert results["lenient"].notes == ["CRD lenient.example.io does not exist after 1 s"]


@pytest.mark.parametrize("fault", [hang, refuse])
def test_crds_that_cannot_be_read(site, intercept, fault):
    intercept(CRDS.path(), fault)
    lenient, strict = site.crd(), site.crd("Gadget")

    results = site.up(
        {"name": "lenient", "manifests": [lenient], "crdWait": BEST_EFFORT},
        {"name": "strict", "manifests": [strict], "crdWait": {"timeout": 1}, "needs": []},
    )

    assert results["lenient"].state == "unverified"
    assert results["lenient"].crds.unverified == [name_of(lenient)]
    assert results["strict"].state == "failed"
    assert site.exists(lenient) and not site.exists(strict)


def test_the_deadline_holds_while_discovery_hangs(site, intercept):
    intercept("/apis", hang)
    result = site.install(site.crd(), crdWait={"timeout": 1}, state="failed")
    assert "after 1 s" in str(result.error)


def test_best_effort_does_not_hide_a_cancellation(site, intercept):
    async def cancelled_in_a_hung_read():
        async def cancel(options):
            scope.cancel()
            await anyio.sleep_forever()

        intercept("/apis", cancel)
        with anyio.CancelScope() as scope:
            component = {"name": "app", "manifests": [site.crd()]}
            return await site.bring_up(component, crdWait={"policy": "best-effort"})

    assert anyio.run(cancelled_in_a_hung_read) is None


def test_ctrl_c_ends_a_wait(site):
    wait = {"policy": "best-effort", "timeout": "1h", "crds": "nevers.example.io"}
    site.project.environment({"name": "app", "manifests": [site.crd()], "crdWait": wait})
    with site.project.start("up", "-o", "json") as process:
        next(line for line in process.stderr if "waiting for" in line)
        process.send_signal(signal.SIGINT)
        assert json.loads(process.communicate(timeout=30)[0])["exitCode"] == 130


def test_a_crd_that_a_controller_makes_later(site):
    """The controller acts on a custom resource, and a stranger adds a CRD meanwhile."""
    late, stranger = site.crd("Gadget"), site.crd("Stranger")
    objects = [site.custom(kind="Gadget"), site.custom(), site.crd()]
    component = {"name": "app", "manifests": objects, "crdWait": {"crds": [name_of(late)]}}

    async def with_a_controller():
        awaited = anyio.Event()

        async def controller():
            await awaited.wait()
            async with connect(site.workspace.kubeconfig) as client:
                assert await client.items(await client.resource_of(site.custom()))
                for crd in (stranger, late):
                    await client.apply(crd, "controller")

        def notice(event):
            if is_waiting(event) and name_of(late) in event.activity:
                awaited.set()

        async with background(controller):
            return await site.bring_up(component, on=notice)

    result = anyio.run(with_a_controller)["app"]

    assert (result.state, result.crds.added) == ("ready", [name_of(late), name_of(site.crd())])
    assert site.exists(site.custom(kind="Gadget"))


def test_a_terminating_crd_names_what_blocks_it(site, monkeypatch):
    monkeypatch.setattr("devenv.environment.apply.CRD_DELETION_SECONDS", 0.1)
    site.install(site.crd())
    site.create(site.custom("stuck", metadata={"finalizers": ["example.io/hold"]}))
    site.delete(site.crd())
    site.wait_for(site.crd(), lambda crd: holds(crd, "Terminating"))

    error = str(site.install(site.crd(), state="failed").error)

    assert f"Widget {site.name}/stuck (example.io/hold)" in error
    site.patch(site.custom("stuck"), {"metadata": {"finalizers": None}})
