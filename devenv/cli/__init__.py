"""The commands, and the only code that prints. Each imports its work when it runs."""
