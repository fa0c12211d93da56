"""Charts, releases and the `helm` program."""
