"""One file to a running Kubernetes operator environment. The Python API is `devenv.api`."""

__version__ = "0.1.0"
