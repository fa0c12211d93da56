"""The `image` component."""

from devenv.environment.job import Installed, Job


async def install(job: Job) -> Installed:
    raise NotImplementedError
