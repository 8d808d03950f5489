"""A run folder. This is the one place that knows its paths."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kbctl.planning.layouts import SETTINGS_FILE
from kbctl.planning.plan import Plan
from kbctl.runs.manifest import GroupFields, Manifest
from kbharness.common.files import (
    MANIFEST_FILE,
    RESPONSES_FOLDER,
    locked,
    replacing,
    write_atomically,
    writing,
)
from kbharness.errors import UserError
from kbharness.formats.job import Settings
from kbharness.formats.key import Key
from kbharness.formats.record import SCHEMA, Record, Status, check_schema


class StoredRecord(GroupFields):
    """The least that a stored record must say: whose it is, and its status."""

    schema: int
    task: str
    sample: int
    status: Status


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def manifest_path(self) -> Path:
        return self.folder / MANIFEST_FILE

    @property
    def records_path(self) -> Path:
        return self.folder / "records.jsonl"

    @property
    def responses_folder(self) -> Path:
        return self.folder / RESPONSES_FOLDER

    @property
    def report_path(self) -> Path:
        return self.folder / "report.html"

    @property
    def comparison_path(self) -> Path:
        """Of a rerun: how it differs from its original."""
        return self.folder / "comparison.json"

    def task_path(self, name: str, size: str) -> Path:
        return self.folder / "tasks" / size / f"{quote(name, safe='')}.py"

    def manifest(self) -> Manifest:
        try:
            return Manifest.from_dict(json.loads(self.manifest_path.read_bytes()))
        except NotADirectoryError:
            raise UserError(f"{self.folder} is a file. Name the run's folder.") from None
        except FileNotFoundError:
            lack = f"has no {MANIFEST_FILE}" if self.folder.exists() else "does not exist"
            raise UserError(f"{self.folder} is not a run: it {lack}.") from None
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.manifest_path} is damaged: {_reason(error)}.") from error

    def save(self, manifest: Manifest) -> None:
        write_atomically(self.manifest_path, json.dumps(manifest.to_dict(), indent=1).encode())

    def rows(self, shape: Any = dict[str, Any]) -> Iterator[dict[str, Any]]:
        """Each record as a dict. A last line that a kill cut short is not one.

        With a TypedDict as `shape`, only its fields are read, and their types are checked.
        """
        return (row for _, row in self._lines(shape))

    def _lines(self, shape: Any) -> Iterator[tuple[bytes, dict[str, Any]]]:
        import msgspec

        if not self.records_path.exists():
            return
        decode = msgspec.json.Decoder(shape).decode
        with self.records_path.open("rb", buffering=2**20) as file:
            for number, line in enumerate(file, start=1):
                try:
                    if (row := decode(line))["schema"] == SCHEMA:
                        yield line, row
                        continue
                except (ValueError, KeyError):
                    pass
                # msgspec refuses a byte-order mark and half a surrogate pair, which json reads.
                where = f"{self.records_path}, line {number},"
                try:
                    if line.strip():
                        check_schema(row := json.loads(line), where)
                        yield line, msgspec.convert(row, shape)
                except (ValueError, KeyError, TypeError) as error:
                    if line.endswith(b"\n") or b"\r" in line:
                        raise UserError(f"{where} is not a record: {_reason(error)}.") from error

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep every other sweep out of this folder."""
        if self.folder.is_file():
            raise UserError(f"{self.folder} is a file. Choose another --out.")
        strangers = self.folder.is_dir() and not self.manifest_path.exists()
        if strangers and any(not path.name.startswith(".") for path in self.folder.iterdir()):
            raise UserError(
                f"{self.folder} holds other files and is not a run. Choose another --out."
            )
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(self.folder / ".lock", wait=False))
            except BlockingIOError:
                raise UserError(f"Another sweep is writing to {self.folder}.") from None
            yield

    def begin(self, plan: Plan, settings: Settings) -> Settings:
        """Create the run, or check that it is this sweep's. Returns settings with its secret."""
        wanted = Manifest.of(plan, settings)
        if not self.manifest_path.exists():
            self.save(wanted)
        manifest = self.manifest()
        if difference := manifest.difference(wanted):
            raise UserError(
                f"{self.folder} holds another sweep: {difference}. Choose another --out."
            )
        for name, task in plan.tasks.items():
            for size in manifest.tasks[name]["hashes"]:
                _keep(self.task_path(name, size), task.source(size).encode())
        if not plan.generation:
            self._copy_responses(plan)
        return replace(settings, secret=manifest.settings.secret)

    def _copy_responses(self, plan: Plan) -> None:
        if plan.source and (stated := plan.source / SETTINGS_FILE).exists():
            _keep(self.responses_folder / SETTINGS_FILE, stated.read_bytes())
        for candidate in plan.candidates:
            response = candidate.response
            copy = self.responses_folder / response.relative
            _keep(copy, response.path.read_bytes())
            if (details := response.details_path).is_file():
                _keep(copy.with_name(details.name), details.read_bytes())

    def settle(self) -> dict[Key, Status]:
        """Drop what is to be judged again, and return the verdicts that stand."""
        verdicts: dict[Key, Status] = {}
        dropped, standing_bytes, is_ended = set[int](), 0, True
        for position, (line, row) in enumerate(self._lines(StoredRecord)):
            if row["status"] == Status.UNJUDGED or (key := Key.of(row)) in verdicts:
                dropped.add(position)
            else:
                verdicts[key] = row["status"]
                standing_bytes += len(line)
                is_ended = line.endswith(b"\n")
        # A second copy takes time, and room that a disk which has just been full may lack.
        stored_bytes = self.records_path.stat().st_size if self.records_path.exists() else 0
        if standing_bytes != stored_bytes or not is_ended:
            self._rewrite_without(dropped)
        return verdicts

    def _rewrite_without(self, dropped: set[int]) -> None:
        with replacing(self.records_path) as file:
            for position, (line, _) in enumerate(self._lines(StoredRecord)):
                if position not in dropped:
                    file.write(line.rstrip() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    @contextmanager
    def appending(self) -> Iterator[Callable[[Record], None]]:
        def append(record: Record) -> None:
            rest, start = f"{record.to_json()}\n".encode(), file.seek(0, os.SEEK_END)
            with writing(self.records_path):
                try:
                    while rest:
                        rest = rest[file.write(rest) :]
                except OSError:
                    # The next record, if there is room again, must not join half of this one.
                    file.truncate(start)
                    raise

        with self.records_path.open("ab", buffering=0) as file:
            yield append


def _keep(path: Path, content: bytes) -> None:
    """A copy that a kill cut short is mended by the next start, so it need not be atomic."""
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing(path):
        path.write_bytes(content)


def _reason(error: Exception) -> str:
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
