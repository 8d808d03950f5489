"""Versions of installed packages, found without importing them."""

import re

from kbharness.errors import UserError


def installed(*packages: str) -> dict[str, str]:
    from importlib.metadata import distributions

    # Of two copies, the first on the path is the one that gets imported.
    copies = {name: next(iter(distributions(name=name)), None) for name in packages}
    return {name: copy.version for name, copy in copies.items() if copy}


def release(version: str) -> tuple[int, ...]:
    """Major and minor, as in (2, 9) for "2.9.0.post2"."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def require_same_release(adapter: str, how_to_install: str) -> str:
    """A vendor's adapter links against torch, and fails obscurely beside any other release."""
    found = installed("torch", adapter)
    if adapter not in found:
        raise UserError(f"{adapter} is missing. {how_to_install}")
    if release(found[adapter]) != release(found["torch"]):
        wanted = ".".join(map(str, release(found[adapter])))
        raise UserError(
            f"{adapter} {found[adapter]} does not fit torch {found['torch']}. "
            f"Install torch {wanted}."
        )
    return f"torch {found['torch']}, {adapter} {found[adapter]}"
