"""Times the Python package against the command, for generation and for scoring.

    python_overhead.py MODEL ITEMS [--rounds N] [--option NAME=VALUE ...]

ITEMS is a file for `loopcd score`. The two take turns to go first, and loading is left out of both:
the command's time is the one that it reports, and Python's is the whole call, tokenizing included.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import loopcd

PROMPT = "Explain why the sky is blue."


def compare(name: str, rounds: int, command: Callable[[], float], call: Callable[[], Any]) -> None:
    def python() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    ratios, times = [], []
    for number in range(rounds):
        seconds = {side: side() for side in ((command, python), (python, command))[number % 2]}
        ratios.append(seconds[python] / seconds[command])
        times.append(seconds[command])
    low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    print(
        f"{name}: Python takes {middle:.3f}x the command's {statistics.median(times):.2f} s "
        f"(median of {rounds} rounds; quartiles {low:.3f} and {high:.3f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("model")
    parser.add_argument("items", type=Path)
    parser.add_argument("--command", default="build/loopcd")
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--option", action="append", default=[], metavar="NAME=VALUE")
    arguments = parser.parse_args()
    options = dict(option.split("=", 1) for option in arguments.option)
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    model = loopcd.Model(arguments.model, **options)

    def command(verb: str, *words: str, text: str = "") -> Any:
        call = [arguments.command, verb, arguments.model, *words, *flags, "--json"]
        done = subprocess.run(call, input=text, capture_output=True, text=True, check=True)
        return json.loads(done.stdout)

    def run() -> Any:
        return command("run", PROMPT, "--max-tokens", str(arguments.new_tokens), "--ignore-eos")

    def run_seconds() -> float:
        printed = run()
        return float(printed["prompt_seconds"] + printed["decode_seconds"])

    def generate() -> loopcd.Completion:
        question = [{"role": "user", "content": PROMPT}]
        return model.generate(question, max_tokens=arguments.new_tokens, end_tokens="ignore")

    lines = arguments.items.read_text(encoding="utf-8").splitlines()[: arguments.questions]
    items = [json.loads(line) for line in lines]
    pairs = [(item["query"], " " + choice) for item in items for choice in item["choices"]]

    def score_file() -> Any:
        return command("score", "-", text="\n".join(lines))

    def score() -> list[loopcd.Score]:
        return model.score_batch(pairs, [{"guidance": "off"}, {}])

    assert generate().tokens == run()["samples"][0]["tokens"]
    compare("generation", arguments.rounds, run_seconds, generate)
    printed = [value for item in score_file()["items"] for value in item["logprob"]["guided"]]
    assert np.allclose([each.total[1] for each in score()], printed, atol=1e-3)
    compare("scoring", arguments.rounds, lambda: score_file()["seconds"], score)


if __name__ == "__main__":
    main()
