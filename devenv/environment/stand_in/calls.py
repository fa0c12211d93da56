"""A call that the API server makes to a stand-in, and trying it out. It is quick to import."""

import json
import socket
import ssl
from contextlib import suppress
from dataclasses import asdict, dataclass

from devenv.environment.stand_in.record import CONNECT_SECONDS, Record
from devenv.host.folders import write_private

FILE = "calls.json"


@dataclass(frozen=True)
class Call:
    kind: str  # of the object that asks for it
    name: str
    hook: str
    server_name: str
    cluster_address: tuple[str, int]
    relay_port: int  # 0 until the Service has an endpoint
    ports: list[int]  # the process's own
    authorities: str | None  # None if the certificate is not checked
    unavailable: str  # why, for an APIService

    @property
    def caller(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def service(self) -> str:
        return self.server_name.partition(".")[0]

    @property
    def likeness(self) -> object:
        """The same for an object's calls that would fare alike. It may have fifty webhooks."""
        return self.caller, self.server_name, self.cluster_address[1], self.authorities

    def problem(self) -> str:
        """Why it would fail now, if it would."""
        return self.handshake(self.authorities) or self.unavailable

    def handshake(self, authorities: str | None) -> str:
        """What goes wrong with one, checked as the API server checks it."""
        if not self.ports:
            return f"the Service leads port {self.cluster_address[1]} to no port of the container"
        from devenv.host.certificates import vouches_for  # slow to import

        ports = " or ".join(map(str, self.ports))
        try:
            # OpenSSL cannot be the only judge. Unlike Go, it takes a certificate that bears its
            # authority's name, as Knative's do, for self-signed.
            presented = self._shake_hands(None)
            if authorities is not None and not vouches_for(
                authorities, presented, self.server_name
            ):
                self._shake_hands(authorities)
        except ssl.SSLCertVerificationError as error:
            why = error.verify_message if authorities else "it has no caBundle"
            return f"it does not trust the process's certificate for {self.server_name}: {why}"
        except ConnectionRefusedError:
            return "the Service has no route to the process"
        except (ssl.SSLEOFError, ConnectionError):
            return f"nothing listens on port {ports}"
        except OSError as error:
            return f"port {ports} completes no TLS handshake: {error}"
        return ""

    def _shake_hands(self, authorities: str | None) -> bytes:
        """Returns the process's certificate."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.hostname_checks_common_name = False
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if authorities is None:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif authorities:
            with suppress(ssl.SSLError):  # then nothing is trusted
                context.load_verify_locations(cadata=authorities)
        with (
            socket.create_connection(("127.0.0.1", self.relay_port), CONNECT_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=self.server_name) as secured,
        ):
            return secured.getpeercert(binary_form=True) or b""


def publish(record: Record, calls: list[Call]) -> None:
    write_private(record.agent.folder / FILE, json.dumps([*map(asdict, calls)]))


def problems(record: Record) -> list[str]:
    """With the calls as its agent last saw them."""
    if record.pod and not record.agent.is_running():
        return [f"its agent, which routes its Services, {record.agent.ending()}"]
    with suppress(FileNotFoundError):
        calls = [Call(**each) for each in json.loads((record.agent.folder / FILE).read_bytes())]
        return [f"{call.caller}: {why}" for call in distinct(calls) if (why := call.problem())]
    return []


def distinct(calls: list[Call]) -> list[Call]:
    return [*{call.likeness: call for call in calls}.values()]
