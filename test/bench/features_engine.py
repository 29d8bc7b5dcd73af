"""The engine through C, for each family and weight format, beside the machine's limits."""

import os
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from features_table import (
    FRESH_MEMORY_TRIES,
    Table,
    cache_weights,
    median_line,
    need,
    seconds_of,
    time_in_c,
    time_rounds_in_c,
    weight_files,
)
from measure import Setup, output

FORMATS = ["int8", "int4", "exact"]
EXACT_SHRINKS = 4  # float32 has a quarter of int8's peak
OPENING_TRIES = 7  # OpenMP's first thread also takes from 0.1 to 8 ms to start

# A small job and a large one: ten times the usual 512 and 128 tokens where the model is quick
# enough, and its context allows.
SIZES = {
    "smollm2": {
        "prompt": (16, 512, 5120),
        "decode": (16, 1280),
        "questions": (1, 20),
        "perplexity": (64, 2560),
        "turns": (2, 20),
    },
    "parcae": {
        "prompt": (16, 2040),
        "decode": (16, 1280),
        "questions": (1, 20),
        "perplexity": (64, 2040),
        "turns": (2, 20),
    },
    "qwen3": {
        "prompt": (16, 2048),
        "decode": (8, 128),
        "questions": (1, 10),
        "perplexity": (32, 512),
        "turns": (1, 8),
    },
    "ouro": {
        "prompt": (16, 320),
        "decode": (4, 40),
        "questions": (1, 4),
        "perplexity": (16, 160),
        "turns": (1, 4),
    },
    "huginn": {
        "prompt": (16,),
        "decode": (8,),
        "questions": (1,),
        "perplexity": (16,),
        "turns": (1,),
    },
}
# These take a minute, so they run only through C, with int8.
LONG_JOBS = {"ouro": ["prompt:5120", "decode:1280"], "huginn": ["prompt:1024", "decode:128"]}
FEATURES = {
    "prompt": "prompt, tokens",
    "decode": "decode, tokens",
    "questions": "scoring, questions",
    "perplexity": "perplexity, tokens",
    "turns": "chat, turns",
    "copy": "session copy, tokens",
}


def list_jobs(model: str, weights: str) -> list[str]:
    jobs = []
    for job, (small, *larger) in SIZES[model].items():
        sizes = {small, *(size // EXACT_SHRINKS if weights == "exact" else size for size in larger)}
        jobs += [f"{job}:{size}" for size in sorted(sizes)]
    return jobs


def limit(weights: str, timing: dict[str, Any]) -> tuple[str, float]:
    """Whichever of memory and arithmetic needs longer for a job."""
    peak = timing["float_products_per_second" if weights == "exact" else "products_per_second"]
    memory = timing["bytes"] / timing["bytes_per_second"]
    arithmetic = timing["products"] / peak if peak else 0
    if peak and timing["prior_products"]:
        return "arithmetic, then memory", max(arithmetic, timing["prior_products"] / peak + memory)
    return ("memory", memory) if memory >= arithmetic else ("arithmetic", arithmetic)


def write_plainly(path: Path, size: int) -> None:
    block = os.urandom(1 << 22)
    with path.open("wb", buffering=0) as file:
        for at in range(0, size, len(block)):
            file.write(block[: size - at])
        os.fsync(file.fileno())


def add_opening(table: Table, feature: str, setup: Setup, model: Path, *options: str) -> None:
    size, ours, plain = cache_weights(model), [], []
    for _ in range(OPENING_TRIES):
        opening = time_in_c(setup, model, *options)[0]
        ours.append(opening["seconds"])
        call = [setup.build / "bench/plain_load", setup.threads, int(opening["bytes"])]
        plain.append(float(output([*call, *weight_files(model)])))
    table.add(feature, size // 10**6, min(ours), ("plain load", min(plain)))


def time_packing(setup: Setup, folder: Path, packed: Path, *options: str) -> float:
    """Leaves the packed file."""
    packed.unlink(missing_ok=True)
    return float(time_in_c(setup, folder, *options, f"pack:{packed}")[1]["seconds"])


def add_packing(table: Table, setup: Setup, folder: Path, packed: Path, *options: str) -> None:
    """The two take turns, so that each finds the system's memory as the other left it."""
    ours, plain = [time_packing(setup, folder, packed, *options)], []
    size = packed.stat().st_size
    for _ in range(FRESH_MEMORY_TRIES):
        packed.unlink()
        plain.append(seconds_of(write_plainly, packed, size))
        ours.append(time_packing(setup, folder, packed, *options))
    table.add("pack, MB", size // 10**6, min(ours[1:]), ("write and fsync", min(plain)))


def run(model: str, weights: str, setup: Setup) -> None:
    folder, jobs = need(setup.models / model), list_jobs(model, weights)
    jobs += LONG_JOBS.get(model, []) if weights == "int8" else []
    table = Table(f"{model}, {weights}, through C")

    add_opening(table, "open folder, MB", setup, folder, f"weights={weights}")
    timings = [
        median_line(lines, lambda line: line["seconds"] / limit(weights, line)[1])
        for lines in time_rounds_in_c(setup, folder, [f"weights={weights}"], jobs, limits=True)
    ]
    for timing in timings:
        if feature := FEATURES.get(timing["job"]):
            against = limit(weights, timing)
            table.add(feature, timing["size"], timing["seconds"], against, timing["products"])
    with TemporaryDirectory(dir=setup.build) as scratch:
        packed = Path(scratch, "model.loopcd")
        add_packing(table, setup, folder, packed, f"weights={weights}")
        add_opening(table, "open packed, MB", setup, packed)
        decoding = next(timing for timing in timings if timing["job"] == "decode")
        (lines,) = time_rounds_in_c(setup, packed, [], [f"decode:{decoding['size']}"])
        again = median_line(lines, itemgetter("seconds"))
        against = ("its folder", decoding["seconds"])
        table.add("decode from packed, tokens", again["size"], again["seconds"], against)
