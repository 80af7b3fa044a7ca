"""Steps name their bytes by seed and size, so that a failure prints in a few lines."""

import random


def content(seed, size):
    """Odd seeds give bytes that compress; one seed in three ends them with a newline."""
    chance = random.Random(seed)
    body = chance.randbytes(size) if seed % 2 == 0 else (chance.randbytes(61) * (size // 61 + 1))
    return body[: size - 1] + b"\n" if size and seed % 3 == 0 else body[:size]


def some_size(chance):
    """Mostly small, and often next to a page or frame boundary."""
    kind = chance.random()
    if kind < 0.6:
        return chance.randrange(40)
    if kind < 0.8:
        return chance.choice([4096, 8192, 16384, 65536]) + chance.randint(-1, 1)
    return chance.randrange(30_000 if kind < 0.99 else 1_200_000)
