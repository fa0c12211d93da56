"""Free loopback ports."""

import random
import socket

# Below the range from which kernels give ports to outgoing connections, one of which
# could otherwise take a port between its choice and its use.
CANDIDATES = range(20_000, 30_000)


def is_free(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def free_port() -> int:
    choose = random.SystemRandom().choice
    return next(filter(is_free, (choose(CANDIDATES) for _ in CANDIDATES)))
