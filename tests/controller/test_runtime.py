"""The queue and the cache, in orders of events that a whole controller meets only by chance."""

import asyncio

import anyio
import pytest
from node_readiness.model.node import Node
from node_readiness.runtime.cache import Cache, Outdated
from node_readiness.runtime.queue import WorkQueue

from devenv.concurrency import background
from devenv.kube.resources import NODES
from tests.controller.harness import DEADLINE, a_node

pytestmark = pytest.mark.anyio


async def served(queue, work, *, workers, until):
    """The names that the queue hands out, up to `until`."""
    seen, done = [], anyio.Event()

    async def reconcile(name):
        seen.append(name)
        await work(name, seen.count(name))
        if name == until:
            done.set()

    with anyio.fail_after(DEADLINE):
        async with background(lambda: queue.serve(reconcile, workers)):
            await done.wait()
    return seen


async def test_a_name_waits_once_and_the_urgent_overtake_a_sweep():
    queue = WorkQueue("node")
    for name in "abca":
        queue.add(name, urgent=False)
    for name in "dbd":
        queue.add(name)
    order = await served(queue, lambda *_: asyncio.sleep(0), workers=1, until="c")
    assert order == list("dbac")


async def test_a_name_added_while_busy_comes_again_but_never_to_two_workers():
    queue, busy = WorkQueue("node"), set()

    async def work(name, turn):
        assert name not in busy
        busy.add(name)
        queue.add("a" if turn == 1 and name == "a" else "end")
        await anyio.wait_all_tasks_blocked()
        busy.remove(name)

    queue.add("a")
    assert (await served(queue, work, workers=2, until="end"))[:3] == ["a", "a", "end"]


async def test_a_failure_is_retried_and_holds_up_no_other_name():
    queue = WorkQueue("node")

    async def work(name, turn):
        if name == "a" and turn < 3:
            raise Outdated

    queue.add("a")
    queue.add("b")
    assert await served(queue, work, workers=1, until="a") == list("abaa")


async def test_a_lagging_watch_never_takes_the_cache_back_before_its_own_writes(cluster):
    await cluster.add_nodes(a_node(labels={"step": "0"}))
    cache = Cache(cluster.client, NODES, Node.parse)
    steps = []
    cache.on_change = lambda name, before, after: steps.append(after.labels["step"])

    delayed = [await cluster.node()]
    cache.observe("one", delayed[0])
    stale = cache.items["one"]
    for step in "12":
        await cache.patch(cache.items["one"], {"metadata": {"labels": {"step": step}}})
        delayed.append(await cluster.node())
    await cluster.label("one", step="3")
    for version in [*delayed, await cluster.node()]:
        cache.observe("one", version)

    assert steps == list("0123")
    with pytest.raises(Outdated):
        await cache.patch(stale, {"metadata": {"labels": {"step": "4"}}})
