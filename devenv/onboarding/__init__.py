"""First steps: reading a repository to write its files, and checking the host."""
