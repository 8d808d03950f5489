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
mkdir -p "$HOME" "$KBCTL_CACHE"
# The fast build's prebuilt headers were made with the image, and stay read-only.
for baked in "$KBCTL_BAKED_CACHE"/*; do
    if [ -e "$baked" ]; then
        ln -sfn "$baked" "$KBCTL_CACHE/"
    fi
done
exec "$@"
