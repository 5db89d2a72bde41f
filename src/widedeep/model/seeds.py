"""The seed of each variable's first weights."""

import zlib


def seed_for(seed: int, name: str) -> int:
    """Each variable draws from its own stream, so that adding one leaves the others as they were."""
    return zlib.crc32(f"{seed}/{name}".encode()) >> 1
