"""Reads the manifests and records of earlier formats as if they were of the current one.

A migration works on data in memory. The files of an old run are never changed.
"""

from collections.abc import Callable
from typing import Any

from kbharness.formats.key import LATER_FIELDS
from kbharness.formats.record import SCHEMA, check_schema

Data = dict[str, Any]

_ADDED_TO_RECORDS_IN_2 = {**LATER_FIELDS, "judge_revision": 1, "kernels": None, "variants": None}
# Format 1 timed whole calls on the host's clock, so its times are also the host times.
_HOST_TIMES = {"call_ms": "candidate_ms", "baseline_call_ms": "baseline_ms"}


def manifest(data: Data) -> Data:
    """A manifest of any released format, in the current one."""
    if data["schema"] == 1:
        groups = [LATER_FIELDS | group for group in data["groups"]]
        data = data | {"schema": 2, "judge_revision": 1, "groups": groups}
    check_schema(data, "The run")
    return data


def for_records(schema: object, where: str) -> tuple[set[str], Callable[[Data], Data]]:
    """The fields that records of this format lack, and a function that adds them in place."""
    if schema == 1:
        return {*_ADDED_TO_RECORDS_IN_2, *_HOST_TIMES}, _record_from_1
    check_schema({"schema": schema}, where)
    return set(), _unchanged


def _record_from_1(row: Data) -> Data:
    row.update(_ADDED_TO_RECORDS_IN_2, schema=SCHEMA)
    for host_time, time in _HOST_TIMES.items():
        row[host_time] = row.get(time)
    return row


def _unchanged(row: Data) -> Data:
    return row
