"""The examples in the docs, for tests to run."""

import re
import shlex

from support import ROOT


def blocks(page, tag):
    return re.findall(rf"(?ms)^```{tag}\n(.*?)^```", (ROOT / "docs" / page).read_text())


def documented_commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines]
