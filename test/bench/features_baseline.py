"""One model's times through C, which the command, Python and the server are held against."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from features_engine import FEATURES, list_jobs, time_packing
from features_inputs import SAMPLER
from features_table import (
    FRESH_MEMORY_TRIES,
    Table,
    cache_weights,
    median_line,
    need,
    time_in_c,
    time_rounds_in_c,
    typical,
)
from measure import Setup, output

Timer = Callable[[int], float]  # the seconds that a job of some size takes

LARGEST_JOB = {"huginn": 2}  # it takes a second a token
PACKED_ONLY_BY_C = {"huginn"}  # each interface would write it three times


class Times(NamedTuple):
    """In seconds."""

    open_folder: float
    pack: float
    open_path: float
    jobs: list[dict[str, Any]]


class Baseline:
    """Nothing is run until a part asks. Jobs run on a packed file where there is one, since the
    time to open a folder varies by more than a small job takes."""

    def __init__(self, setup: Setup, model: str, weights: str) -> None:
        self.setup, self.model, self.weights = setup, model, weights
        self.packs = model not in PACKED_ONLY_BY_C
        self.options = {
            "weights": weights,
            "threads": setup.threads,
            **SAMPLER,
            "end-tokens": "ignore",
            "pipeline": "off",  # so that a token's time does not depend on which token it is
            "system": "Hi",  # in place of a template's own, which can be as long as a turn
            "thinking": "off",
        }
        self._words = [f"{name}={value}" for name, value in self.options.items()]
        self.flags = [f"--{word}" for word in self._words]
        self._scratch = TemporaryDirectory(dir=setup.build)
        self.scratch = Path(self._scratch.name)

    def close(self) -> None:
        self._scratch.cleanup()

    @property
    def folder(self) -> Path:
        return need(self.setup.models / self.model)

    @property
    def has_tokenizer(self) -> bool:
        return (self.folder / "tokenizer.json").exists()

    @property
    def has_chat(self) -> bool:
        facts = output([self.setup.build / "loopcd", "info", self.folder, "--json"])
        return bool(json.loads(facts)["chat"] == "on")

    @property
    def path(self) -> Path:
        """What the jobs open, once `times` has made it."""
        return self.scratch / "c.loopcd" if self.packs else self.folder

    @cached_property
    def times(self) -> Times:
        cache_weights(self.folder)
        folder = self._time_opening(self.folder)
        tries = range(FRESH_MEMORY_TRIES if self.packs else 0)
        packings = [time_packing(self.setup, self.folder, self.path, *self._words) for _ in tries]
        pack = min(packings, default=0)
        rounds = time_rounds_in_c(self.setup, self.path, self._words, list(self._list_jobs()))
        jobs = [median_line(lines, itemgetter("seconds")) for lines in rounds]
        return Times(folder, pack, self._time_opening(self.path) if self.packs else folder, jobs)

    def _list_jobs(self) -> Iterator[str]:
        """The engine's, cut down since each runs four times: int4 takes exact's shorter ones."""
        for job in list_jobs(self.model, "int8" if self.weights == "int8" else "exact"):
            name, size = job.split(":")
            yield f"{name}:{min(int(size), LARGEST_JOB.get(self.model, math.inf))}"

    def _time_opening(self, path: Path) -> float:
        tries = [time_in_c(self.setup, path, *self._words) for _ in range(FRESH_MEMORY_TRIES)]
        return float(min(opening["seconds"] for (opening,) in tries))

    def table(self, interface: str) -> Table:
        return Table(f"{self.model}, {self.weights}, through {interface}")

    def openings(self) -> list[tuple[str, Path, float]]:
        """A feature, what it opens and C's seconds. The last is `path`."""
        packed = [("open packed", self.path, self.times.open_path)] if self.packs else []
        return [("open folder", self.folder, self.times.open_folder), *packed]

    def compare(self, table: Table, timers: Mapping[str, Timer], opens: bool = False) -> None:
        """Adds a row for each of C's jobs that has a timer. With `opens`, the timers open too."""
        for timing in self.times.jobs:
            if timer := timers.get(timing["job"]):
                size, seconds = timing["size"], timing["seconds"]
                with_opening = ("C with opening", self.times.open_path + seconds)
                against = with_opening if opens else ("C", seconds)
                ours = typical(self.setup, timer, size)
                table.add(FEATURES[timing["job"]], size, ours, against, timing["products"])
