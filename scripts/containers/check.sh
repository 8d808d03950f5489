#!/usr/bin/env bash
# Runs kbctl's images on a real Docker engine, kubelet and older kernel, inside a virtual machine.
# docs/cluster.md says what it needs. After a failure, it goes on from the stage that failed.
# usage: check.sh [STAGE...]    Stages that are named run even if they have passed.
set -euo pipefail

root="$(cd "$(dirname "$0")/../.." && pwd)"
here="$root/scripts/containers" work="$root/build/containers" tools="$root/build/tools"
mkdir -p "$work/passed" && cd "$work"
for part in host machine docker kubernetes; do
    # shellcheck disable=SC1090
    source "$here/$part.sh"
done

on_host=(base cpu_image cuda_image disk)
in_machine=(publish sandbox conformance sweep job)
in_machine+=({namespaces,sandbox,conformance,sweep,job}_without_landlock)
all=("${on_host[@]}" "${in_machine[@]}")

stages=("$@")
if [ $# = 0 ]; then
    for stage in "${all[@]}"; do
        [ -e "passed/$stage" ] || stages+=("$stage")
    done
fi
for stage in "${stages[@]}"; do
    [[ " ${all[*]} " == *" $stage "* ]] ||
        { echo "There is no stage $stage. Choose from: ${all[*]}" >&2; exit 2; }
done
# The host's stages go first, since they need its network.
mapfile -t stages < <(printf '%s\n' "${all[@]}" | grep -Fx -f <(printf '%s\n' "${stages[@]}"))

trap 'shut_down; jobs -pr | xargs -r kill || true' EXIT
for stage in "${stages[@]}"; do
    if [[ " ${in_machine[*]} " == *" $stage "* ]]; then
        # The engine takes orders from whoever can reach it, and in this namespace nobody else can.
        if [ -z "${KBCTL_CHECK_IS_APART:-}" ]; then
            KBCTL_CHECK_IS_APART=1 exec unshare --net "$here/check.sh" "${stages[@]}"
        fi
        [[ $stage == *_without_landlock ]] && landlock=off || landlock=on
        boot "$landlock"
    fi
    echo "== $stage" && rm -f "passed/$stage" && began=$SECONDS
    "stage_${stage%_without_landlock}"
    touch "passed/$stage" && echo "== $stage passed in $((SECONDS - began)) s"
    stages=("${stages[@]:1}")
done
if [ "$(find passed -type f | wc -l)" = "${#all[@]}" ]; then
    rm passed/* && echo "Every stage has passed."
fi
