"""An asynchronous Kubernetes client on plain dicts."""
