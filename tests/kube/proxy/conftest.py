import uuid
from dataclasses import dataclass

import pytest

from devenv.environment import activity, proxying
from devenv.host.workspace import Workspace
from devenv.kube.client import Client, connect
from devenv.kube.proxy.journal import Reader
from devenv.kube.resources import Resource
from tests.controller.plane import Plane

MAPS = Resource("v1", "ConfigMap", "configmaps", True)


@dataclass
class Site:
    """A process of the administrator's rights, with a namespace of the same name."""

    workspace: Workspace
    plane: Plane
    name: str
    access: proxying.Access
    admin: Client  # straight to the server
    client: Client  # through the proxy
    journal: Reader

    def a_map(self, name, **data):
        metadata = {"name": name, "namespace": self.name}
        return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}

    def path(self, name=""):
        return MAPS.path(name, self.name)

    def requests(self, *fields):
        ours = (each for each in self.journal.read() if each["component"].startswith(self.name))
        return [tuple(map(each.get, fields)) for each in ours if each["resource"]]

    def kubectl(self, *arguments, check=True):
        flags = "--kubeconfig", self.access.kubeconfig, "--namespace", self.name
        return self.plane.run("kubectl", *flags, *arguments, check=check)


@pytest.fixture
async def site(plane):
    workspace, name = Workspace(plane.kubeconfig.parent), f"p{uuid.uuid4().hex[:8]}"
    access = await proxying.route(workspace, name, plane.kubeconfig)
    async with connect(plane.kubeconfig) as admin, connect(access.kubeconfig) as client:
        await admin.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        yield Site(workspace, plane, name, access, admin, client, activity.reader(workspace))
    assert "Traceback" not in workspace.proxy.output()
