#!/bin/bash
# Prepares a container whose only writable folder is /tmp, then runs its arguments.

# The vendor's compilers and libraries. Such scripts read "$@", and do not survive `set -eu`.
load_vendor_environment() {
    # shellcheck disable=SC1090
    source "$KBCTL_VENDOR_ENV" >&2
}
if [ -n "${KBCTL_VENDOR_ENV:-}" ]; then
    load_vendor_environment
fi

set -eu
mkdir -p "$HOME" "$KBCTL_CACHE/kits"
# The prebuilt headers that were made with the image stay read-only, and others can join them.
for baked in "$KBCTL_BAKED_CACHE"/kits/*/; do
    if [ -d "$baked" ]; then
        ln -sfn "${baked%/}" "$KBCTL_CACHE/kits/"
    fi
done
# kbctl sets this in a container of its own, in which answers are to run as separate users.
# Nothing but their scratch folders may then be open to them.
if [ -n "${KBCTL_SEPARATE_USERS:-}" ]; then
    for shared in /tmp /dev/shm /dev/mqueue /dev/termination-log; do
        [ ! -e "$shared" ] || chmod go-rw "$shared"
    done
    chmod 700 "$HOME"
    cd "$HOME"
fi
exec "$@"
