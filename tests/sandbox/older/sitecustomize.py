"""Makes this kernel look like an older one to each Python that has this folder on its path.

The real kernel then enforces only what the older one could have been asked for. The name of the
last folder on PYTHONPATH, which need not exist, says which kernel.
"""

import errno
import os

from kbharness.sandbox.means import landlock, namespaces

KERNEL = os.path.basename(os.environ["PYTHONPATH"])
# The version that it reports, and how many of the rights on files it knows.
VERSION, RIGHTS = {"landlock-1": (1, 13), "landlock-2": (2, 14), "rhel-9.7": (6, 16)}.get(
    KERNEL, (0, 0)
)
FORBIDDEN_NAMESPACES = {"no-user-namespaces": 0x10000000, "no-namespaces": ~0}.get(KERNEL, 0)


def create_ruleset(rights, scopes, real=landlock._create_ruleset):
    if rights >> RIGHTS or scopes:
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    return real(rights, scopes)


def unshare(flags, real=namespaces._unshare):
    if flags & FORBIDDEN_NAMESPACES:
        raise OSError(errno.EPERM, os.strerror(errno.EPERM))
    real(flags)


landlock._version = lambda: VERSION
landlock._create_ruleset = create_ruleset
namespaces._unshare = unshare
