#!/bin/bash
# Runs the sandbox's tests on the real kernel, which must give the means that is named.
set -euo pipefail

python -c "from kbharness.sandbox import policy; assert '$1' in policy.require()"
# The cases that are left out make a kernel look like another one.
PYTHONPATH=pytest python -m pytest -q -rs --tb=short --disable-warnings \
    -k 'not (rhel- or landlock- or no-)' tests/sandbox
