"""The Python package beside C."""

from functools import partial
from typing import Any

from features_baseline import Baseline, Timer
from features_inputs import REPLY, SHORT_PROMPT, converse, draw_ids, draw_questions, module
from features_table import seconds_of, seconds_to_enter, seconds_to_write

COPIES = 30  # of which the quickest counts, as in features.c


def list_timers(model: Any) -> dict[str, Timer]:
    session = model.session()

    def prompt(n_tokens: int) -> float:
        nonlocal session  # C copies the session of each prompt next
        session = model.session()
        return seconds_of(session.step, draw_ids(n_tokens))

    def decode(n_new: int) -> float:
        return seconds_of(partial(model.generate, max_tokens=n_new), draw_ids(SHORT_PROMPT))

    def score(n_questions: int) -> float:
        questions = draw_questions(n_questions, draw_ids)
        pairs = [(query, choice) for query, choices in questions for choice in choices]
        return seconds_of(model.score_batch, pairs)

    timers: dict[str, Timer] = {
        "prompt": prompt,
        "copy": lambda _size: seconds_of(session.copy, repeats=COPIES),
        "decode": decode,
        "questions": score,
        "perplexity": lambda size: seconds_of(model.score, draw_ids(1), [draw_ids(size - 1)]),
    }
    if model.get("chat") == "on":
        timers["turns"] = lambda size: seconds_of(
            converse, size, partial(model.chat, max_tokens=REPLY)
        )
    return timers


def run(baseline: Baseline) -> None:
    loopcd, openings = module("loopcd"), baseline.openings()
    options = {name.replace("-", "_"): value for name, value in baseline.options.items()}
    table = baseline.table("Python")
    for feature, path, in_c in openings:
        opening = partial(loopcd.Model, path, **options)
        table.add(feature, 1, seconds_to_enter(opening), ("C", in_c))
        with opening() as model:
            if path == baseline.path:
                baseline.compare(table, list_timers(model))
            else:
                seconds = seconds_to_write(model.pack, baseline.scratch / "python.loopcd")
                table.add("pack", 1, seconds, ("C", baseline.times.pack))
