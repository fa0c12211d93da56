"""`up` called in this process, which spares each of some hundred calls an interpreter's start."""

import shutil
import subprocess
from dataclasses import dataclass, field

import anyio

from devenv.environment import up as core
from devenv.environment.state import State
from devenv.host.workspace import Workspace
from devenv.kube.client import connect
from devenv.kube.errors import UnknownKind
from devenv.kube.objects import name_of, namespace_of
from devenv.kube.watch import Mirror, wait_until
from devenv.spec.blueprint import Blueprint, Overrides
from tests.environment import samples
from tests.project import Project


@dataclass
class Site:
    project: Project
    name: str  # also that of its namespace
    events: list = field(default_factory=list)

    @property
    def workspace(self):
        return Workspace.named("test")

    def begin(self):
        """Forget what earlier tests installed, so that nothing of theirs is pruned."""
        shutil.rmtree(self.project.folder)
        self.project.environment()
        self.forget()
        self.create(samples.namespace(self.name))

    def forget(self):
        state = State.load(self.workspace)
        state.forget_cluster()
        state.save(self.workspace)

    def crd(self, kind="Widget", **options):
        return samples.crd(f"{self.name}.example.io", kind, **options)

    def custom(self, name="one", kind="Widget", **fields):
        return self.object(kind, name, f"{self.name}.example.io/v1", **fields)

    def object(self, kind, name, api_version="v1", metadata=None, **fields):
        metadata = {"name": name, "namespace": self.name, **(metadata or {})}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}

    def write(self, path, *documents):
        return self.project.write(path, *documents)

    def up(self, *components, **options):
        """The result of each component, by name."""
        return anyio.run(lambda: self.bring_up(*components, **options))

    async def bring_up(self, *components, prune_data=False, profiles=(), helm=None, on=None, **top):
        """`on` hears each event as it happens."""

        def emit(event):
            self.events.append(event)
            if on:
                on(event)

        file = self.project.environment(*components, **top)
        blueprint = Blueprint.read(file, Overrides(profiles=profiles, helm_version=helm))
        report = await core.up(blueprint, None, core.Permissions(prune_data=prune_data), emit)
        return {result.name: result for result in report.components}

    def install(self, *objects, state="ready", prune_data=False, on=None, **fields):
        """`up` with one component, which holds these objects."""
        component = {"name": "app", "manifests": list(objects), **fields}
        result = self.up(component, prune_data=prune_data, on=on)["app"]
        assert result.state == state, result
        return result

    def call(self, work):
        async def connected():
            async with connect(self.workspace.kubeconfig) as client:
                with anyio.fail_after(30):
                    return await work(client)

        return anyio.run(connected)

    def create(self, obj):
        """As someone other than devenv."""

        async def work(client):
            while True:
                try:
                    return await client.apply(obj, "someone")
                except UnknownKind:  # its CRD is new, and discovery has no watch
                    await anyio.sleep(0.01)

        return self.call(work)

    def get(self, obj):
        return self._with(obj, lambda client, *place: client.get(*place))

    def exists(self, obj):
        return bool((live := self.get(obj)) and "deletionTimestamp" not in live["metadata"])

    def delete(self, obj):
        self._with(obj, lambda client, *place: client.delete(*place))

    def patch(self, obj, patch):
        self._with(obj, lambda client, kind, name, space: client.patch(kind, name, patch, space))

    def wait_for(self, obj, is_done):
        def work(client, resource, name, namespace):
            mirror = Mirror(client, resource, namespace, name=name)
            return wait_until(mirror, lambda found: any(map(is_done, found.values())))

        self._with(obj, work)

    def tool(self, *command, **options):
        """kubectl or helm, as `devenv exec` runs them."""
        done = subprocess.run(
            list(map(str, command)),
            env=self.workspace.environ(),
            cwd=self.project.folder,
            capture_output=True,
            text=True,
            **options,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def _with(self, obj, verb):
        async def work(client):
            try:
                resource = await client.resource_of(obj)
            except UnknownKind:
                return None
            return await verb(client, resource, name_of(obj), namespace_of(obj))

        return self.call(work)
