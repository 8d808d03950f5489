#!/usr/bin/env bash
# Runs kbctl's images on a real Docker engine, kubelet and older kernel, inside a virtual machine.
# docs/cluster.md says what it needs. After a failure, it goes on from the stage that failed.
# usage: check.sh [STAGE...]    Stages that are named run even if they have passed.
set -euo pipefail

root="$(cd "$(dirname "$0")/../.." && pwd)"
work="$root/build/containers" tools="$root/build/tools"
mkdir -p "$work/passed" && cd "$work"
for part in host machine docker kubernetes; do
    # shellcheck disable=SC1090
    source "$root/scripts/containers/$part.sh"
done

on_host=(base cpu_image cuda_image disk)
in_machine=(publish sandbox conformance sweep job)
in_machine+=({namespaces,sandbox,conformance,sweep,job}_without_landlock)

stages=("$@")
if [ $# = 0 ]; then
    for stage in "${on_host[@]}" "${in_machine[@]}"; do
        [ -e "passed/$stage" ] || stages+=("$stage")
    done
fi
for stage in "${stages[@]}"; do
    [[ " ${on_host[*]} ${in_machine[*]} " == *" $stage "* ]] ||
        { echo "There is no stage $stage. Choose from: ${on_host[*]} ${in_machine[*]}" >&2; exit 2; }
done

trap 'shut_down; jobs -p | xargs -r kill' EXIT
for stage in "${stages[@]}"; do
    if [[ " ${in_machine[*]} " == *" $stage "* ]]; then
        # The engine takes orders from whoever can reach it, and in this namespace nobody else can.
        [ -n "${KBCTL_CHECK_IS_APART:-}" ] ||
            KBCTL_CHECK_IS_APART=1 exec unshare --net "$root/scripts/containers/check.sh" "${stages[@]}"
        [[ $stage == *_without_landlock ]] && landlock=off || landlock=on
        boot "$landlock"
    fi
    echo "== $stage" && rm -f "passed/$stage" && began=$SECONDS
    "stage_${stage%_without_landlock}"
    touch "passed/$stage" && echo "== $stage passed in $((SECONDS - began)) s"
    stages=("${stages[@]:1}")
done
if [ $# = 0 ] || [ "$(find passed -type f | wc -l)" = $((${#on_host[@]} + ${#in_machine[@]})) ]; then
    rm passed/* && echo "Every stage has passed."
fi
