"""The command beside C, from launch to exit."""

import json
import subprocess
from functools import partial
from pathlib import Path

from features_baseline import Baseline, Timer
from features_inputs import REPLY, SHORT_PROMPT, draw_ids, draw_message, draw_questions, draw_text
from features_table import seconds_of, seconds_to_write, typical


def run(baseline: Baseline) -> None:
    def launch(verb: str, *words: object, typed: str = "", model: Path | None = None) -> float:
        program = baseline.setup.build / "loopcd"
        call = [str(word) for word in (program, verb, model or baseline.path, *words)]

        def wait() -> None:
            done = subprocess.run(call + baseline.flags, input=typed.encode(), capture_output=True)
            if done.returncode:
                raise SystemExit(f"loopcd {verb} failed:\n{done.stderr.decode()}")

        return seconds_of(wait)

    def generate(verb: str, n_prompt: int, n_new: int) -> float:
        ids = ",".join(map(str, draw_ids(n_prompt)))
        return launch(verb, "--tokens", ids, "--max-tokens", n_new)

    def decode(n_new: int) -> float:
        return generate("run", SHORT_PROMPT, n_new)

    def score(n_questions: int) -> float:
        lines = [
            json.dumps({"query": query, "choices": choices, "gold": 0})
            for query, choices in draw_questions(n_questions, draw_text)
        ]
        return launch("score", "-", typed="\n".join(lines))

    def perplexity(n_tokens: int) -> float:
        one_piece = ["--piece", n_tokens, "--limit", 1]
        return launch("perplexity", "-", *one_piece, typed=draw_text(n_tokens))

    def chat(n_turns: int) -> float:
        typed = "\n".join(draw_message() for _ in range(n_turns))
        return launch("chat", "--max-tokens", REPLY, typed=typed)

    timers: dict[str, Timer] = {"prompt": lambda size: generate("run", size, 1), "decode": decode}
    if baseline.has_tokenizer:
        timers |= {"questions": score, "perplexity": perplexity}
    if baseline.has_chat:
        timers["turns"] = chat

    table = baseline.table("the command")
    baseline.compare(table, timers, opens=True)
    for size in (timing["size"] for timing in baseline.times.jobs if timing["job"] == "decode"):
        seconds = typical(baseline.setup, partial(generate, "explain", SHORT_PROMPT), size)
        table.add("explain, tokens", size, seconds, ("run", typical(baseline.setup, decode, size)))
    if baseline.packs:
        pack = partial(launch, "pack", model=baseline.folder)
        seconds = seconds_to_write(pack, baseline.scratch / "command.loopcd")
        in_c = baseline.times.open_folder + baseline.times.pack
        table.add("open folder and pack", 1, seconds, ("C", in_c))
