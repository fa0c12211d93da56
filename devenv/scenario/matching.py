from devenv.kube.matching import mismatches

__all__ = ["mismatches"]
