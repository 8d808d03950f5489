"""Checks a platform from the driver up, in a process of its own, since any layer may crash it.

Prints a line of JSON as each layer is done, and stops at the first that is broken.
"""

import json
import sys

from kbharness.compat.probe import require_torch
from kbharness.errors import UserError
from kbharness.platforms import PLATFORMS

LAYERS = ("driver", "toolkit", "framework", "device")
# What tells our lines from a vendor library's.
PREFIX = "kbctl-layer "


def diagnose(name: str) -> None:
    for layer in LAYERS:
        try:
            if layer == "framework":
                require_torch()
            ok, detail = True, getattr(PLATFORMS[name], f"check_{layer}")()
        except UserError as error:
            ok, detail = False, str(error)
        print(f"\n{PREFIX}{json.dumps([ok, detail])}", flush=True)
        if not ok:
            return


if __name__ == "__main__":
    diagnose(sys.argv[1])
