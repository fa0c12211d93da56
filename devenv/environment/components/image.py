"""The `image` component: built with Docker, tagged by its content, and loaded into the nodes."""

import secrets

from devenv.environment import built_images
from devenv.environment.live import Install
from devenv.errors import BadInput, Failure
from devenv.host import commands
from devenv.host.engine import Engine, qualified
from devenv.host.workspace import Workspace
from devenv.spec.documents import shown
from devenv.spec.environment import Image

LAST_LINES = 20


async def run(install: Install) -> bool:
    image, provider = install.component.image, install.environment.provider
    assert image
    if provider.capabilities.shared:
        raise BadInput(
            f"devenv cannot put the image {image.name} on the nodes of an existing cluster.",
            "Push it to a registry that the cluster can pull from, name it in your values or"
            " manifests, and give this component `providers: [kind]`.",
        )
    install.working(f"building {image.name}")
    reference, previous = await build(install.environment.workspace, image), install.record.image
    install.working(f"loading {reference}")
    is_loaded = await provider.load_image(reference)
    install.record.image = reference
    if previous not in ("", reference):
        await built_images.release(install.environment.workspace, previous)
    await install.environment.api_answers.wait()  # the checks that follow need it
    return is_loaded or reference != previous


async def build(workspace: Workspace, image: Image) -> str:
    """The builder's cache decides what has changed: it alone knows all that a build reads."""
    dockerfile = image.dockerfile or image.context / "Dockerfile"
    if not image.context.is_dir():
        raise BadInput(f"there is no folder {shown(image.context)}.", "Correct image.context.")
    if not dockerfile.is_file():
        raise BadInput(f"there is no file {shown(dockerfile)}.", "Correct image.dockerfile.")
    draft = built_images.claim(workspace, image.name, f"draft-{secrets.token_hex(4)}")
    engine = Engine.of(workspace)
    # `docker build` is buildx where that is installed. A builder of its that runs in a container
    # keeps the image to itself without `--load`, which the legacy builder refuses.
    can_load = "--load" in (await engine.run("build", "--help")).stdout.split()
    command = [
        *(engine.program, "build", f"--file={dockerfile}", f"--tag={qualified(draft)}"),
        "--force-rm",
        *(["--load"] if can_load else []),
        *(f"--build-arg={name}={value}" for name, value in image.build_args.items()),
        *([f"--target={image.target}"] if image.target else []),
        image.context,
    ]
    # An attestation holds the time, so it would give each build a new id.
    settings = {"BUILDX_NO_DEFAULT_ATTESTATIONS": "1", "BUILDKIT_PROGRESS": "plain"}
    built = await commands.run(command, environ=workspace.task_environ() | settings)
    if built.code:
        lines = [line for line in (built.stdout + built.stderr).splitlines() if line.strip()]
        headline = f"{engine.program} could not build {image.name}:"
        raise Failure("\n".join([headline, *lines[-LAST_LINES:]]))
    [found] = await engine.inspect("image", qualified(draft))
    reference = built_images.claim(workspace, image.name, found["Id"].removeprefix("sha256:")[:16])
    await engine.output("tag", qualified(draft), qualified(reference))
    await built_images.release(workspace, draft)
    return reference
