"""Runs tasks in other processes, and notices when one of them dies.

``multiprocessing.Pool`` waits for ever for the task of a killed worker, so a map has processes of
its own unless it is given a pool. A message is a list of buffers.
"""

import multiprocessing
import signal
import socket
import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from typing import Any

import numpy as np
import torch

from tdaug.containers import forking, upstream

Message = list[Any]
Work = Callable[[Message], Message]
Task = tuple[str, Message]
"""What to call a task in an error, and its message."""

_POLL_SECONDS = 0.1


def _send(link: socket.socket, message: Message) -> None:
    sizes = [memoryview(part).nbytes for part in message]
    link.sendall(struct.pack(f"{len(sizes) + 1}q", len(sizes), *sizes))
    for part, size in zip(message, sizes, strict=True):
        if size:
            link.sendall(part)


def _read(link: socket.socket, size: int) -> np.ndarray:
    buffer = np.empty(size, np.uint8)
    rest = buffer.data
    while rest.nbytes:
        count = link.recv_into(rest)
        if not count:
            raise EOFError
        rest = rest[count:]
    return buffer


def _receive(link: socket.socket) -> Message:
    count = int(_read(link, 8).view(np.int64)[0])
    return [_read(link, size) for size in _read(link, 8 * count).view(np.int64).tolist()]


def _serve(work: Work, link: socket.socket, others: Sequence[socket.socket], threads: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets Ctrl-C too, and stops us
    for other in others:  # inherited copies would hide the parent's death from their workers
        other.close()
    torch.set_num_threads(threads)
    try:
        while True:
            _send(link, work(_receive(link)))
    except (EOFError, ConnectionError):
        return


def _died(exitcode: int | None, doing: str) -> RuntimeError:
    how = f"exited with code {exitcode}"
    if exitcode is not None and exitcode < 0:
        how = f"was killed by {signal.Signals(-exitcode).name}"
    hint = {
        -9: " That usually means that memory ran out: use fewer workers or smaller chunks.",
        1: " Its own error is printed above. With spawn or forkserver, the script must guard its "
        "work with `if __name__ == '__main__':`.",
    }.get(exitcode or 0, "")
    return RuntimeError(f"A map worker {how} while on {doing}.{hint}")


class _Worker:
    def __init__(self, context: Any, work: Work, threads: int, peers: list["_Worker"]) -> None:
        self.link, theirs = socket.socketpair()
        self.link.setblocking(True)
        theirs.setblocking(True)
        forked = context.get_start_method() == "fork"
        inherited = [self.link, *(peer.link for peer in peers)] if forked else []
        self.process = context.Process(
            target=_serve, args=(work, theirs, inherited, threads), daemon=True
        )
        self.number: int | None = None
        self.doing, self.served = "", 0
        with theirs:
            try:
                self.process.start()
            except BaseException:
                self.link.close()
                raise

    def start(self, number: int, task: Task) -> None:
        self.number, self.doing = number, task[0]
        try:
            _send(self.link, task[1])
        except ConnectionError:
            raise self.death() from None

    def result(self) -> Message:
        self.number, self.served = None, self.served + 1
        try:
            return _receive(self.link)
        except (EOFError, ConnectionError):
            raise self.death() from None

    def death(self) -> RuntimeError:
        self.process.join(5)
        return _died(self.process.exitcode, self.doing)

    def hang_up(self) -> None:
        with suppress(OSError):  # close() alone is not heard while a later fork has a copy
            self.link.shutdown(socket.SHUT_RDWR)
        self.link.close()

    def stop(self) -> None:
        self.hang_up()
        if self.number is None:
            self.process.join(1)  # it exits by itself, and flushes what it has printed
        self.process.kill()
        self.process.join()
        self.process.close()


def run(
    work: Work,
    tasks: Iterable[Task],
    count: int,
    method: str | None,
    threads: int,
    tasks_per_worker: int | None,
) -> Iterator[Message]:
    """``work`` of each task, in order, on at most ``count`` new processes."""
    context = multiprocessing.get_context(method)
    workers: list[_Worker] = []
    done: dict[int, Message] = {}
    waiting, sent, given, more = iter(tasks), 0, 0, True
    try:
        while len(workers) < count:  # all first: each takes seconds to start unless forked
            workers.append(_Worker(context, work, threads, workers))
        while more or given < sent:
            for worker in [worker for worker in workers if worker.number is None]:
                if sent - given >= 2 * count:  # a slow consumer must not pile results up
                    break
                if (task := next(waiting, None)) is None:
                    more = False
                    break
                if worker.served == tasks_per_worker:
                    workers.remove(worker)
                    worker.stop()
                    workers.append(worker := _Worker(context, work, threads, workers))
                worker.start(sent, task)
                sent += 1
            if given in done:
                given += 1
                yield done.pop(given - 1)
            elif given < sent:
                busy = {worker.link: worker for worker in workers if worker.number is not None}
                ready = wait(list(busy), _POLL_SECONDS)
                for link, worker in busy.items():
                    if link in ready:
                        number: Any = worker.number
                        done[number] = worker.result()
                    elif not ready and not worker.process.is_alive():
                        raise worker.death()
    finally:
        for worker in workers:
            worker.hang_up()
        for worker in workers:
            worker.stop()


def _in_pool(work: Work, message: Message, threads: int) -> Message:
    with forking.threads(threads):
        return [bytearray(part) for part in work(message)]


def run_in(pool: Any, work: Work, tasks: Iterable[Task], threads: int) -> Iterator[Message]:
    """``work`` of each task, in order, on a ``multiprocessing.Pool``."""
    watched = set(upstream.pool_processes(pool))
    pending: deque[tuple[str, Any]] = deque()
    limit = 2 * len(watched)

    def oldest() -> Message:
        while not pending[0][1].ready():
            watched.update(upstream.pool_processes(pool))
            for process in [process for process in watched if process.exitcode is not None]:
                if process.exitcode or not upstream.pool_retires_workers(pool):
                    raise _died(process.exitcode, f"{pending[0][0]} or soon after")
                watched.remove(process)
            pending[0][1].wait(_POLL_SECONDS)
        return pending.popleft()[1].get()

    for doing, message in tasks:
        sendable = [bytearray(part) for part in message]
        pending.append((doing, pool.apply_async(_in_pool, (work, sendable, threads))))
        if len(pending) >= limit:
            yield oldest()
    while pending:
        yield oldest()
