"""Real control-plane binaries as host processes, and a simulated kubelet."""
