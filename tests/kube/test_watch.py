import anyio
import pytest
from anyio.abc import SocketAttribute

from devenv.concurrency import background
from devenv.host.streams import splice
from devenv.kube.built_in import namespace_named
from devenv.kube.client import connect
from devenv.kube.errors import Unreachable
from devenv.kube.kubeconfig import current
from devenv.kube.objects import name_of
from devenv.kube.resources import NAMESPACES
from devenv.kube.watch import Mirror

pytestmark = pytest.mark.anyio


async def test_a_watch_that_is_cut_off_resumes_unless_the_server_has_gone(plane, tmp_path):
    context, connections = current(plane.kubeconfig), []

    async def relay(caller):
        port = int(context.cluster["server"].rpartition(":")[2])
        with anyio.CancelScope() as connection:
            connections.append(connection)
            await splice(caller, await anyio.connect_tcp("127.0.0.1", port))

    def cut():
        for connection in connections:
            connection.cancel()

    async def created(name):
        await admin.create(namespace_named(name))
        return [name_of(change.latest) for change in await anext(mirror)]

    balancer = await anyio.create_tcp_listener(local_host="127.0.0.1")
    address = {"server": f"https://127.0.0.1:{balancer.extra(SocketAttribute.local_port)}"}
    (file := tmp_path / "config").write_text(
        context._replace(cluster=context.cluster | address).as_text()
    )
    async with (
        connect(plane.kubeconfig) as admin,
        connect(file) as client,
        Mirror(client, NAMESPACES) as mirror,
    ):
        async with balancer, background(lambda: balancer.serve(relay)):
            await anext(mirror)
            assert await created("before-the-cut") == ["before-the-cut"]
            cut()
            assert await created("after-the-cut") == ["after-the-cut"]
        with pytest.raises(Unreachable):
            await anext(mirror)


async def test_a_name_may_hold_the_signs_of_a_selector(plane):
    name = "cn=admins,ou=a\\b"
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole"}
    async with connect(plane.kubeconfig) as client:
        await client.create(role | {"metadata": {"name": name}})
        async with Mirror(client, await client.resource_of(role), name=name) as mirror:
            assert [name_of(change.latest) for change in await anext(mirror)] == [name]
