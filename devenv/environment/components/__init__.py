"""One installer for each kind of component: `run(install)` tells whether it changed anything."""
