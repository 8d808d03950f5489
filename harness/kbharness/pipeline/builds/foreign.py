"""Code for another kind of device fails as the answer's fault, whatever is installed here."""

from kbharness.formats.extension import Extension
from kbharness.formats.messages.build import BuildResult
from kbharness.formats.record import Status
from kbharness.formats.verdict import Ruling
from kbharness.languages import LANGUAGES


def refusal(extension: Extension, platform: str) -> BuildResult | None:
    """The failed build of an extension that could never run on this platform, or None."""
    for language in LANGUAGES:
        if language.is_needed_by(extension) and not language.runs_on(platform):
            message = f"This is {language.name} code, which does not run on {platform}."
            return BuildResult(log=message, failure=Ruling(Status.BUILD_FAILED, message))
    return None
