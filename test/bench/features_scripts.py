"""The benchmarks that are scripts of their own, in short runs on SmolLM2."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from features_inputs import module, write_arc_questions
from features_table import need
from measure import Setup, output


def print_output(title: str, call: list[object]) -> None:
    print(f"\n```\n{title}\n{output(call)}```", flush=True)


def print_script(script: str, *words: object) -> None:
    print_output(script, [sys.executable, Path(__file__).with_name(script), *words])


def python_overhead(setup: Setup) -> None:
    module("loopcd")
    model = need(setup.models / "smollm2")
    flags = ["--command", setup.build / "loopcd", "--option", f"threads={setup.threads}"]
    with TemporaryDirectory() as folder:
        questions = write_arc_questions(folder, 8)
        print_script("python_overhead.py", model, questions, *flags, "--rounds", 2)


def server_throughput(setup: Setup) -> None:
    need(setup.build / "loopcd-server")
    flags = ["--build", setup.build, "--rounds", 1, "--new-tokens", 32, "--threads", setup.threads]
    print_script("server_throughput.py", need(setup.models / "smollm2"), *flags)


def score_torch(setup: Setup) -> None:
    module("torch"), module("transformers")
    model = need(setup.models / "smollm2")
    flags = ["--threads", setup.threads, "--rounds", 1, "--sample", 8]
    with TemporaryDirectory() as folder:
        questions = write_arc_questions(folder, 200)
        print_script("score_torch.py", setup.build / "loopcd", model, questions, *flags)
