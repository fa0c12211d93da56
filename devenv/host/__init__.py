"""This machine: its folders, locks, ports, processes, and the binaries that devenv fetches."""
