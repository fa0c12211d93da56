import json
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import anyio
import pytest

from devenv.environment import secrets
from devenv.kube import credentials
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.objects import name_of
from devenv.kube.proxy import wire
from devenv.kube.watch import Mirror
from devenv.scenario.faults import injecting
from devenv.spec.faults import Fault
from tests.kube.proxy.conftest import MAPS

pytestmark = pytest.mark.anyio


@pytest.fixture
def acts():
    return []


@pytest.fixture
def inject(site, acts):
    """Arms faults on ConfigMaps. The test itself is the process, so nothing is really killed."""

    async def kill(name):
        acts.append("kill")

    async def start(name):
        acts.append("start")

    @asynccontextmanager
    async def inject(do, when=None, revision="", **fields):
        when = {"resource": "configmaps", **(when or {})}
        fault = Fault.model_validate({"component": site.name, "do": do, "when": when, **fields})
        with anyio.fail_after(30):
            async with injecting(site.workspace, kill=kill, start=start) as faults:
                await faults.arm(fault, revision)
                yield faults

    return inject


async def create(site, name):
    try:
        await site.client.create(site.a_map(name))
    except ApiError as error:
        return error.status
    except Unreachable:
        return None
    return 201


async def stored(site):
    return [*map(name_of, await site.admin.items(MAPS, site.name))]


async def fired(faults):
    while await faults.unfired():
        await anyio.sleep(0.01)


async def test_a_refused_write_never_reaches_the_server(site, inject):
    async with inject("refuse", {"verb": "create"}, code=409, nth=2, times=2) as faults:
        assert await create(site, "a") == 201
        assert "only 1 of" in (await faults.unfired())[0]
        assert [await create(site, name) for name in "bcd"] == [409, 409, 201]
        assert await faults.unfired() == []
    assert await stored(site) == ["a", "d"]
    assert site.requests("name", "code", "fault")[1] == ("b", 409, "refuse")


async def test_a_conflict_is_met_only_by_a_write_and_in_the_server_s_words(site, inject):
    await create(site, "a")
    old = await site.admin.request("GET", site.path("a"))
    await site.admin.request("PUT", site.path("a"), body=old | {"data": {"k": "v"}})
    with pytest.raises(ApiError) as real:
        await site.client.request("PUT", site.path("a"), body=old)
    async with inject("refuse", code=409):
        current = await site.client.request("GET", site.path("a"))
        with pytest.raises(ApiError) as injected:
            await site.client.request("PUT", site.path("a"), body=current)
    assert str(injected.value) == str(real.value)


async def test_a_refusal_says_what_the_fault_gives_it(site, inject):
    status = {"message": "exceeded quota", "details": {"kind": "resourcequotas"}}
    async with inject("refuse", code=403, status=status):
        refused = site.kubectl("create", "configmap", "a", "-v=8", check=False).stderr
    assert "configmap: exceeded quota" in refused
    assert "resourcequotas" in refused


async def test_the_values_of_a_refused_secret_stay_hidden(site, inject):
    as_json = {"apiVersion": "v1", "kind": "Secret", "stringData": {"key": "third-value"}}
    async with inject("refuse", {"resource": "secrets"}, times=2):
        literals = "--from-literal=a=first-value", "--from-literal=b=second-value"
        site.kubectl("create", "secret", "generic", "db", *literals, check=False)  # in protobuf
        with pytest.raises(ApiError):
            await site.client.create(as_json | {"metadata": {"name": "db"}})
    said = secrets.remembered(site.workspace).text("first-value and second-value and third-value")
    assert said == "(hidden) and (hidden) and (hidden)"


@pytest.mark.parametrize("optional", [True, False])
async def test_only_an_optional_fault_need_not_fire(inject, optional):
    async with inject("refuse", optional=optional) as faults:
        assert bool(await faults.unfired()) != optional


async def test_a_lost_reply_is_to_a_write_that_the_server_made(site, inject):
    await create(site, "a")
    async with inject("lose-reply", {"verb": "create"}):
        assert [await create(site, name) for name in "abc"] == [409, 504, 201]
    assert await stored(site) == ["a", "b", "c"]


async def test_a_crash_comes_between_the_write_and_its_reply(site, inject, acts):
    async with inject("crash", {"verb": "create", "name": "b"}) as faults:
        assert await faults.up_since() < (began := anyio.current_time())
        assert [await create(site, name) for name in "ab"] == [201, None]
        assert began < await faults.up_since() <= anyio.current_time()
        assert acts == ["kill", "start"]
        assert await create(site, "c") == 201
    assert await stored(site) == ["a", "b", "c"]


async def test_a_crash_on_the_way_up_ends_that_start_for_another(site):
    starts = []

    async def start(name):
        starts.append(name)
        if not await create(site, f"try-{len(starts)}"):
            await anyio.sleep_forever()  # a dead process never becomes ready

    async def kill(name):
        pass

    fault = Fault(component=site.name, do="crash", when={"verb": "create"}, times=2)
    with anyio.fail_after(30):
        async with injecting(site.workspace, kill=kill, start=start) as faults:
            await faults.arm(fault)
            await faults.starting(site.name, start)
            assert await stored(site) == ["try-1", "try-2", "try-3"]


async def test_faults_end_with_whoever_armed_them(site, inject):
    async with watch(site, "json") as next_event:
        async with inject("hold") as faults:
            await site.admin.create(site.a_map("a"))
            await fired(faults)
        with anyio.fail_after(10):
            assert name_of((await next_event())["object"]) == "a"


@asynccontextmanager
async def watch(site, framing, **query):
    """Gives a function that reads the next event's type and frame."""
    login = await credentials.load(site.access.kubeconfig)
    accept = wire.PROTOBUF if framing == "protobuf" else wire.JSON
    options = {
        "url": login.server + site.path(),
        "params": {"watch": "true", **query},
        "headers": [*login.headers, ("Accept", accept), ("Origin", login.server)],
        "ssl": login.tls,
    }

    async def next_event():
        if framing == "websocket":
            return json.loads(await stream.receive_str())
        if framing == "json":
            return json.loads(await stream.content.readline())
        frame = await stream.content.readexactly(
            int.from_bytes(await stream.content.readexactly(4))
        )
        obj = frame[frame.index(wire.MAGIC) :]
        kind = frame[2 : 2 + frame[1]].decode()
        return {"type": kind, "object": {"metadata": {"name": wire.identity(obj)[0]}}}

    async with aiohttp.ClientSession() as session:
        # The answer to its closing frame waits behind any event that is held.
        upgrade = partial(session.ws_connect, timeout=aiohttp.ClientWSTimeout(ws_close=0.1))
        opening = upgrade if framing == "websocket" else session.get
        async with opening(**options) as stream:
            yield next_event


@pytest.mark.parametrize("framing", ["json", "protobuf", "websocket"])
@pytest.mark.parametrize(("do", "after"), [("hold", ["ADDED", "DELETED"]), ("skip", ["ERROR"])])
async def test_an_open_watch_is_silent_until_heal(site, inject, framing, do, after):
    async with watch(site, framing, resourceVersion=await site.admin.revision()) as next_event:
        await site.admin.create(site.a_map("before", key="x" * 70_000))
        assert name_of((await next_event())["object"]) == "before"
        async with inject(do) as faults:
            assert "had an event to withhold" in (await faults.unfired())[0]
            await site.admin.create(site.a_map("a"))
            await site.admin.delete(MAPS, "a", site.name)
            await fired(faults)
            with anyio.move_on_after(0.1):
                pytest.fail(str(await next_event()))
            await faults.heal(site.name)
            assert [(await next_event())["type"] for _ in after] == after


@pytest.mark.parametrize("framing", ["json", "protobuf", "websocket"])
async def test_a_watch_cannot_resume_over_what_was_skipped(site, inject, framing):
    before = await site.admin.revision()
    async with inject("skip") as faults:
        async with watch(site, framing, resourceVersion=before):
            made = await site.admin.create(site.a_map("a"))
            await fired(faults)
        await faults.heal(site.name)
        await site.admin.create(site.a_map("b"))
        for version, first in [(before, "ERROR"), (made["metadata"]["resourceVersion"], "ADDED")]:
            async with watch(site, framing, resourceVersion=version) as next_event:
                assert (await next_event())["type"] == first


async def test_after_a_skip_a_client_lists_again_and_misses_the_states_between(site, inject):
    async with Mirror(site.client, MAPS, site.name) as mirror, inject("skip") as faults:
        await anext(mirror)
        await site.admin.apply(site.a_map("a", replicas="3"), "test")
        await site.admin.apply(site.a_map("a", replicas="2"), "test")
        async with anyio.create_task_group() as tasks:

            @tasks.start_soon
            async def heal():
                await fired(faults)
                await faults.heal(site.name)

            assert [each.after["data"] for each in await anext(mirror)] == [{"replicas": "2"}]


async def test_a_lagging_server_shows_the_past_only_to_reads_that_allow_it(site, inject, acts):
    await site.admin.create(site.a_map("old"))
    then = await site.admin.revision()
    await site.admin.delete(MAPS, "old", site.name)
    await site.admin.create(site.a_map("new"))

    async def read(name="", **params):
        return await site.client.request("GET", site.path(name), params=params)

    async with inject("stale", revision=then, asOf="a step") as faults:
        assert acts == ["kill", "start"]
        assert [*map(name_of, (await read())["items"])] == ["new"]
        with pytest.raises(ApiError, match="sendInitialEvents is forbidden"):
            await read(watch="true", sendInitialEvents="true")
        assert "allows old data" in (await faults.unfired())[0]

        listed = await read(resourceVersion="0", limit=500)
        assert [*map(name_of, listed["items"])] == ["old"]
        assert await faults.unfired() == []
        assert (await read("old", resourceVersion="0"))["kind"] == "ConfigMap"
        with pytest.raises(ApiError, match="not found"):
            await read("new", resourceVersion="0")
        since = listed["metadata"]["resourceVersion"]
        async with watch(site, "json", resourceVersion=since) as next_event:
            with anyio.move_on_after(0.1):
                pytest.fail(str(await next_event()))
            await faults.heal(site.name)
            assert [(await next_event())["type"] for _ in "12"] == ["DELETED", "ADDED"]
