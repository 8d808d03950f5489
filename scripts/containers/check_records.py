"""Checks a sweep of the example answers to `relu`.

usage: check_records.py RUN MEANS IMAGE
"""

import json
import sys
from pathlib import Path

run, means, image = sys.argv[1:]
records = map(json.loads, Path(run, "records.jsonl").read_text().splitlines())
latest = {record["model"]: record for record in records}
for model, status in {"careful": "passed", "hasty": "wrong_output"}.items():
    record = latest[model]
    print(*(record[name] for name in ("model", "status", "attempt", "sandbox", "image_digest")))
    assert record["status"] == status, record["message"]
    assert means in record["sandbox"]
    assert record["build_path"] == "fast"
    assert record["image_digest"].rpartition("@")[2] == image.rpartition("@")[2]
