"""Judges identical code once, and gives the other answers that hold it a copy of that record."""

import threading
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import replace

from kbharness.formats.job import Job
from kbharness.formats.record import Record, Status, text_hash

_REMEMBERED = 2048


class Duplicates:
    """Safe to call from any thread. Call `settle` for each job that `claim` leaves to be judged."""

    def __init__(self, remembers: bool) -> None:
        """Unless it `remembers`, only jobs that are in the harness together share a record."""
        self._remembered = _REMEMBERED if remembers else 0
        self._lock = threading.Lock()
        self._records = OrderedDict[Hashable, Record]()
        # For the code that is being judged, the jobs that wait for its record.
        self._followers: dict[Hashable, list[Job]] = {}
        self._identities: dict[Hashable, Hashable] = {}

    def claim(self, job: Job, code: str) -> Record | bool:
        """The job's record, or else whether it must be judged. If not, `settle` will give that."""
        key = job.key
        task = (text_hash(job.task_source), key.form, job.trusted, job.deadline)
        identity = (text_hash(code), key.language, task)
        if job.survey or job.attempt > 1:
            return True
        with self._lock:
            if record := self._records.get(identity):
                return _copy(record, job)
            if identity in self._followers:
                self._followers[identity].append(job)
                return False
            self._followers[identity], self._identities[key] = [], identity
            return True

    def settle(self, record: Record) -> tuple[list[Record], list[Job]]:
        """The records of the jobs that waited for this one, or those jobs if it has no verdict."""
        with self._lock:
            identity = self._identities.pop(record.key, None)
            followers = self._followers.pop(identity, [])
            if identity is None or record.status is Status.UNJUDGED:
                return [], followers
            self._records[identity] = record
            if len(self._records) > self._remembered:
                self._records.popitem(last=False)
        return [_copy(record, job) for job in followers], []


def _copy(record: Record, job: Job) -> Record:
    was_built = record.findings.build_cached is not None
    findings = replace(
        record.findings, duplicate=True, build_cached=was_built or None, stage_seconds={}
    )
    return replace(
        record,
        key=job.key,
        category=job.category,
        candidate_hash=text_hash(job.response),
        findings=findings,
    )
