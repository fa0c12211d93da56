"""What a stand-in adds to an ordinary process: all that its pod would have."""

import shutil
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from devenv.concurrency import each
from devenv.environment.proxying import Access
from devenv.environment.stand_in import certificates, webhooks
from devenv.environment.stand_in.account import Account
from devenv.environment.stand_in.pod import Pod, with_ports_moved
from devenv.environment.stand_in.record import DEFAULT_WEBHOOK_PORT, Record
from devenv.environment.stand_in.volumes import Volumes
from devenv.errors import Failure
from devenv.host import ports
from devenv.host.digests import digest, digest_files
from devenv.host.folders import write_private
from devenv.host.sandbox import Mount
from devenv.host.stopping import stop
from devenv.kube.client import Client
from devenv.kube.errors import ApiError
from devenv.kube.objects import Obj, name_of, namespace_of
from devenv.kube.pods import SOURCES, Source, Sources, data_of, required, variable_needs
from devenv.kube.resources import DEPLOYMENTS, NODES, SERVICES
from devenv.kube.watch import Mirror, wait_until

AGENT = f"{__package__}.agent"
ACCOUNT_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
CERTIFICATE_PATH = "k8s-webhook-server/serving-certs"  # controller-runtime's, under TMPDIR


async def find_deployment(client: Client, target: str) -> Obj:
    namespace, name = target.split("/")
    if deployment := await client.get(DEPLOYMENTS, name, namespace):
        return deployment
    present = await client.items(DEPLOYMENTS, metadata_only=True, none_if=403)
    names = ", ".join(f"{namespace_of(each)}/{name_of(each)}" for each in present) or "none"
    raise Failure(
        f"standsInFor: there is no Deployment {target}. The cluster has: {names}.",
        "Correct the name, or make this process need the component that installs it.",
    )


@dataclass
class Furnishing:
    variables: dict[str, str]
    arguments: list[str]
    mounts: dict[str, Mount]  # those for a sandbox to make
    elsewhere: list[str]  # the paths of the others


@dataclass
class StandIn:
    client: Client
    record: Record
    pod: Pod
    sources: Sources
    account: Account

    @classmethod
    async def read(cls, client: Client, record: Record, patience: float = 0) -> "StandIn":
        """`patience` is how long a required ConfigMap or Secret may take to appear."""
        deployment = await find_deployment(client, record.target)
        pod = Pod.of(deployment, await _node_name(client))
        record.update(pod=pod.obj)
        wanted = Volumes.of(record).sources() | required(variable_needs(pod.container))

        async def fetch(key: Source) -> Obj | None:
            if patience and wanted[key]:
                with anyio.move_on_after(patience):
                    await wait_until(
                        Mirror(client, SOURCES[key[0]], record.namespace, name=key[1]), bool
                    )
            return await client.get(SOURCES[key[0]], key[1], record.namespace)

        found = zip(wanted, await each(fetch, wanted), strict=True)
        account = await Account.of(client, record, deployment, pod.account)
        stand_in = cls(client, record, pod, {key: obj for key, obj in found if obj}, account)
        await stand_in._write_files()
        return stand_in

    @property
    def volumes(self) -> Volumes:
        return Volumes.of(self.record)

    @property
    def kubeconfig(self) -> Path:
        """The ServiceAccount's, straight to the API server."""
        return self.record.daemon.folder / "kubeconfig"

    @property
    def inputs(self) -> str:
        """A file that is mounted alone does not follow its source, in a pod or here."""
        variables, _ = self.pod.variables(self.sources)
        alone = [m.source for m in self.volumes.mounts(variables).values() if m.is_read_only]
        files = digest_files([self.volumes.certificates, *filter(Path.is_file, alone)])
        identity = self.account.uid, self.account.anchor_uid
        return digest(self.pod.container, self.volumes.mounted, variables, identity, files)

    async def has_new_files(self, patience: float) -> bool:
        """Whether a ConfigMap or Secret that it mounts has changed since, or does that soon."""
        keys, namespace = self.volumes.sources(), self.record.namespace

        def is_new(key: Source, live: Obj | None) -> bool:
            read = self.sources.get(key)
            return bool(live and data_of(live) != (data_of(read) if read else {}))

        async def wait(key: Source) -> None:
            mirror = Mirror(self.client, SOURCES[key[0]], namespace, name=key[1])
            await wait_until(mirror, lambda found: any(is_new(key, o) for o in found.values()))
            waiting.cancel()

        with anyio.move_on_after(patience) as waiting:
            await each(wait, keys, limit=len(keys))
        present = await each(lambda key: self.client.get(SOURCES[key[0]], key[1], namespace), keys)
        return any(map(is_new, keys, present))

    def shortfalls(self, given: dict[str, str]) -> list[str]:
        """What the pod would have, or would wait for, and the process lacks."""
        volumes = self.volumes
        unset = [v for v in self.pod.variables(self.sources)[1] if v.split()[0] not in given]
        missing = [key for key, needed in volumes.sources().items() if needed]
        missing = [key for key in missing if key not in self.sources]
        replaced = [key[1] for key in missing if volumes.is_replaced(key)]
        empty = [" ".join(key) for key in missing if not volumes.is_replaced(key)]
        initial = [each["name"] for each in self.pod.obj["spec"].get("initContainers", [])]
        told = {
            "these variables have no value, which `env` can give": unset,
            "devenv's certificate is mounted for as long as these Secrets are missing": replaced,
            "no pod could start without these, whose volumes are empty": empty,
            "these volumes are plain folders, and begin empty": volumes.unfilled(),
            "init containers do not run": initial,
        }
        return [f"{what}: {', '.join(names)}" for what, names in told.items() if names]

    async def keep_agent(self) -> None:
        """Start it, unless it runs for this very pod."""
        record, agent = self.record, self.record.agent
        kubeconfig = record.workspace.kubeconfig.read_bytes()
        inputs = digest(
            record.pod, record.host, record.webhook_port, record.takes_pod_args, kubeconfig
        )
        if not (agent.is_running() and agent.inputs == inputs):
            await stop(agent.folder)
            command = [sys.executable, "-m", AGENT, record.workspace.folder, record.name]
            agent.start(command, agent.folder, record.workspace.environ())
            agent.remember(inputs)

    async def furnish(
        self,
        access: Access,
        is_mounted: Callable[[str], bool],
        *,
        is_private: bool,
        is_fresh: bool,
    ) -> Furnishing:
        """`is_fresh` says that no process uses the earlier files and ports."""
        pod, folder = self.pod, self.record.daemon.folder
        variables, _ = pod.variables(self.sources)
        mounts = self.volumes.mounts(variables)
        write_private(folder / "serviceaccount" / "ca.crt", access.authority.read_bytes())
        write_private(folder / "serviceaccount" / "namespace", self.record.namespace)
        write_private(folder / "serviceaccount" / "token", self.volumes.token_file("").read_bytes())
        mounts[ACCOUNT_PATH] = Mount(folder / "serviceaccount", is_read_only=True)
        if is_fresh or not (folder / "tmp").exists():
            self._make_temporary(folder / "tmp", mounts)
        if "/tmp" in mounts:
            mounts["/tmp"] = Mount(folder / "tmp")

        made = {path: mount for path, mount in mounts.items() if is_mounted(path)}
        places = {path: mount.source for path, mount in mounts.items()}
        arguments = [pod.relocated(word, places, made) for word in pod.arguments(variables)]
        variables = {name: pod.relocated(text, places, made) for name, text in variables.items()}
        arguments, webhook_port = await self._with_own_ports(arguments, is_private, is_fresh)
        variables |= {
            "TMPDIR": str(folder / "tmp"),
            "DEVENV_NAMESPACE": self.record.namespace,
            "DEVENV_WEBHOOK_CERT_DIR": str(folder / "certificates"),
            "DEVENV_WEBHOOK_PORT": str(webhook_port),
        }
        shutil.copytree(self.volumes.certificates, folder / "certificates", dirs_exist_ok=True)
        if ACCOUNT_PATH in made:
            service = {"HOST": access.host, "PORT": access.port, "PORT_HTTPS": access.port}
            variables |= {f"KUBERNETES_SERVICE_{key}": str(value) for key, value in service.items()}
        given = {"HOSTNAME": name_of(pod.obj)} | variables
        return Furnishing(given, arguments, made, [*mounts.keys() - made.keys() - {"/tmp"}])

    def _make_temporary(self, temporary: Path, mounts: dict[str, Mount]) -> None:
        """What the pod has under /tmp is under TMPDIR too: programs look in either."""
        shutil.rmtree(temporary, ignore_errors=True)
        temporary.mkdir(mode=0o700)
        for path in sorted(path for path in mounts if path.startswith("/tmp/")):
            link = temporary / path.removeprefix("/tmp/")
            if not any(map(Path.is_symlink, link.parents[: -len(temporary.parts)])):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(mounts[path].source)
        served = temporary / CERTIFICATE_PATH
        if not served.exists() and not served.parent.is_symlink():
            shutil.copytree(self.volumes.certificates, served)

    async def _with_own_ports(
        self, arguments: list[str], is_private: bool, is_fresh: bool
    ) -> tuple[list[str], int]:
        """Also returns the port on which it is to serve webhooks."""
        record, pod = self.record, self.pod
        if not record.takes_pod_args:
            record.update(moved={})
            return arguments, record.webhook_port or DEFAULT_WEBHOOK_PORT
        targets, called = await self._service_ports()
        webhook_port = called or DEFAULT_WEBHOOK_PORT
        earlier = {k: v for k, v in record.moved.items() if not is_fresh or ports.is_free(v)}
        moved: dict[str, int] = {}

        def move(port: int) -> int:
            chosen = record.webhook_port if port == webhook_port else 0
            return moved.setdefault(
                str(port), chosen or earlier.get(str(port)) or ports.free_port()
            )

        on_host = with_ports_moved(arguments, (pod.ports | targets) - pod.sidecar_ports, move)
        record.update(moved=moved)
        if is_private:
            return arguments, record.webhook_port or webhook_port
        return on_host, record.webhook_port or record.on_host(webhook_port)

    async def _service_ports(self) -> tuple[set[int], int]:
        """The pod's ports that Services lead to, and the one of them that webhooks call."""
        namespace = self.record.namespace
        targets = {
            (namespace, name_of(service), each["port"]): self.pod.port(each["targetPort"])
            for service in await self.client.items(SERVICES, namespace)
            if self.pod.is_selected_by(service)
            for each in service["spec"].get("ports", [])
        }
        # CRDs are slow to list, and most operators have a Service for their metrics.
        is_promising = any("metrics" not in service for _, service, _ in targets)
        for resource in webhooks.RESOURCES if is_promising else webhooks.CONFIGURATIONS:
            for obj in await self.client.items(resource, none_if=403):
                for client in webhooks.clients_of(obj).values():
                    if port := targets.get(
                        (*webhooks.service_of(client), client["service"]["port"])
                    ):
                        return {*targets.values()}, port
        return {*targets.values()}, 0

    async def _write_files(self) -> None:
        record, volumes = self.record, self.volumes
        await certificates.issue(record.workspace, *certificates.serving(record.namespace))
        for audience in {"", *volumes.audiences()}:
            write_private(volumes.token_file(audience), await self.account.token(audience))
        self.account.write_kubeconfig(self.kubeconfig, volumes.token_file("").read_text())
        await volumes.write(self.sources)


async def _node_name(client: Client) -> str:
    """A real one, since an operator may look its node up."""
    with suppress(ApiError):
        for node in (await client.request("GET", NODES.path(), params={"limit": 1}))["items"]:
            return name_of(node)
    return socket.gethostname()
