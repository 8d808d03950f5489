"""The harness's settings, from what a user asked for."""

import secrets

from kbharness.errors import UserError, unknown
from kbharness.formats.job import ProtocolName, Settings

BASELINES = ("eager", "compile")
RANGE = "above 0 and below 1000000"


def is_in_range(value: float | None) -> bool:
    """Of a tolerance, or a number of seconds."""
    return value is None or 0 < value < 1e6


def new_settings(
    protocol: str = ProtocolName.STRICT,
    tolerance: float | None = None,
    timeout: float | None = None,
    build_only: bool = False,
    sandbox: bool = True,
    fast_build: bool = True,
    own_work: bool = True,
    baseline: str = "eager",
) -> Settings:
    if protocol not in list(ProtocolName):
        raise unknown("protocol", protocol, ProtocolName)
    if tolerance is not None and protocol != ProtocolName.PAPER:
        raise UserError(
            "--tolerance applies to --protocol paper. Under strict, the tolerance follows the task."
        )
    for name, value in (("tolerance", tolerance), ("timeout", timeout)):
        if not is_in_range(value):
            raise UserError(f"{name} must be {RANGE}, not {value}.")
    if baseline not in BASELINES:
        raise unknown("baseline", baseline, BASELINES)
    if baseline != "eager" and protocol == ProtocolName.PAPER:
        raise UserError("--baseline compile applies to --protocol strict.")
    return Settings(
        protocol=str(protocol),
        tolerance=tolerance or Settings.tolerance,
        timeout=timeout,
        build_only=build_only,
        sandbox=sandbox,
        fast_build=fast_build,
        own_work=own_work,
        baseline=str(baseline),
        secret=secrets.token_hex(16),
    )
