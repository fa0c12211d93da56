import asyncio
import base64
import json
import os
import ssl

import aiohttp
import anyio
import pytest

from devenv.environment import activity, proxying, secrets
from devenv.host import certificates
from devenv.host.folders import write_private
from devenv.host.stopping import stop
from devenv.kube import credentials
from devenv.kube.client import connect
from devenv.kube.errors import ApiError, Unreachable
from devenv.kube.proxy import CONTROL_FILE, wire
from devenv.kube.resources import SECRETS
from devenv.kube.watch import Mirror
from tests.kube.proxy.conftest import MAPS

pytestmark = pytest.mark.anyio

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


async def whoami(client):
    return (await client.create(REVIEW))["status"]["userInfo"]["username"]


def with_user(site, user, server=None):
    config = json.loads(site.plane.kubeconfig.read_text())
    config["users"][0]["user"] = user
    config["clusters"][0]["cluster"] = server or config["clusters"][0]["cluster"]
    return write_private(site.workspace.folder / f"{site.name}.json", json.dumps(config))


def account_token(site):
    site.kubectl("create", "serviceaccount", "operator")
    return site.kubectl("create", "token", "operator").stdout.strip()


async def test_only_the_process_has_the_process_s_rights(site):
    other = await proxying.route(site.workspace, f"{site.name}-other", site.plane.kubeconfig)
    own, others = [
        dict((await credentials.load(a.kubeconfig)).headers) for a in (site.access, other)
    ]
    url = f"https://{site.access.host}:{site.access.port}{site.path()}"
    tls = ssl.create_default_context(cafile=site.access.authority)
    callers = [own, {}, {"Authorization": "Bearer guess"}, others, {"Impersonate-User": "me"}, own]
    async with aiohttp.ClientSession() as session:
        codes = [(await session.get(url, ssl=tls, headers=each)).status for each in callers]
        control = json.loads((site.workspace.folder / "proxy/control.json").read_text())
        order = await session.delete(f"http://127.0.0.1:{control['port']}/routes/{site.name}")
    assert codes == [200, 403, 401, 401, 403, 200]
    assert order.status == 401
    assert await whoami(site.client) == await whoami(site.admin)
    assert "as-if" in site.kubectl("auth", "whoami", "--as", "as-if").stdout


async def test_a_credential_plugin_is_asked_again_when_its_token_is_refused(site, tmp_path):
    issued = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential"}
    for name, token in {"first": "expired", "later": account_token(site)}.items():
        (tmp_path / name).write_text(json.dumps(issued | {"status": {"token": token}}))
    script = f"cd {tmp_path}; cat first; cp later first"
    plugin = {"apiVersion": issued["apiVersion"], "command": "sh", "args": ["-c", script]}
    access = await proxying.route(site.workspace, site.name, with_user(site, {"exec": plugin}))
    async with connect(access.kubeconfig) as client:
        assert await whoami(client) == f"system:serviceaccount:{site.name}:operator"


async def test_a_denial_names_the_missing_rule_until_it_is_granted(site):
    upstream = with_user(site, {"token": account_token(site)})
    access = await proxying.route(site.workspace, f"{site.name}-account", upstream)

    def denials():
        return [*map(str, activity.denials(site.workspace, f"{site.name}-account"))]

    def grant(name, *rule):
        site.kubectl("create", "role", name, *rule)
        account = f"--serviceaccount={site.name}:operator"
        site.kubectl("create", "rolebinding", name, f"--role={name}", account)

    async with connect(access.kubeconfig) as client:
        scale = f"/apis/apps/v1/namespaces/{site.name}/deployments/web/scale"
        for path, accept in [(scale, wire.JSON), ("/api/v1/nodes", wire.PROTOBUF)] * 2:
            with pytest.raises(ApiError):
                await client.read("GET", path, accept=accept)
        assert denials() == [
            f"get deployments.apps/scale {site.name}/web was denied; it needs {{apiGroups:"
            f' ["apps"], resources: ["deployments/scale"], verbs: ["get"]}}'
            f" in a Role in {site.name}",
            'list nodes was denied; it needs {apiGroups: [""], resources: ["nodes"],'
            ' verbs: ["list"]} in a ClusterRole',
        ]
        grant("roles", "--verb=create", "--resource=roles")
        grant("scale", "--verb=get", "--resource=deployments/scale")
        with pytest.raises(ApiError, match="not found"):
            await client.read("GET", scale)
        assert [each.split()[1] for each in denials()] == ["nodes"]

        activity.forget_denials(site.workspace, f"{site.name}-account")
        rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get", "list"]}
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": [rule]}
        with pytest.raises(ApiError):
            await client.create(role | {"metadata": {"name": "more", "namespace": site.name}})
        [escalation] = activity.denials(site.workspace, f"{site.name}-account")
        assert escalation.rules == [rule]


async def test_kubectl_sees_the_same_and_no_secret_is_written_down(site):
    site.kubectl("create", "secret", "generic", "db", "--from-literal=key=hunter2")  # in protobuf
    site.kubectl("patch", "secret", "db", "-p", '{"data":{"key":"hunter2"}}', check=False)
    unnamed = {"metadata": {"generateName": "big-", "namespace": site.name}}
    await site.client.create(site.a_map("", big="x" * 1_000_000) | unnamed)
    await site.admin.create(site.a_map("small"))
    listing = "get", "secrets,configmaps", "--chunk-size=1", "-oyaml", "--show-managed-fields"
    through = site.kubectl(*listing).stdout
    assert through == site.plane.run("kubectl", "-n", site.name, *listing).stdout
    assert "manager: kubectl-create" in through

    big = (await site.admin.items(MAPS, site.name))[0]["metadata"]
    seen = site.requests("verb", "resource", "name", "code", "resourceVersion")
    assert seen[0][:4] == ("create", "secrets", "db", 201)
    assert ("patch", "secrets", "db", 422, None) in seen
    assert ("create", "configmaps", big["name"], 201, big["resourceVersion"]) in seen
    assert seen.count(("list", "configmaps", "", 200, None)) == 2
    for file in filter(os.path.isfile, (site.workspace.folder / "proxy").rglob("*")):
        assert b"hunter2" not in file.read_bytes() and b"aHVudGVyMg" not in file.read_bytes()


async def test_a_watch_carries_each_event_at_once_however_large(site):
    async with Mirror(site.client, MAPS, site.name) as mirror:
        await anext(mirror)
        for size in (1, 1_000_000, 2):
            await site.admin.apply(site.a_map("map", key="x" * size), "test")
            with anyio.fail_after(10):
                assert len((await anext(mirror))[0].after["data"]["key"]) == size


async def test_a_killed_proxy_comes_back_where_its_processes_look_for_it(site):
    before = site.access.kubeconfig.read_bytes()
    await stop(site.workspace.proxy.folder)
    with pytest.raises(Unreachable):
        await site.client.version()
    await proxying.route(site.workspace, f"{site.name}-other", site.plane.kubeconfig)
    await site.client.create(site.a_map("after"))
    assert site.requests("name") == [("after",)]
    assert await proxying.route(site.workspace, site.name, site.plane.kubeconfig) == site.access
    assert site.access.kubeconfig.read_bytes() == before

    await proxying.close_route(site.workspace, site.name)
    with pytest.raises(Unreachable):
        await site.client.version()


async def test_a_proxy_is_replaced_only_if_another_version_started_it(site):
    server = site.workspace.proxy

    async def control_after_routing():
        async with anyio.create_task_group() as tasks:
            for name in (site.name, f"{site.name}-other"):
                tasks.start_soon(proxying.route, site.workspace, name, site.plane.kubeconfig)
        return (server.folder / CONTROL_FILE).read_text()

    before = (server.folder / CONTROL_FILE).read_text()
    assert await control_after_routing() == before
    server.remember("another version")
    assert await control_after_routing() != before
    await site.client.create(site.a_map("after"))


async def test_an_upgraded_connection_carries_any_bytes_both_ways(site, tmp_path):
    """A server that echoes stands for a kubelet, which this cluster lacks."""

    async def echo(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        upgrade = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1"
        writer.write(upgrade + b"\r\n\r\n" + head)
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
        writer.close()
        closed.set()

    closed, tls = asyncio.Event(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pair = certificates.Authority("test").issue("echo", hosts=["127.0.0.1"])
    tls.load_cert_chain(write_private(tmp_path / "pem", b"".join(pair)))
    async with await asyncio.start_server(echo, "127.0.0.1", 0, ssl=tls) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        upstream = with_user(site, {}, {"server": url, "insecure-skip-tls-verify": True})
        access = await proxying.route(site.workspace, site.name, upstream)
        trust = ssl.create_default_context(cafile=access.authority)
        reader, writer = await asyncio.open_connection(access.host, access.port, ssl=trust)
        line = b"POST /api/v1/namespaces/a/pods/b/exec?command=a%2Fb+c HTTP/1.1\r\n"
        writer.write(line + b"Host: h\r\nConnection: Upgrade\r\nUpgrade: SPDY/3.1\r\n\r\n")
        with anyio.fail_after(30):
            assert b"Upgrade: SPDY/3.1" in await reader.readuntil(b"\r\n\r\n")
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(line)
            writer.write(sent := os.urandom(8_000_000))
            assert await reader.readexactly(len(sent)) == sent
            writer.close()
            await closed.wait()
    assert site.requests("verb", "subresource", "code") == [("create", "exec", 101)]


@pytest.mark.parametrize("accept", [wire.JSON, wire.PROTOBUF])
async def test_a_secret_that_a_process_sends_or_is_sent_stays_hidden(site, accept):
    redactor, values = secrets.remembered(site.workspace), []

    def value():
        values.append(os.urandom(8).hex())
        return values[-1]

    def secret(name):
        metadata = {"name": name, "namespace": site.name}
        data = {"key": value()}
        return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}

    path = SECRETS.path(namespace=site.name)
    await site.admin.create(secret("listed"))
    await site.client.read("GET", path, accept=accept)
    await site.admin.create(secret("got"))
    await site.client.read("GET", f"{path}/got", accept=accept)
    watch = {"watch": "true", "fieldSelector": "metadata.name=watched"}
    async with site.client.transport.open("GET", path, params=watch, accept=accept) as events:
        await site.admin.create(secret("watched"))
        await events.content.readany()

    # The server refuses each of these.
    site.kubectl("create", "secret", "generic", "got", f"--from-literal=k={value()}", check=False)
    encoded = base64.b64encode(value().encode()).decode()
    for kind, patch in [
        ("merge", {"stringData": {"key": value()}}),
        ("json", [{"op": "add", "path": "/data/key", "value": encoded}]),
        ("json", [{"op": "add", "path": "/stringData", "value": {"key": value()}}]),
    ]:
        with pytest.raises(ApiError):
            await site.client.patch(SECRETS, "absent", patch, site.name, patch_type=kind)
    assert [redactor.text(each) for each in values] == ["(hidden)"] * 7
    assert redactor.text(site.name) == site.name


def test_a_secret_may_be_applied_in_yaml():
    assert wire.secret_values(b"stringData:\n  a: &a 0123\n  b: *a\n") == [b"0123", b""]
