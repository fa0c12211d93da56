"""Passes connections on to a loopback port: `python relay.py HOST PORT SUBNET TARGET_PORT`.

It listens on one address, and serves one subnet. It runs without site-packages.
"""

import ipaddress
import socket
import sys
import threading
from contextlib import suppress


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)  # which also ends the copy in the other direction


def join(caller: socket.socket, target_port: int) -> None:
    with suppress(OSError), caller, socket.create_connection(("127.0.0.1", target_port)) as target:
        for end in (caller, target):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        answers = threading.Thread(target=copy, args=(target, caller), daemon=True)
        answers.start()
        copy(caller, target)
        answers.join()


def relay(host: str, port: str, subnet: str, target_port: str) -> None:
    allowed = ipaddress.ip_network(subnet)
    with socket.create_server((host, int(port))) as listener:
        print("listening", flush=True)  # noqa: T201
        while True:
            caller, (address, _) = listener.accept()
            if ipaddress.ip_address(address) in allowed:
                threading.Thread(target=join, args=(caller, int(target_port)), daemon=True).start()
            else:
                caller.close()


if __name__ == "__main__":
    relay(*sys.argv[1:])
