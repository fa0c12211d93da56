"""One installer for each kind of component: `async def install(job) -> Installed`."""
