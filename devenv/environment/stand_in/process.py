"""What a stand-in adds to an ordinary process."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from devenv import host
from devenv.environment.components import probes
from devenv.environment.live import Install
from devenv.environment.stand_in import takeover
from devenv.environment.stand_in.pod import Pod, find_deployment
from devenv.environment.stand_in.route import Route
from devenv.errors import Failure
from devenv.host.daemons import Daemon
from devenv.host.digests import digest, digest_files
from devenv.host.stopping import stop
from devenv.spec.environment import Ready

RELAY = Path(host.__file__).with_name("relay.py")


@dataclass
class StandIn:
    install: Install
    daemon: Daemon
    pod: Pod
    route: Route

    @classmethod
    async def take_place(cls, install: Install, daemon: Daemon, target: str) -> "StandIn":
        """Returns once none of the Deployment's own pods runs."""
        deployment = await find_deployment(install.client, target)
        pod = await Pod.of(install.client, deployment)
        route = await takeover.lay_route(install.environment, install.component)
        if not route.host and (served := await takeover.redirect_webhooks(install, daemon.name)):
            raise Failure(
                f"{', '.join(served)} must reach this machine, and on the"
                f" {install.environment.provider.name} provider the API server cannot.",
                "Switch the webhooks off, or use --provider embedded or --provider kind.",
            )
        await takeover.displace(install, deployment)
        return cls(install, daemon, pod, route)

    @property
    def inputs(self) -> str:
        return digest(self.pod, self.route.url, digest_files([self.route.certificates]))

    async def furnish(self) -> dict[str, str]:
        """Write the files of a fresh pod, and return its variables."""
        install, folder = self.install, self.daemon.folder
        assert install.component.process
        kubeconfig = await self.pod.write_kubeconfig(
            install.client, install.environment.workspace.kubeconfig, folder / "kubeconfig"
        )
        shutil.rmtree(temporary := folder / "tmp", ignore_errors=True)
        certificates = temporary / "k8s-webhook-server" / "serving-certs"  # controller-runtime's
        shutil.copytree(self.route.certificates, certificates)
        if omitted := [
            name for name in self.pod.omitted if name not in install.component.process.env
        ]:
            install.note(f"has no literal value: {', '.join(omitted)}; `env` can give one")
        return self.pod.variables | {
            "KUBECONFIG": str(kubeconfig),
            "TMPDIR": str(temporary),
            "DEVENV_NAMESPACE": self.pod.namespace,
            "DEVENV_WEBHOOK_CERT_DIR": str(certificates),
            "DEVENV_WEBHOOK_PORT": str(self.route.port),
        }

    async def connect_webhooks(self) -> list[str]:
        """Returns the objects whose webhooks now lead to the process."""
        served = await takeover.redirect_webhooks(self.install, self.install.component.name)
        if self.route.relayed_subnet:
            await self._start_relay()
        return served

    async def _start_relay(self) -> None:
        """Its folder is inside the process's, so it stops when the process is stopped."""
        route, relay = self.route, Daemon(self.daemon.folder / "relay")
        if relay.is_running():
            return
        await stop(relay.folder)
        addresses = [route.host, route.relay_port, route.relayed_subnet, route.port]
        offset = relay.start([sys.executable, "-I", "-S", RELAY, *addresses], relay.folder, {})
        try:
            await probes.wait_ready(relay, Ready(log="^listening$"), offset, self.install.timeout)
        except Failure as error:
            route.relay_port = 0
            route.save()
            raise Failure(error.message, "`devenv up` tries another port.") from None
