"""The server beside C, for one client, from the request to the last byte of the reply."""

import time

from features_baseline import Baseline, Timer
from features_inputs import REPLY, SHORT_PROMPT, Messages, converse, draw_ids
from features_table import MissingError, need, seconds_of
from server_client import post, serving


def list_timers(url: str, has_chat: bool) -> dict[str, Timer]:
    def complete(n_prompt: int, **fields: object) -> float:
        return seconds_of(post, f"{url}/completions", {"prompt": draw_ids(n_prompt), **fields})

    def answer(messages: Messages) -> str:
        reply = post(f"{url}/chat/completions", {"messages": messages, "max_tokens": REPLY})
        return str(reply["choices"][0]["message"]["content"])

    # The protocol cannot ask for the scores of a question's answers alone, so that job has no row.
    timers: dict[str, Timer] = {
        "prompt": lambda size: complete(size, max_tokens=1),
        "decode": lambda size: complete(SHORT_PROMPT, max_tokens=size, stream=True),
        "perplexity": lambda size: complete(size, max_tokens=0, echo=True, logprobs=1),
    }
    if has_chat:
        timers["turns"] = lambda size: seconds_of(converse, size, answer)
    return timers


def run(baseline: Baseline) -> None:
    program = need(baseline.setup.build / "loopcd-server")
    if not baseline.has_tokenizer:
        raise MissingError("a server needs a tokenizer, and the model has none")
    opening = baseline.opening
    table, start = baseline.table("the server"), time.perf_counter()
    with serving(program, baseline.path, baseline.flags) as url:
        table.add("launch and open", 1, time.perf_counter() - start, ("C", opening))
        baseline.compare(table, list_timers(url, baseline.has_chat))
