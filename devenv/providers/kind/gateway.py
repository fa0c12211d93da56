"""How a node reaches the machine that devenv runs on."""

import ipaddress
import socket

from devenv.host.engine import Engine
from devenv.kube.objects import dig
from devenv.providers.base import HostAddress

CONNECT_SECONDS = 1


async def host_address(engine: Engine, node: str) -> HostAddress | None:
    [container] = await engine.inspect("container", node)
    for network in dig(container, "NetworkSettings", "Networks", default={}).values():
        if (gateway := network.get("Gateway")) and _is_local(gateway):
            subnet = ipaddress.ip_network(f"{gateway}/{network['IPPrefixLen']}", strict=False)
            return HostAddress(gateway, str(subnet))
    # An engine in a virtual machine passes this name on to our loopback. A rootless one lacks it.
    found = await engine.run("exec", node, "getent", "ahostsv4", "host.docker.internal")
    return None if found.code else HostAddress(found.stdout.split()[0])


async def reaches(engine: Engine, node: str, host: str, port: int) -> bool:
    """Whether a connection from the node is accepted: past kube-proxy, and any firewall."""
    connect = ["timeout", CONNECT_SECONDS, "bash", "-c", ': <"/dev/tcp/$0/$1"', host, port]
    return not (await engine.run("exec", node, *connect)).code


def _is_local(address: str) -> bool:
    with socket.socket() as probe:
        try:
            probe.bind((address, 0))
        except OSError:
            return False
    return True
