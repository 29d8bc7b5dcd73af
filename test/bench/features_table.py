"""The table that each part of the features suite prints, and what the parts share."""

import json
import os
import statistics
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from measure import Setup, output, print_heading, print_row

DATA = Path(os.environ.get("LOOPCD_DATA", "../shared/data"), "eval")
BOOK = DATA / "wikitext2/wiki.test.raw"
QUESTIONS = DATA / "arc_challenge/requests.jsonl.gz"

# Opening and packing take the best of these: the system's time to find memory varies tenfold.
FRESH_MEMORY_TRIES = 3
# One interruption can double a job of less than this many seconds, so it runs in every round.
BRIEF = 2.0


class MissingError(Exception):
    """A part lacks something, and is skipped."""


def need(path: Path) -> Path:
    if not path.exists():
        raise MissingError(f"there is no {path}")
    return path


def seconds_of(call: Callable[..., object], *arguments: object, repeats: int = 1) -> float:
    """The least time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def typical(setup: Setup, timer: Callable[[int], float], size: int) -> float:
    """The median of a brief job's rounds, or a long job's one time."""
    first = timer(size)
    more = range(setup.rounds - 1 if first < BRIEF else 0)
    return statistics.median([first, *(timer(size) for _ in more)])


def seconds_to_enter(make: Callable[[], AbstractContextManager[Any]]) -> float:
    """The least time of a few openings, without their closings."""
    times = []
    for _ in range(FRESH_MEMORY_TRIES):
        start = time.perf_counter()
        with make():
            times.append(time.perf_counter() - start)
    return min(times)


def seconds_to_write(write: Callable[[Path], object], path: Path) -> float:
    """The least time of a few calls that make a file, which is then removed."""
    times = []
    for _ in range(FRESH_MEMORY_TRIES):
        times.append(seconds_of(write, path))
        path.unlink()
    return min(times)


def weight_files(model: Path) -> list[Path]:
    return [model] if model.is_file() else list(model.glob("*.safetensors"))


def cache_weights(model: Path) -> int:
    """Reads a model's weights into the page cache, and returns their size."""
    files, buffer = weight_files(model), bytearray(1 << 22)
    for path in files:
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return sum(path.stat().st_size for path in files)


def time_in_c(setup: Setup, model: Path, *words: str) -> list[dict[str, Any]]:
    """The lines that features.c prints: opening, and then each job."""
    printed = output([setup.build / "bench/features", model, f"threads={setup.threads}", *words])
    return [json.loads(line) for line in printed.splitlines()]


def time_rounds_in_c(
    setup: Setup, model: Path, options: list[str], jobs: list[str], limits: bool = False
) -> list[list[dict[str, Any]]]:
    """Each job's lines: one, or one for each round if it is brief. A round is a new process. With
    `limits`, each line also has those of the machine just before its round."""
    lines: dict[str, list[dict[str, Any]]] = {}
    for _ in range(setup.rounds):
        machine = setup.limits() if limits else {}
        for line in time_in_c(setup, model, *options, *jobs)[1:]:
            lines.setdefault(f"{line['job']}:{line['size']}", []).append(line | machine)
        jobs = [job for job in jobs if lines[job][0]["seconds"] < BRIEF]
        if not jobs:
            break
    return list(lines.values())


def median_line(
    lines: list[dict[str, Any]], key: Callable[[dict[str, Any]], float]
) -> dict[str, Any]:
    return sorted(lines, key=key)[len(lines) // 2]


def spell_time(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * scale:.3g} {unit}"


class Table:
    """Rows of timings. A feature's later rows show how its time grew against its job."""

    def __init__(self, title: str) -> None:
        print_heading(title, "feature", "size", "time", "against", "ratio", "time grew / job grew")
        self.before: dict[str, tuple[float, float]] = {}

    def add(
        self, feature: str, size: int, seconds: float, against: tuple[str, float], job: float = 0
    ) -> None:
        """`against` is a limit or a peer, with its time. The job is the size unless given."""
        job, growth, ratio = job or size, "", seconds / against[1]
        if feature in self.before:
            last_seconds, last_job = self.before[feature]
            growth = f"{seconds / last_seconds:.1f} / {job / last_job:.1f}"
        self.before[feature] = (seconds, job)
        spelled = f"{ratio:.2f}x" if ratio >= 0.01 else f"1/{1 / ratio:,.0f}"
        marked = f"**{spelled}**" if ratio > 2 else spelled
        print_row(feature, f"{size:,}", spell_time(seconds), against[0], marked, growth)
