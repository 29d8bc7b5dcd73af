#!/usr/bin/env python3
"""Compares the server's throughput under many clients with `loopcd bench --samples`.

Both decode the same number of sampled tokens after one shared, cached prompt, in alternating
rounds. The server's time runs from the first request to the last byte, and its clients share the
machine with it. Flags that this script does not know go to both programs.
"""

import argparse
import json
import random
import statistics
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from server_client import post, serving

PROMPT_TOKENS = 33  # whole blocks of the prefix cache, and the last token, which both must read


def command_rate(args: argparse.Namespace, flags: list[str]) -> float:
    command = [args.build / "loopcd", "bench", args.model, "--json", *flags]
    command += [f"--prompt-tokens={PROMPT_TOKENS}", f"--new-tokens={args.new_tokens}"]
    command += [f"--samples={args.clients}"]
    return float(json.loads(subprocess.check_output(command))["decode_per_second"])


def count_generated(url: str, fields: dict[str, object]) -> int:
    return int(post(f"{url}/completions", fields)["usage"]["completion_tokens"])


def server_rate(args: argparse.Namespace, url: str, stream: bool) -> float:
    prompt = random.sample(range(20, 500), PROMPT_TOKENS)
    fields: dict[str, object] = {"prompt": prompt, "stream": stream}
    count_generated(url, fields | {"max_tokens": 1})
    requests = [fields | {"max_tokens": args.new_tokens, "seed": i} for i in range(args.clients)]
    with ThreadPoolExecutor(args.clients) as clients:
        start = time.perf_counter()
        n_tokens = sum(clients.map(lambda request: count_generated(url, request), requests))
        return n_tokens / (time.perf_counter() - start)


def compare(args: argparse.Namespace, flags: list[str], url: str) -> None:
    print("tokens/s:    bench    whole  streamed")
    rounds = []
    for number in range(1, args.rounds + 1):
        whole = server_rate(args, url, stream=False)
        bench = command_rate(args, flags)
        streamed = server_rate(args, url, stream=True)
        print(f"round {number:<3}{bench:9.1f}{whole:9.1f}{streamed:10.1f}", flush=True)
        rounds.append((whole / bench, streamed / bench))
    whole, streamed = (statistics.median(ratios) for ratios in zip(*rounds, strict=True))
    print(f"median ratio      {whole:9.3f}{streamed:10.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=Path)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=5)
    args, flags = parser.parse_known_args()
    flags = ["--temperature=1", "--end-tokens=ignore", *flags]
    program = args.build / "loopcd-server"
    with serving(program, args.model, [*flags, f"--parallel={args.clients}"]) as url:
        compare(args, flags, url)


if __name__ == "__main__":
    main()
