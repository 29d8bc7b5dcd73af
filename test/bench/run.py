"""Runs the benchmark suites and prints their tables. docs/performance.md has the method."""

import argparse
import importlib
from pathlib import Path

from measure import Setup

SUITES = ["peer", "pipeline", "guidance", "features"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; default: all")
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument(
        "--models", type=Path, required=True, help="BENCH_MODELS: the stand-ins' folder"
    )
    parser.add_argument("--peer", type=Path, help="PEER: the folder of the peer's programs")
    parser.add_argument("--peer-avx2", type=Path, help="PEER_AVX2: the same, built for AVX2")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = vars(parser.parse_args())
    suites = arguments.pop("suites") or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no suite is called {', '.join(sorted(unknown))}")
    setup = Setup(**arguments)
    limits = setup.limits()
    print(
        f"{setup.threads} threads: {limits['bytes_per_second'] / 1e9:.0f} GB/s from memory, "
        f"{limits['products_per_second'] / 1e9:.0f} G int8 multiply-adds a second"
    )
    for suite in suites:
        importlib.import_module(suite).run(setup)


if __name__ == "__main__":
    main()
