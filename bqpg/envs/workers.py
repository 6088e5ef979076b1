"""Objects that live in forked processes and answer method calls."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from typing import Any

import torch

from bqpg.errors import BadInput, RunFailed, blamed_on

CLOSE_SECONDS = 2


class WorkerPool:
    """Holds `build(0)`, …, `build(count − 1)`, each of which must have a `close` method.

    One worker lives in this process. More are forked, so `build` may be any closure. Workers use
    one torch thread, leave signals to the parent, and end when it does. A failure in one is raised
    here as RunFailed, or as the BadInput that it was.
    """

    def __init__(self, build: Callable[[int], Any], count: int) -> None:
        self.count = count
        self.local: Any = None
        self.processes: list[Any] = []
        self.pipes: list[Connection] = []
        if count == 1:
            with _as_worker():
                self.local = build(0)
            return
        # At exit Python sends SIGTERM to any child that is left and waits, but workers ignore it.
        self._kill = Finalize(self, _kill, (self.processes,), exitpriority=0)
        context = multiprocessing.get_context("fork")
        for index in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(build, index, theirs), daemon=True)
            process.start()
            theirs.close()
            self.processes.append(process)
            self.pipes.append(ours)
        self._gather()

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method in every worker, and return the results in order. Send no tensors."""
        if self.local is not None:
            with _as_worker():
                return [getattr(self.local, method)(*arguments)]
        for pipe in self.pipes:
            with suppress(OSError):  # a dead worker, which _gather reports
                pipe.send((method, arguments))
        return self._gather()

    def close(self) -> None:
        if self.local is not None:
            self.local.close()
        for pipe in self.pipes:
            with suppress(OSError):
                pipe.send(("close", ()))
            pipe.close()
        for process in self.processes:
            process.join(CLOSE_SECONDS)
            process.kill()
            process.join()
        self.local, self.processes, self.pipes = None, [], []

    def _gather(self) -> list[Any]:
        results: dict[int, Any] = {}
        try:
            while waiting := [index for index in range(self.count) if index not in results]:
                ready = wait([self.pipes[index] for index in waiting])
                for index in waiting:
                    if self.pipes[index] in ready:
                        results[index] = self._receive(index)
        except BaseException:
            self._kill()
            self.close()
            raise
        return [results[index] for index in range(self.count)]

    def _receive(self, index: int) -> Any:
        try:
            failure, result = self.pipes[index].recv()
        except (EOFError, OSError):
            self.processes[index].join(CLOSE_SECONDS)
            code = self.processes[index].exitcode or 0
            cause = signal.Signals(-code).name if code < 0 else f"exit status {code}"
            raise RunFailed(f"rollout worker {index} died ({cause}).") from None
        if failure is not None:
            raise failure
        return result


def _kill(processes: Sequence[Any]) -> None:
    for process in processes:
        process.kill()


@contextmanager
def _as_worker() -> Iterator[None]:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with blamed_on("a rollout"):
            yield
    finally:
        torch.set_num_threads(threads)


def _serve(build: Callable[[int], Any], index: int, pipe: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with suppress(EOFError, OSError):  # the parent has gone
        try:
            with _as_worker():
                worker = build(index)
            result, method = None, ""
            while method != "close":
                pipe.send((None, result))
                method, arguments = pipe.recv()
                with _as_worker():
                    result = getattr(worker, method)(*arguments)
        except (BadInput, RunFailed) as failure:
            pipe.send((failure, None))


def end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def shares(total: int, count: int) -> list[range]:
    """Split range(total) into `count` runs of nearly equal length."""
    return [range(total * i // count, total * (i + 1) // count) for i in range(count)]
