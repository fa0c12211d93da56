import gc

gc.set_threshold(20_000)  # imports and caches make many objects and few cycles

from node_readiness.cli import main  # noqa: E402

main(prog_name="python -m node_readiness")
