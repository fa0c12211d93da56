"""Which built images stay in Docker. No cluster is needed."""

import pytest

from devenv.environment import built_images
from devenv.environment.components import image
from devenv.environment.state import ComponentRecord, State
from devenv.host.workspace import Workspace
from devenv.spec.environment import Image
from tests.providers.kind.support import BASE_IMAGE, docker, unique_name

pytestmark = [pytest.mark.kind, pytest.mark.anyio]


async def test_an_image_stays_for_as_long_as_some_environment_wants_it(tmp_path):
    name = unique_name()
    (tmp_path / "Dockerfile").write_text(f"FROM {BASE_IMAGE}\nLABEL name={name}\n")
    first, second = Workspace(tmp_path / "first"), Workspace(tmp_path / "second")
    declared = Image.model_construct(name=name, context=tmp_path)
    built = [await image.build(workspace, declared) for workspace in (first, second)]
    state = State(components={"app": ComponentRecord("image", image=built[0])})

    def remaining():
        return set(docker("images", "--format={{.Repository}}:{{.Tag}}", name).split())

    await built_images.prune(first, state, wanted=["app"])
    assert remaining() == set(built)
    await built_images.prune(first, state)
    assert remaining() == {built[1]}
    await built_images.prune(second, State())  # its state is lost
    assert docker("images", "--all", "--quiet", f"--filter=label=name={name}") == ""
