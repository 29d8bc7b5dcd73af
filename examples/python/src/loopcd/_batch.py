"""Continuous batching: sessions join as others finish, and all share each pass over the weights."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ._native import Ids
from .errors import ArgumentError, Error, OutOfMemoryError
from .generation import Completion, Piece
from .options import Options
from .session import Session, advance

if TYPE_CHECKING:
    from .model import Model

# A shorter prefix costs less to read again, in a shared pass, than in a pass of its own.
_LEAST_SHARED = 16


class Job(NamedTuple):
    number: int
    prompt: Ids
    options: Options
    seed: int | None


class _Running(NamedTuple):
    job: Job
    session: Session
    pieces: list[Piece]


def common_length(a: Ids, b: Ids) -> int:
    length = min(len(a), len(b))
    differences = np.flatnonzero(a[:length] != b[:length])
    return int(differences[0]) if len(differences) else length


class Batch:
    """Its sessions are private, so they need no turns."""

    def __init__(self, model: "Model", jobs: Iterable[Job], size: int) -> None:
        if size < 1:
            raise ArgumentError(f"batch_size: found {size}, expected at least 1")
        self._model = model
        self._size = size
        self._waiting = deque(jobs)
        self._running: list[_Running] = []
        self._trunk: Session | None = None  # holds the prefix that neighbouring prompts share
        self._trunk_options: Options | None = None
        for job in self._waiting:
            self._check(job)

    def _check(self, job: Job) -> None:
        """Refuses now what would lose the work before it. Beginning computes nothing."""
        try:
            with self._model.session(**job.options) as session:
                session.configure(seed=job.seed)
                session._begin(job.prompt)
        except Error as error:
            raise type(error)(f"request {job.number}: {error}") from None

    def __iter__(self) -> Iterator[tuple[int, Completion]]:
        while self._waiting or self._running:
            self._admit()
            advance([running.session._handle for running in self._running])
            yield from self._collect()

    def _admit(self) -> None:
        while self._waiting and len(self._running) < self._size:
            job = self._waiting.popleft()
            try:
                self._running.append(_Running(job, self._start(job), []))
            except OutOfMemoryError as error:
                self._put_off(job, error)

    def _start(self, job: Job) -> Session:
        if self._trunk is None or job.options != self._trunk_options:
            self._trunk, self._trunk_options = self._model.session(**job.options), job.options
        stem = job.prompt[:-1]  # generation needs the last token's logits
        known = common_length(np.array(self._trunk.tokens, np.int32), stem)
        self._trunk.truncate(known)
        if self._waiting and self._waiting[0].options == job.options:
            shared = common_length(self._waiting[0].prompt, stem)
            if shared - known >= _LEAST_SHARED:
                self._trunk.step(stem[known:shared], n_out=0)
                known = shared
        session = self._trunk.copy()
        session.configure(seed=job.seed)
        session._begin(job.prompt[known:])
        return session

    def _collect(self) -> Iterator[tuple[int, Completion]]:
        for running in self._running.copy():
            job, session, pieces = running
            try:
                while (piece := session._collect(session._handle)) is not None:
                    pieces.append(piece)
                    if piece.stop:
                        break
            except OutOfMemoryError as error:
                self._retire(running)
                self._put_off(job, error)
                continue
            if pieces and pieces[-1].stop:
                self._retire(running)
                yield job.number, Completion.join(pieces)

    def _retire(self, running: _Running) -> None:
        self._running = [other for other in self._running if other is not running]
        running.session.close()

    def _put_off(self, job: Job, error: OutOfMemoryError) -> None:
        """Goes on with fewer sessions. The job will give the same tokens when its turn comes."""
        if self._size == 1:
            raise error
        self._size = max(1, min(self._size - 1, len(self._running)))
        self._waiting.appendleft(job)
