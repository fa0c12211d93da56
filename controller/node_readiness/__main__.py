from node_readiness.cli import main

main(prog_name="python -m node_readiness")
