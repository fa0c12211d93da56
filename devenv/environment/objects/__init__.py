"""The road of objects from files into the cluster and out again, for manifests and charts alike."""
