"""One seed for each use of randomness, all from the user's."""

import xxhash


def derive(seed: int, *parts: int | str) -> int:
    """A 64-bit hash of `seed` and `parts`. A sum would make seed 1, epoch 1 equal seed 2, epoch 0."""
    return xxhash.xxh3_64_intdigest("/".join(map(str, (seed, *parts))).encode())
