"""The parent of one long-running process: `python keeper.py LOG EXIT_FILE COMMAND...`.

It outlives the command that started it, bounds the log, and records the exit code. It inherits
a lock, whose release tells others that the process has ended. It runs without site-packages.
"""

import os
import signal
import sys
import threading

LOG_BYTES = 5_000_000  # and as much again in LOG.old


def copy_output(pipe: int, log: str) -> None:
    while output := os.read(pipe, 65536):
        try:
            with open(log, "ab") as file:
                file.write(output)
                if file.tell() > LOG_BYTES:
                    os.replace(log, f"{log}.old")
                    open(log, "ab").close()
        except OSError:
            pass  # a full disk must not block the process on its pipe


def keep(log: str, exit_file: str, *command: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # stay for the process's last words
    os.set_inheritable(int(os.environ.pop("DEVENV_KEEPER_LOCK")), False)
    reader, writer = os.pipe()
    copier = threading.Thread(target=copy_output, args=(reader, log), daemon=True)
    copier.start()
    try:
        child = os.posix_spawnp(
            command[0],
            command,
            os.environ,
            file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1), (os.POSIX_SPAWN_DUP2, writer, 2)],
            setsigdef=[signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE, signal.SIGXFSZ],
        )
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except OSError as error:
        os.write(writer, f"cannot run {command[0]}: {error.strerror}\n".encode())
        code = 127
    os.close(writer)
    copier.join(timeout=0.2)  # a grandchild may keep the pipe open
    with open(exit_file, "w") as file:
        file.write(str(code))


if __name__ == "__main__":
    try:
        keep(*sys.argv[1:])
    finally:
        os.killpg(0, signal.SIGKILL)  # what the process left behind, and this keeper
