"""Runs a check in a process group of its own, so that a hang or a stray process fails it."""

import contextlib
import multiprocessing
import os
import signal
import time
import traceback
from pathlib import Path

import pytest
import torch

linux = pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="reads /proc")


def descriptors(pid="self"):
    return len(os.listdir(f"/proc/{pid}/fd"))


def megabytes(field, pid="self"):
    """A line of /proc/PID/status, such as RssAnon."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def segments(pid="self"):
    """The shared-memory files that a process has mapped, semaphores aside."""
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    return {line.split()[5] for line in lines if "/dev/shm/" in line and "/sem." not in line}


def living(group):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, its_group = path.read_text().rpartition(")")[2].split()[:3]
            if int(its_group) == group and state != "Z":
                found.append(int(path.parent.name))
    return found


def isolated(check, patience=120, dies=False):
    """The result of ``check()``, which must finish and leave no process behind."""
    ours, theirs = multiprocessing.Pipe()

    def main():
        os.setpgid(0, 0)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        try:
            theirs.send((True, check()))
        except BaseException:
            theirs.send((False, traceback.format_exc()))

    process = multiprocessing.get_context("fork").Process(target=main)
    process.start()
    theirs.close()
    try:
        assert ours.poll(patience), "it hangs"
        passed, result = (True, None) if dies else ours.recv()
        assert passed, result
        deadline = time.monotonic() + patience
        while living(process.pid) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not living(process.pid)
        return result
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.join()
