"""A process that is opening the device stands still while another is timed."""

import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

from support import eventually

from kbharness.formats.messages.process import Spawned
from kbharness.pipeline.timing_lock import TimingLock
from kbharness.sandbox.channel import Channel
from kbharness.sandbox.child import Child
from kbharness.sandbox.host import is_running


def test_an_opening_is_held_up_for_timing_and_then_goes_on():
    lock, spawned = TimingLock(), threading.Event()
    (ours, theirs), (control, zygote) = socket.socketpair(), socket.socketpair()
    with (
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=theirs) as process,
        ThreadPoolExecutor() as pool,
    ):

        def spawn():
            Channel(zygote).send(Spawned(process.pid))
            spawned.set()
            return Child(Channel(ours), Channel(control), None, os.getpid(), None)

        opening = pool.submit(lock.open, spawn, 60)
        spawned.wait()

        with lock.hold():
            os.write(process.stdin.fileno(), b"open")
            assert not is_running(process.pid)
            assert not opening.done()

        eventually(opening.done)
        assert ours.recv(4) == b"open"
    for end in (ours, theirs, control, zygote):
        end.close()
