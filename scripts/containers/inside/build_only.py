"""Runs in the cuda image, with no GPU: compiles three answers on the image's prebuilt headers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import torch

from kbctl.diagnostics.conformance import CASES, answer
from kbharness.languages import LANGUAGES

right, broken = CASES[:2]
ANSWERS = {
    "right": (answer(right, LANGUAGES["cuda"]), "built"),
    "broken": (answer(broken, LANGUAGES["cuda"]), "build_failed"),
    "no_cuda_source": (answer(right, LANGUAGES["cpp"]), "built"),
}

assert torch.version.cuda and os.getuid() == 1000
os.chdir(Path.home())
for model, (text, _) in ANSWERS.items():
    (folder := Path("answers", model, "cuda/relu")).mkdir(parents=True)
    (folder / "0.txt").write_text(text)
sweep = "sweep --platforms cuda --build-only --responses answers --out run"
subprocess.run([sys.executable, "-m", "kbctl", *sweep.split()], check=True)

records = map(json.loads, Path("run/records.jsonl").read_text().splitlines())
found = {record["model"]: (record["status"], record["build_path"]) for record in records}
assert found == {model: (status, "fast") for model, (_, status) in ANSWERS.items()}, found
# Headers that had to be made now would not be links to the image's own.
kits = Path(os.environ["KBCTL_CACHE"], "kits").iterdir()
assert all(kit.is_symlink() for kit in kits if kit.is_dir())
