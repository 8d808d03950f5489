#!/bin/bash
set -eu
target=$ASCEND_OPP_PATH
for option in "$@"; do
    case $option in --install-path=*) target=${option#*=} ;; esac
done
[[ $target = /* ]]
mkdir -p "$target"
cp -r "$PWD/packages/vendors" "$target"
