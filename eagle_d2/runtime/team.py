"""The processes that `torchrun` starts for one job. The others call the first one's board."""

import atexit
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple, cast

import torch
import torch.distributed as dist

from eagle_d2.errors import InputError

from .board import Board, Halted

# Of a process that is alive but silent, as while it traces a large map's polygons.
_TIMEOUT = timedelta(hours=6)


class TeamError(InputError):
    """Another process has failed."""


class Team(NamedTuple):
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls) -> Team:
        """Do so before anything can fail: only a process that has joined is missed at once."""
        if not ("TORCHELASTIC_RUN_ID" in os.environ and int(os.environ["WORLD_SIZE"]) > 1):
            return cls()
        dist.init_process_group("gloo", timeout=_TIMEOUT)
        atexit.register(dist.destroy_process_group)  # only once any error has been told
        return cls(dist.get_rank(), dist.get_world_size())

    def placed(self, settings: dict[str, Any]) -> dict[str, Any]:
        """With a GPU for each process of a machine, unless the settings name a device."""
        any_gpu = settings.get("MODEL.DEVICE", "cuda") == "cuda" and torch.cuda.is_available()
        if self.size == 1 or not any_gpu:
            return settings
        index = int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count()
        torch.cuda.set_device(index)
        return settings | {"MODEL.DEVICE": f"cuda:{index}"}

    @contextmanager
    def serving(self, board: Board) -> Iterator[None]:
        """In the first process. It ends once the others have left, so none outlasts the lock."""
        threads = [
            threading.Thread(target=_serve, args=(board, rank), daemon=True)
            for rank in range(1, self.size)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            for thread in threads:
                thread.join()

    @contextmanager
    def calling(self) -> Iterator[Board]:
        """In any other process. The first one tells of any error, and gives the exit status."""
        yield cast(Board, remote := _RemoteBoard())
        remote.leave()


class _RemoteBoard:
    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._failure: BaseException | None = None  # that ends this process

    def __getattr__(self, method: str) -> Any:
        return partial(self._call, method)

    def halt(self, failure: BaseException) -> None:
        if isinstance(failure, InputError) and not isinstance(failure, TeamError):
            self._call("halt", TeamError(f"Process {dist.get_rank()}: {failure}"))
        else:
            self._failure = self._failure or failure

    def leave(self) -> None:
        if self._failure is not None:
            raise self._failure
        with _reaching(0):
            dist.send_object_list([None], 0)

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._turn, _reaching(0):
            if self._failure is not None:
                raise Halted
            dist.send_object_list([(method, arguments)], 0)
            answer = _received(0)
        if isinstance(answer, Halted):
            raise answer
        return answer


def _serve(board: Board, rank: int) -> None:
    try:
        with _reaching(rank):
            while (call := _received(rank)) is not None:
                dist.send_object_list([_answer(board, *call)], rank)
    except Exception as error:
        board.halt(error)


def _answer(board: Board, method: str, arguments: tuple[Any, ...]) -> Any:
    try:
        return getattr(board, method)(*arguments)
    except Exception as error:  # the first process's main thread raises it
        board.halt(error)
        return Halted()


def _received(rank: int) -> Any:
    message = [None]
    dist.recv_object_list(message, rank)
    return message[0]


@contextmanager
def _reaching(rank: int) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # gloo's, once the connection has closed
        raise TeamError(f"Process {rank} of this job has ended, or cannot be reached.") from error
