"""Seeing, and changing, what Helm has rendered before Helm applies it.

Helm's post-renderer is a program. Ours is a shell script that hands the manifest back to this
process, which spares a second interpreter and lets the caller look at the cluster.
"""

import json
import os
import shlex
from collections.abc import Awaitable, Callable

import anyio

from devenv.concurrency import background
from devenv.environment.components.helm.cli import Helm
from devenv.host.folders import write_private

NAME = "devenv-post-renderer"


async def run(helm: Helm, *arguments: object, review: Callable[[bytes], Awaitable[bytes]]) -> str:
    """Run Helm with `review` as its post-renderer. If `review` raises, nothing is applied."""
    manifest = helm.folder / "manifest.yaml"
    (asked, ask), (answered, answer) = os.pipe(), os.pipe()
    script = write_private(
        helm.folder / "plugins" / NAME / "render",
        f"#!/bin/sh\nfile={shlex.quote(str(manifest))}\n"
        f'cat >"$file" && echo >/dev/fd/{ask} && read _ </dev/fd/{answered} && cat "$file"\n',
    )
    script.chmod(0o700)
    renderer = str(script)
    if await helm.major_version() >= 4:  # it takes only a plugin
        plugin = {
            "apiVersion": "v1",
            "type": "postrenderer/v1",
            "name": NAME,
            "version": "1.0.0",
            "runtime": "subprocess",
            "runtimeConfig": {"platformCommand": [{"command": "sh", "args": [renderer]}]},
        }
        write_private(script.with_name("plugin.yaml"), json.dumps(plugin))
        plugins = {"HELM_PLUGINS": str(script.parent.parent)}
        helm, renderer = Helm(helm.workspace, helm.folder, helm.settings | plugins), NAME

    async def serve() -> None:
        while True:
            await anyio.wait_readable(asked)
            os.read(asked, 1)
            manifest.write_bytes(await review(manifest.read_bytes()))
            os.write(answer, b"\n")

    try:
        async with background(serve):
            return await helm.run(*arguments, "--post-renderer", renderer, pass_fds=(ask, answered))
    finally:
        for descriptor in (asked, ask, answered, answer):
            os.close(descriptor)
