"""The cluster of a kubeconfig context that the user names."""
