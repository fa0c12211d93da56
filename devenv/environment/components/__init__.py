"""One installer for each kind of component: `async def run(install) -> Installed`."""
