"""What the benchmark suites share: running the command, the machine's limits, and tables."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any


@dataclass
class Setup:
    build: Path
    models: Path
    peer: Path | None
    peer_avx2: Path | None
    threads: int
    rounds: int

    def loopcd(self, command: str, model: str, *flags: object) -> dict[str, Any]:
        call = [self.build / "loopcd", command, self.models / model, "--json", *flags]
        return dict(json.loads(output([*call, "--threads", self.threads])))

    def bench(self, model: str, n_prompt: int, n_new: int, *flags: object) -> dict[str, Any]:
        sizes = ["--prompt-tokens", n_prompt, "--new-tokens", n_new]
        return self.loopcd("bench", model, *sizes, *flags)

    def limits(self) -> dict[str, float]:
        """bytes_per_second and products_per_second, as they are now."""
        return dict(json.loads(output([self.build / "bench" / "limits", self.threads])))


def output(call: Iterable[object], with_errors: bool = False, folder: Path | None = None) -> str:
    words = [str(word) for word in call]
    done = subprocess.run(words, capture_output=True, text=True, check=False, cwd=folder)
    if done.returncode:
        raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
    return done.stdout + (done.stderr if with_errors else "")


def spell_ratios(ratios: list[float]) -> str:
    return f"**{median(ratios):.2f}x** ({min(ratios):.2f}-{max(ratios):.2f})"


def print_heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
