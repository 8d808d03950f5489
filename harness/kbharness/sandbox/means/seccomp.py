"""A seccomp filter for what rules on paths do not cover: sockets, processes, file metadata."""

import ctypes
import errno
import os
import platform
import socket
import struct

from kbharness.sandbox.host import checked, libc

# Audit architecture, and the column of _NUMBERS.
_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1)}
# fmt: off
_NUMBERS: dict[str, tuple[int, int | None]] = {
    "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203), "seccomp": (317, 277),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "fcntl": (72, 25),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240), "ioctl": (16, 29),
    "pidfd_send_signal": (424, 424), "pidfd_getfd": (438, 438), "ptrace": (101, 117),
    "process_vm_readv": (310, 270), "process_vm_writev": (311, 271), "prlimit64": (302, 261),
    "setpriority": (141, 140), "ioprio_set": (251, 30), "sched_setaffinity": (203, 122),
    "sched_setscheduler": (144, 119), "sched_setparam": (142, 118), "sched_setattr": (314, 274),
    "setsid": (112, 157), "setpgid": (109, 154), "clone": (56, 220), "clone3": (435, 435),
    "unshare": (272, 97), "setns": (308, 268), "io_uring_setup": (425, 425), "bpf": (321, 280),
    "perf_event_open": (298, 241), "userfaultfd": (323, 282), "syslog": (103, 116),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190),
    "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191), "msgget": (68, 186),
    "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187), "mq_open": (240, 180),
    "mq_unlink": (241, 181), "truncate": (76, 45),
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466), "file_setattr": (469, 469),
    "open": (2, None), "openat": (257, 56), "openat2": (437, 437),
}
_REFUSED = (
    "ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd", "unshare", "setns",
    "io_uring_setup", "bpf", "perf_event_open", "userfaultfd", "syslog", "add_key", "request_key",
    "keyctl", "shmget", "shmat", "shmctl", "semget", "semop", "semtimedop", "semctl", "msgget",
    "msgsnd", "msgrcv", "msgctl", "mq_open", "mq_unlink", "truncate", "file_setattr", "connect",
)
# Compilers and ninja stop if these fail, so they report success and do nothing. Since nobody
# can leave the process group, killing the group leaves nothing running.
_IGNORED = (
    "setsid", "setpgid", "setpriority", "ioprio_set", "sched_setaffinity", "sched_setscheduler",
    "sched_setparam", "sched_setattr", "chmod", "fchmod", "fchmodat", "fchmodat2", "chown",
    "fchown", "lchown", "fchownat", "utime", "utimes", "futimesat", "utimensat", "setxattr",
    "lsetxattr", "fsetxattr", "setxattrat", "removexattr", "lremovexattr", "fremovexattr",
    "removexattrat",
)
# fmt: on
_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _JUMP_SET, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_DENY = _ERRNO | errno.EPERM
_NUMBER_OFFSET, _MACHINE_OFFSET, _ARGUMENTS_OFFSET = 0, 4, 16
_X32_CALLS = 0x40000000
_NEW_NAMESPACES = 0x7E020000
_SET_MODE_FILTER = 1
_ON_EVERY_THREAD, _NO_SPECULATION_BARRIERS = 1, 4
_F_SETOWN, _F_SETOWN_EX, _FIOSETOWN, _SIOCSPGRP = 8, 15, 0x8901, 0x8902
_FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR = 0x40086602, 0x401C5820

Instruction = tuple[int, int, int, int]


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def supported() -> bool:
    return platform.machine() in _MACHINES and _accepts(_ON_EVERY_THREAD)


def restrict(guard_signals: bool, guard_truncation: bool) -> None:
    """Filter every thread of this process, and all that it starts.

    The arguments ask it to stand in where nothing else guards signals, or truncation by `open`.
    """
    program = [
        (_LOAD, 0, 0, _MACHINE_OFFSET),
        (_JUMP_EQUAL, 1, 0, _MACHINES[platform.machine()][0]),
        _result(_DENY),
        (_LOAD, 0, 0, _NUMBER_OFFSET),
        (_JUMP_AT_LEAST, 0, 1, _X32_CALLS),
        _result(_DENY),
    ]
    for name, rule in _rules(guard_signals, guard_truncation).items():
        if (number := _number(name)) is not None:
            program += [(_JUMP_EQUAL, 0, len(rule), number), *rule]
    program.append(_result(_ALLOW))
    code = b"".join(struct.pack("=HBBI", *instruction) for instruction in program)
    pointer = ctypes.byref(_Program(len(program), code))
    # The barriers would slow only the candidate. gVisor has none, and refuses the flag.
    flags = _ON_EVERY_THREAD | _NO_SPECULATION_BARRIERS * _accepts(_NO_SPECULATION_BARRIERS)
    if checked(libc.syscall(_number("seccomp"), _SET_MODE_FILTER, flags, pointer)):
        raise OSError("a thread could not be filtered")


def _accepts(flags: int) -> bool:
    # A kernel that has filters, and knows these flags, gets as far as the null pointer.
    libc.syscall(_number("seccomp"), _SET_MODE_FILTER, flags, None)
    return ctypes.get_errno() == errno.EFAULT


def _rules(guard_signals: bool, guard_truncation: bool) -> dict[str, list[Instruction]]:
    rules = {name: [_result(_DENY)] for name in _REFUSED}
    rules |= {name: [_result(_ERRNO)] for name in _IGNORED}
    # Unix streams only: a datagram socket can reach a named peer without connecting.
    rules["socket"] = rules["socketpair"] = [
        _argument(0),
        (_JUMP_EQUAL, 1, 0, socket.AF_UNIX),
        _result(_DENY),
        _argument(1),
        (_AND, 0, 0, 0xF),
        *_if_one_of([socket.SOCK_STREAM, socket.SOCK_SEQPACKET], _ALLOW, _DENY),
    ]
    rules["prlimit64"] = [_argument(0), *_if_one_of([0], _ALLOW, _DENY)]
    rules["clone"] = [
        _argument(0),
        (_JUMP_SET, 0, 1, _NEW_NAMESPACES),
        _result(_DENY),
        _result(_ALLOW),
    ]
    # Its flags are out of a filter's reach, and libc falls back to clone.
    rules["clone3"] = [_result(_ERRNO | errno.ENOSYS)]
    requests = [_FIOSETOWN, _SIOCSPGRP, _FS_IOC_SETFLAGS, _FS_IOC_FSSETXATTR]
    rules["ioctl"] = [_argument(1), *_if_one_of(requests, _DENY, _ALLOW)]
    if guard_truncation:
        # Landlock checks an open for writing, but O_TRUNC empties a file in the other modes too.
        unchecked = [os.O_TRUNC | os.O_RDONLY, os.O_TRUNC | os.O_ACCMODE]
        for name, flags in (("open", 1), ("openat", 2)):
            mode = [_argument(flags), (_AND, 0, 0, os.O_TRUNC | os.O_ACCMODE)]
            rules[name] = [*mode, *_if_one_of(unchecked, _DENY, _ALLOW)]
        # Its flags are out of reach too.
        rules["openat2"] = [_result(_ERRNO | errno.ENOSYS)]
    if guard_signals:
        for name in ("kill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo"):
            rules[name] = [_argument(0), *_if_one_of([0, os.getpid()], _ALLOW, _DENY)]
        rules["tkill"] = rules["pidfd_send_signal"] = [_result(_DENY)]
        rules["fcntl"] = [_argument(1), *_if_one_of([_F_SETOWN, _F_SETOWN_EX], _DENY, _ALLOW)]
    return rules


def _number(name: str) -> int | None:
    return _NUMBERS[name][_MACHINES[platform.machine()][1]]


def _argument(index: int) -> Instruction:
    return (_LOAD, 0, 0, _ARGUMENTS_OFFSET + 8 * index)


def _result(action: int) -> Instruction:
    return (_RETURN, 0, 0, action)


def _if_one_of(values: list[int], then: int, otherwise: int) -> list[Instruction]:
    jumps = [(_JUMP_EQUAL, len(values) - at, 0, value) for at, value in enumerate(values)]
    return [*jumps, _result(otherwise), _result(then)]
