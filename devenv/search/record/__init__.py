"""`record`: from what a person does to a cluster, to a scenario."""
