"""Objects that live in worker processes and answer method calls.

On Linux, workers are forked, unless `multiprocessing.set_start_method` has chosen "spawn".
Elsewhere they start by the chosen method, or are spawned. Spawned workers get the user's `env` and
`policy` through cloudpickle, and give the same numbers. Both ways are tested on Linux only. An
environment may start processes of its own, which get the default signal handlers.
"""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.util import Finalize
from typing import Any

import cloudpickle
import torch

from bqpg.envs import watchdog
from bqpg.errors import BadInput, RunFailed, blamed_on, describe_exit

CLOSE_SECONDS = 2
# A process's children inherit its pipes, and can keep them open after its death. So whether it is
# alive is also asked this often.
POLL_SECONDS = 1
STOP_SIGNALS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class WorkerPool:
    """Holds `build(0)`, …, `build(count − 1)`, each of which must have a `close` method.

    One worker lives in this process, and more have a process each. `build` may be a closure.
    Workers use one torch thread, leave signals to the parent, and end when it does. A failure in
    one is raised here as RunFailed, or as the BadInput that it was. `task` is a name for warnings.
    """

    def __init__(self, build: Callable[[int], Any], count: int, task: str = "the task") -> None:
        self.count = count
        self.local: Any = None
        self.processes: list[Any] = []
        self.pipes: list[Connection] = []
        if count == 1:
            self.watchdog = watchdog.Watchdog(task)
            with self.watchdog.watching(), _as_worker():
                self.local = build(0)
            return
        # At exit Python waits for any child that is left.
        self._kill = Finalize(self, _kill, (self.processes,), exitpriority=0)
        method = _start_method()
        context: Any = multiprocessing.get_context(method)
        pulses = [context.RawArray("q", [0, watchdog.NONE]) for _ in range(count)]
        self.watchdog = watchdog.Watchdog(task, pulses)
        inherited, sent = (build, None) if method == "fork" else (None, _pickled(build, method))
        for index, pulse in enumerate(pulses):
            ours, theirs = context.Pipe()
            # Not a daemon, since those may not start processes, and an environment may want to.
            process = context.Process(target=_serve, args=(inherited, index, theirs, pulse))
            process.start()
            theirs.close()
            self.processes.append(process)
            self.pipes.append(ours)
        self._exchange(sent)

    def call(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method in every worker, and return the results in order. Send no tensors."""
        if self.local is None:
            return self._exchange((method, arguments))
        with self.watchdog.watching(), _as_worker():
            return [getattr(self.local, method)(*arguments)]

    def close(self) -> None:
        """Close every worker, and kill any that does not end by itself."""
        if self.local is not None:
            self.local.close()
        self._send(("close", ()))
        for pipe in self.pipes:
            pipe.close()
        for process in self.processes:
            process.join(CLOSE_SECONDS)
            process.kill()
            process.join()
        self.local, self.processes, self.pipes = None, [], []

    def _send(self, message: Any) -> None:
        for pipe in self.pipes:
            with suppress(OSError):  # a dead worker, which _receive reports
                pipe.send(message)

    def _exchange(self, message: Any) -> list[Any]:
        results: dict[int, Any] = {}
        try:
            self._send(message)
            with self.watchdog.watching():
                while waiting := [index for index in range(self.count) if index not in results]:
                    ready = wait([self.pipes[index] for index in waiting], POLL_SECONDS)
                    for index in waiting:
                        if self.pipes[index] in ready or not self.processes[index].is_alive():
                            results[index] = self._receive(index)
        except BaseException:
            self._kill()
            self.close()
            raise
        return [results[index] for index in range(self.count)]

    def _receive(self, index: int) -> Any:
        try:
            if not self.pipes[index].poll():
                raise EOFError
            failure, result = self.pipes[index].recv()
        except EOFError, OSError:
            self.processes[index].join(CLOSE_SECONDS)
            cause = describe_exit(self.processes[index].exitcode or 0)
            raise RunFailed(f"rollout worker {index} died ({cause}).") from None
        if failure is not None:
            raise failure
        return result


def _start_method() -> str:
    """Return the user's choice, or else fork on Linux and spawn elsewhere.

    "forkserver" is Linux's default, and reads as set once any library has made a lock, as tqdm
    does. It cannot count as a choice, since it would run an unguarded script again in each worker.
    """
    method = multiprocessing.get_start_method(allow_none=True)
    if sys.platform == "linux" and method in (None, "forkserver"):
        return "fork"
    return method or "spawn"


def _pickled(build: Callable[[int], Any], method: str) -> bytes:
    try:
        return cloudpickle.dumps(build)
    except Exception as error:
        raise BadInput(
            f"workers start by {method} here, so your env and policy must be picklable ({error}). "
            "Make what cannot be pickled inside your function, or use --num_workers 1."
        ) from error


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


def _serve(build: Callable[[int], Any] | None, index: int, pipe: Connection, pulse: Any) -> None:
    """Run one worker. Unless it has inherited `build`, the first message holds that."""
    _leave_signals_to_parent()
    watchdog.share(pulse)
    threading.Thread(target=end_with_parent, daemon=True).start()
    torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
    with suppress(EOFError, OSError):  # the parent has gone
        try:
            pickled = pipe.recv()
            with _as_worker():
                worker = (build or cloudpickle.loads(pickled))(index)
            result, method = None, ""
            while method != "close":
                pipe.send((None, result))
                method, arguments = pipe.recv()
                with _as_worker():
                    result = getattr(worker, method)(*arguments)
        except (BadInput, RunFailed) as failure:
            pipe.send((failure, None))


def _leave_signals_to_parent() -> None:
    """Do nothing on SIGINT and SIGTERM, but let an environment's own children be stopped by them.

    A new program would inherit SIG_IGN, but does not inherit a handler. A forked child does, so it
    restores the defaults, and signals are held back until it has.
    """

    def shrug(number: int, frame: Any) -> None:
        pass

    def release() -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def restore_defaults() -> None:
        for number, default in STOP_SIGNALS.items():
            if signal.getsignal(number) is shrug:
                signal.signal(number, default)
        release()

    for number in STOP_SIGNALS:
        signal.signal(number, shrug)
    if sys.platform != "win32":
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS),
            after_in_parent=release,
            after_in_child=restore_defaults,
        )


def end_with_parent() -> None:
    """Wait for the process that started this one to end, and then exit at once."""
    parent, first = multiprocessing.parent_process(), os.getppid()
    assert parent is not None
    while parent.is_alive() and os.getppid() == first:
        parent.join(POLL_SECONDS)
    os._exit(1)


def shares(total: int, count: int) -> list[range]:
    """Split range(total) into `count` runs of nearly equal length."""
    return [range(total * i // count, total * (i + 1) // count) for i in range(count)]
