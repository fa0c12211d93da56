"""What runs on either side of bubblewrap: `python sandbox_shim.py outside PLAN COMMAND...`.

It makes bubblewrap deaf to the signals that are meant for the command, and joins a private network
to the host's. A socket belongs to the network in which it was made, so each side lends sockets
to the other. It runs without site-packages.
"""

import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

FOR_THE_COMMAND = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT)


def outside(text: str, *command: str) -> None:
    for number in FOR_THE_COMMAND:
        signal.signal(number, signal.SIG_IGN)
    plan = json.loads(text)
    if plan["network"]:
        ours, theirs = socket.socketpair()
        detach(partial(lend_to_inside, ours, theirs))
        published = [socket.create_server(("127.0.0.1", port)) for port in plan["network"][1]]
        plan["inherited"] = [each.fileno() for each in (theirs, *published)]
        for descriptor in plan["inherited"]:
            os.set_inheritable(descriptor, True)
    bwrap = plan.pop("bwrap")
    shim = [sys.executable, "-I", "-S", __file__, "inside", json.dumps(plan)]
    os.execv(bwrap[0], [*bwrap, "--chdir", os.getcwd(), *shim, *command])  # noqa: PTH109


def inside(text: str, *command: str) -> None:
    plan = json.loads(text)
    if plan["network"]:
        host, *published = (socket.socket(fileno=each) for each in plan["inherited"])
        outward = [socket.create_server(("127.0.0.1", port)) for port in plan["network"][0]]
        detach(partial(join_networks, plan["lender"], host, outward, published))
        for each in (host, *published):
            each.close()
    for number in (*FOR_THE_COMMAND, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


def detach(work: Callable[[], None]) -> None:
    """In a grandchild, so that the command has no child that it did not start."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        if not os.fork():
            work()
    finally:
        os._exit(0)


def lend(borrower: socket.socket) -> None:
    with socket.socket() as new:
        socket.send_fds(borrower, [b"."], [new.fileno()])


def lend_to_inside(ours: socket.socket, theirs: socket.socket) -> None:
    theirs.close()
    while ours.recv(1):
        lend(ours)


def join_networks(
    path: str, host: socket.socket, outward: list[socket.socket], published: list[socket.socket]
) -> None:
    def borrow() -> socket.socket:
        host.send(b".")
        return socket.socket(fileno=socket.recv_fds(host, 1, 1)[1][0])

    for listener in outward:
        spawn(relay, listener, borrow)
    for listener in published:
        spawn(relay, listener, socket.socket)
    folder, name = os.path.split(path)
    os.chdir(folder)  # a socket's path holds about 100 bytes
    with suppress(FileNotFoundError):
        os.unlink(name)  # noqa: PTH108
    with socket.create_server(name, family=socket.AF_UNIX) as lender:
        while True:
            with suppress(OSError), lender.accept()[0] as borrower:
                lend(borrower)


def relay(listener: socket.socket, new_socket: Callable[[], socket.socket]) -> None:
    while True:
        with suppress(OSError):
            spawn(join, listener.accept()[0], new_socket(), listener.getsockname())


def join(caller: socket.socket, callee: socket.socket, address: tuple[str, int]) -> None:
    with suppress(OSError), caller, callee:
        callee.connect(address)
        for end in (caller, callee):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        questions = spawn(copy, caller, callee)
        copy(callee, caller)
        questions.join()


def copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def spawn(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


if __name__ == "__main__":
    try:
        {"outside": outside, "inside": inside}[sys.argv[1]](*sys.argv[2:])
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[3]}: {error.strerror}")
