#!/bin/bash
# Installs a platform's pinned packages and the harness, on the base image's own Python.
# usage: install.sh packages REQUIREMENTS | install.sh harness SOURCES
set -euo pipefail

if [ "$1" = packages ]; then
    # It sees the base's packages, and replaces none of them.
    python3 -m venv --system-site-packages --without-pip /opt/venv
    /opt/venv/bin/python -m pip install --no-cache-dir --requirement "$2"
    # Ascend's device files belong to 1000, and libraries look the user up by number.
    getent group 1000 || groupadd --gid 1000 kbctl
    getent passwd 1000 || useradd --uid 1000 --gid 1000 --home-dir /tmp/home kbctl
    exit
fi

site="$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
# The base may be an earlier image of ours.
rm -rf "$site/kbharness" "$site/kbctl" "$site"/kbctl-*.dist-info
cp -r "$2/kbharness" "$2/kbctl" "$site/"
cp -r "$2/tasks" "$site/kbharness/tasks"
mkdir "$site/kbctl-$VERSION.dist-info"
printf 'Metadata-Version: 2.1\nName: kbctl\nVersion: %s\n' "$VERSION" \
    >"$site/kbctl-$VERSION.dist-info/METADATA"
python -m compileall -q "$site/kbharness" "$site/kbctl"

# No driver is here, and torch_npu would stop `import torch` for the lack of one.
TORCH_DEVICE_BACKEND_AUTOLOAD=0 python - <<'PYTHON'
import os
from pathlib import Path

from kbharness.build.fast.prebuilt import ensure_prebuilt
from kbharness.build.fast.sycl_header import ensure_host_compiler
from kbharness.formats.record import SCHEMA

assert os.environ["SCHEMA"] == str(SCHEMA), "the label would name another format version"
cache = Path(os.environ["KBCTL_BAKED_CACHE"])
cache.mkdir(parents=True, exist_ok=True)
for kind in os.environ.get("PREBUILT", "").split():
    prebuilt = ensure_prebuilt(cache, with_cuda=kind == "cuda")
    if kind == "sycl":
        ensure_host_compiler(prebuilt)
PYTHON
# Only where it is needed, since a change of mode copies a base's file into the new layer.
find "$KBCTL_BAKED_CACHE" ! -type l ! -perm -o=r -exec chmod a+rX {} +
