"""The kinds of cluster that an environment can run on."""
