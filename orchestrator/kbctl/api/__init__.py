"""Verdicts on demand, from harnesses that stay warm. See docs/api.md."""

from kbctl.api.answers import Answer
from kbctl.api.client import Client
from kbctl.api.evaluator import Evaluator

__all__ = ["Answer", "Client", "Evaluator"]
