"""The orchestrator: plans runs, starts the harness and reports. It never imports torch."""

from kbctl.api import Answer, Client, Evaluator
from kbharness.errors import UserError
from kbharness.formats.record import Record, Status

__all__ = ["Answer", "Client", "Evaluator", "Record", "Status", "UserError"]
