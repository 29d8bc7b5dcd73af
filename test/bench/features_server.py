"""The server beside C, for one client, from the request to the last byte of the reply."""

from functools import partial

from features_baseline import Baseline, Timer
from features_inputs import REPLY, SHORT_PROMPT, Messages, converse, draw_ids, draw_questions
from features_table import MissingError, need, seconds_of, seconds_to_enter
from server_client import post, serving


def list_timers(url: str, has_chat: bool) -> dict[str, Timer]:
    def complete(n_prompt: int, **fields: object) -> float:
        return seconds_of(post, f"{url}/completions", {"prompt": draw_ids(n_prompt), **fields})

    def score(texts: list[list[int]]) -> float:
        fields = {"prompt": texts, "max_tokens": 0, "echo": True, "logprobs": 1}
        return seconds_of(post, f"{url}/completions", fields)

    def score_questions(count: int) -> float:
        questions = draw_questions(count, draw_ids)
        return sum(score([query + choice for choice in choices]) for query, choices in questions)

    def answer(messages: Messages) -> str:
        reply = post(f"{url}/chat/completions", {"messages": messages, "max_tokens": REPLY})
        return str(reply["choices"][0]["message"]["content"])

    timers: dict[str, Timer] = {
        "prompt": lambda size: complete(size, max_tokens=1),
        "decode": lambda size: complete(SHORT_PROMPT, max_tokens=size, stream=True),
        "questions": score_questions,  # the protocol scores each query too, which C does not
        "perplexity": lambda size: score([draw_ids(size)]),
    }
    if has_chat:
        timers["turns"] = lambda size: seconds_of(converse, size, answer)
    return timers


def run(baseline: Baseline) -> None:
    program = need(baseline.setup.build / "loopcd-server")
    if not baseline.has_tokenizer:
        raise MissingError("a server needs a tokenizer, and the model has none")
    openings, table = baseline.openings(), baseline.table("the server")
    for feature, path, in_c in openings:
        launching = partial(serving, program, path, baseline.flags)
        table.add(f"launch and {feature}", 1, seconds_to_enter(launching), ("C", in_c))
    with serving(program, baseline.path, baseline.flags) as url:
        baseline.compare(table, list_timers(url, baseline.has_chat))
