"""The command line: upstream's flags, and a few more."""

import asyncio
import gc
import logging
import os
import signal
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click

from devenv.kube.errors import ApiError, Unreachable
from node_readiness import __version__
from node_readiness.decisions.reenactments import DEFECTS
from node_readiness.process import Settings, run
from node_readiness.runtime.credentials import NoCredentials, log_in
from node_readiness.runtime.election import LeaseLost
from node_readiness.runtime.server import Address
from node_readiness.uninstall import delete_rules

CERT_DIR = Path(os.environ.get("TMPDIR") or "/tmp", "k8s-webhook-server", "serving-certs")
EXPECTED_ERRORS = (ApiError, Unreachable, NoCredentials, LeaseLost, OSError)

log = logging.getLogger(__name__)


def _address(context: click.Context, flag: click.Parameter, text: str) -> Address | None:
    if text in ("", "0"):
        return None
    host, colon, port = text.rpartition(":")
    if not (colon and port.isdecimal() and int(port) < 65536):
        raise click.BadParameter(f"{text!r} is not [HOST]:PORT, or 0 for off")
    return Address(host.strip("[]") or None, int(port))


def _defects(context: click.Context, flag: click.Parameter, text: str) -> list[str]:
    names = [name.strip() for name in text.split(",") if name.strip()]
    return [click.Choice(list(DEFECTS)).convert(name, flag, context) for name in names]


def _refuse(context: click.Context, flag: click.Parameter, value: object) -> None:
    if value and value != "0":
        raise click.BadParameter("this implementation lacks that feature of upstream's")


option = partial(click.option, show_default=True)
address = partial(option, callback=_address, metavar="[HOST]:PORT")
# As in Go: `--flag`, `--flag=true` or `--flag=false`.
switch = partial(click.option, type=bool, is_flag=False, flag_value=True, default=False)
workers = partial(option, type=click.IntRange(min=1))
LEFT_OUT: dict[str, Any] = {"hidden": True, "expose_value": False, "callback": _refuse}


@click.command()
@address("--health-probe-bind-address", default=":8081", help="/healthz and /readyz; 0 is off.")
@address("--metrics-bind-address", default="0", help="/metrics; 0 is off.")
@switch("--enable-webhook", help="Serve the validating webhook.")
@address("--webhook-bind-address", default=":9443", help="Where to serve it.")
@option("--webhook-cert-dir", type=Path, default=CERT_DIR, help="Holds tls.crt and tls.key.")
@switch("--leader-elect", help="Reconcile only while holding the lease.")
@option("--leader-election-namespace", default="", help="The lease's; by default our own.")
@option("--kube-api-qps", default=-1.0, help="Requests a second; -1 is unthrottled.")
@option("--kube-api-burst", default=-1, help="Requests that may exceed that rate; -1 is 10.")
@workers("--node-concurrent-reconciles", default=8, help="Nodes written at once.")
@workers("--rule-concurrent-reconciles", default=1, help="Rules written at once.")
@option("--reenact", default="", callback=_defects, help=f"Old defects, of {', '.join(DEFECTS)}.")
@switch("--delete-rules", "deletes_rules", help="Only delete all rules and wait until they go.")
@switch("--metrics-secure", **LEFT_OUT)
@switch("--enable-node-state-metrics", **LEFT_OUT)
@option("--metrics-cert-dir", **LEFT_OUT)
@option("--pprof-bind-address", **LEFT_OUT)
@click.version_option(__version__)
def main(deletes_rules: bool, **flags: Any) -> None:
    """Keep a taint on each node until its conditions are as a NodeReadinessRule demands.

    Uses $KUBECONFIG if that is set, else the credentials of the pod.
    """
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    gc.freeze()  # the modules stay for good: spare each collection a walk of them
    try:
        asyncio.run(delete_rules() if deletes_rules else _run_until_signal(Settings(**flags)))
    except* EXPECTED_ERRORS as group:
        error: BaseException = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise click.ClickException(str(error)) from error


async def _run_until_signal(settings: Settings) -> None:
    log.info("node-readiness-controller %s", __version__)
    for defect in settings.reenact:
        log.warning("re-enacting the defect %s", defect)
    async with log_in() as client:
        running = asyncio.create_task(run(client, settings))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, running.cancel)
        with suppress(asyncio.CancelledError):
            await running
        # Every write is one whole patch, so there is nothing to finish. Ending TLS sessions and
        # freeing the caches would be nine tenths of the time to stop.
        os._exit(0)
