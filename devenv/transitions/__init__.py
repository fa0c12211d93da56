"""Which fields of a custom resource a real API server lets one set, modify and clear."""
