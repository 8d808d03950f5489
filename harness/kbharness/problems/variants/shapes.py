"""The further shapes of `--shapes varied`, drawn from the ranges that a task declares."""

import ast
import random
from collections.abc import Iterator, Mapping


def varied_sizes(
    ranges: Mapping[str, range], usual: Mapping[str, int], seed: int
) -> Iterator[tuple[str, dict[str, int]]]:
    """The name of each shape, and its value for every size. The first size is the batch."""
    if not ranges:
        return
    chance, batch = random.Random(seed), next(iter(ranges))

    def pick(name: str, low: float, high: float, remainder: int, modulus: int) -> int:
        """A size between two multiples of the usual one, with this remainder if any has it."""
        allowed, size = ranges[name], usual[name]
        least = max(int(low * size), 2)
        some = (chance.randint(least, max(int(high * size), least + 1)) for _ in range(64))
        fitting = [value for value in some if value in allowed]
        best = (value for value in fitting if value % modulus == remainder)
        return next(best, fitting[0] if fitting else min(allowed, key=lambda at: abs(at - size)))

    def smaller(remainder: int, modulus: int, high: float = 1.0) -> dict[str, int]:
        return {name: pick(name, 0.5, high, remainder, modulus) for name in ranges}

    yield "odd", smaller(1, 2)
    # Even, which lets pairs be loaded together, but a multiple of no tile or wider vector.
    yield "ragged", smaller(2, 4)
    yield "smallest batch", smaller(0, 8) | {batch: ranges[batch][0]}
    # The other sizes shrink, so that the whole stays within about twice the usual memory.
    grown = chance.choice(list(ranges))
    most = ranges[grown][-1] / usual[grown]
    yield "large", smaller(0, 8, high=0.7) | {grown: pick(grown, 0.8 * most, most, 0, 8)}


def with_sizes(source: str, sizes: Mapping[str, object]) -> ast.Module:
    """The task with other values for some module-level names, and for all that derive from them."""
    module, body = ast.parse(source), list[ast.stmt]()
    for statement in module.body:
        body.append(statement)
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            bound = [node.id for node in names if isinstance(node.ctx, ast.Store)]
            lines = (f"{name} = {sizes[name]}" for name in bound if name in sizes)
            body += ast.parse("\n".join(lines)).body
    module.body = body
    return module
