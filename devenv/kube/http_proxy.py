"""Which proxy stands between this machine and an API server, by the rules that kubectl follows."""

import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlsplit


def proxy_for(server: str, environ: Mapping[str, str]) -> str | None:
    """Python's own rules differ: they know no CIDR, and read ALL_PROXY and macOS's settings."""

    def variable(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name) or ""

    address = urlsplit(server)
    host, port = address.hostname or "", address.port or {"https": 443}.get(address.scheme, 80)
    if not (proxy := variable(f"{address.scheme}_proxy")):
        return None
    if is_loopback(server) or host == environ.get("KUBERNETES_SERVICE_HOST"):
        return None
    if any(_exempts(entry.strip(), host, port) for entry in variable("no_proxy").split(",")):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _exempts(entry: str, host: str, port: int) -> bool:
    """An entry of NO_PROXY: `*`, a CIDR, or an address or a domain with perhaps a port."""
    name, _, entry_port = entry.lower().rpartition(":")
    if not (entry_port.isdecimal() and (":" not in name or name.endswith("]"))):
        name, entry_port = entry.lower(), str(port)
    if not name or int(entry_port) != port:
        return False
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(name.strip("[]"), strict=False)
    domain = name.removeprefix("*")  # with a first dot it means subdomains alone
    return name == "*" or host == domain or host.endswith(f".{domain.removeprefix('.')}")
