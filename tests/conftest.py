import os
import signal
from pathlib import Path

# Kept between runs, since building the runtime library is the slowest part of the tests.
os.environ.setdefault("KBCTL_CACHE", str(Path(__file__).parent.parent / "build" / "test-cache"))

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
