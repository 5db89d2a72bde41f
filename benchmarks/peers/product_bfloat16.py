"""This package with `training.bfloat16`. The peers compute in float32, so no target is judged by it."""

from benchmarks.peers.product import main

if __name__ == "__main__":
    main(bfloat16=True)
