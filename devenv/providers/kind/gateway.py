"""How a node reaches the machine that devenv runs on."""

import ipaddress
import socket

from devenv.host import docker
from devenv.providers.base import HostAddress


async def host_address(node: str) -> HostAddress:
    networks = await docker.call(lambda c: c.container.inspect(node).network_settings.networks)
    for network in (networks or {}).values():
        if network.gateway and _is_local(network.gateway):
            subnet = ipaddress.ip_network(
                f"{network.gateway}/{network.ip_prefix_length}", strict=False
            )
            return HostAddress(network.gateway, str(subnet))
    # The engine is in a virtual machine, which passes this name on to our loopback.
    return HostAddress("host.docker.internal")


def _is_local(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
