"""Where devenv keeps things, and how it writes them."""

import os
from pathlib import Path

ENVIRONMENT_FILE = "devenv.yaml"


def home() -> Path:
    """The state of environments."""
    return _user_folder("DEVENV_HOME", "user_state_path")


def cache() -> Path:
    """Tools and templates: whatever can be made again."""
    return _user_folder("DEVENV_CACHE", "user_cache_path")


def bundled() -> Path:
    """The bundled environment and scenarios: inside the wheel, or at the top of a checkout."""
    package = Path(__file__).resolve().parent.parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


def nearest_environment(start: Path) -> Path:
    """The nearest devenv.yaml from a folder upward, else the bundled one."""
    nearby = (folder / ENVIRONMENT_FILE for folder in (start, *start.parents))
    return next(filter(Path.is_file, nearby), bundled() / ENVIRONMENT_FILE).resolve()


def nearest_existing(folder: Path) -> Path:
    return next(filter(os.path.exists, (folder, *folder.parents)))


def is_writable(folder: Path) -> bool:
    """Whether files can be made in it, once it has been made itself."""
    nearest = nearest_existing(folder)
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def write_private(path: Path, content: str | bytes) -> Path:
    """Replace a file in one step with one that only its owner can read."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.draft")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return draft.replace(path)


def _user_folder(variable: str, platform_default: str) -> Path:
    if chosen := os.environ.get(variable):
        return Path(chosen).expanduser().resolve()
    import platformdirs

    folder: Path = getattr(platformdirs, platform_default)("kind-devenv")
    return folder.resolve()
