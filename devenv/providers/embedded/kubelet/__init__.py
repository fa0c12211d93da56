"""The one simulated part of an embedded cluster. It runs no container."""

# What it agrees on with the servers around it. Paths are relative to the provider's folder.
NODES_FILE = "nodes.json"
SIMULATION_FILE = "simulation.json"
EGRESS_SOCKET = "egress.sock"
GATE = "gate"  # locked until the API answers, so that it can be started, and import, before
NODE_GRACE_SECONDS = 300
API_SOCKET = "kubelet.sock"  # what every node serves on API_PORT: logs and exec
API_PORT = 10250
RELOAD_PATH = "simulation"  # a POST there is answered once SIMULATION_FILE is in force
