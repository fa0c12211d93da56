"""A kind cluster on Docker. Everything in it is real."""
