"""`echo` with `logprobs`: the scores of a prompt's own tokens."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ENDLESS
from reference import EXPECTED, log_softmax, spell

TOKENS = EXPECTED["tokens"].tolist()
LONG = random.Random(0).choices(range(5, 500), k=120)  # several steps of the scorer
END_OF_TURN = 2


def score(server, prompt, **fields):
    """The official client's types have no room for the first token's nulls."""
    fields = {"echo": True, "logprobs": 1, "max_tokens": 0, "temperature": 0} | fields
    response = server.http("/v1/completions", {"prompt": prompt} | fields)
    assert response.status == 200, response.json
    return response.json


def logprobs_of(server, prompt, **fields):
    return score(server, prompt, **fields)["choices"][0]["logprobs"]


@pytest.mark.parametrize(
    ("guidance", "logits"),
    [
        ("off", EXPECTED["z_R"]),
        ("fixed", 1.5 * EXPECTED["z_R"] - 0.5 * EXPECTED["z_1"]),
        ("hidden", EXPECTED["hidden"]),
    ],
    ids=["off", "fixed", "hidden"],
)
def test_scores_are_those_of_the_reference_logits(ouro, guidance, logits):
    listed = logprobs_of(ouro, TOKENS, guidance=guidance, omega=0.5, reference=1, logprobs=3)
    assert listed["tokens"] == list(map(spell, TOKENS))
    assert listed["token_logprobs"][0] is listed["top_logprobs"][0] is None
    for position, token in enumerate(TOKENS[1:], 1):
        truth = log_softmax(logits[position - 1])
        assert listed["token_logprobs"][position] == pytest.approx(truth[token], abs=1e-3)
        top = {spell(t): truth[t] for t in [token, *np.argsort(truth)[-3:]]}
        assert listed["top_logprobs"][position] == pytest.approx(top, abs=1e-3)


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {"contrast": "orthogonal"},
        {"guidance": "fixed", "omega": 2, "alpha": 0.3},
        {"guidance": "off", "alpha": 0.3, "contrast": "orthogonal"},
    ],
    ids=str,
)
def test_a_text_scores_as_it_was_generated(ouro, rule):
    fields = rule | {"logprobs": 4, "end_tokens": "ignore", "temperature": 0}
    generated = ouro.complete(LONG, max_tokens=1, **fields).choices[0].logprobs
    listed = logprobs_of(ouro, [*LONG, 7], **fields)
    best = sorted(generated.top_logprobs[0].values())[::-1]
    scored = sorted(listed["top_logprobs"][-1].values())[::-1]
    possible = [logprob for logprob in best if logprob > -9999]
    assert scored[: len(possible)] == pytest.approx(possible, abs=1e-5)
    assert len(listed["tokens"]) == len(LONG) + 1


def test_generation_follows_unchanged(llama):
    fields = {"max_tokens": 9, "logprobs": 2, "temperature": 1, "seed": 1, "n": 2}
    fields |= {"end_tokens": "ignore", "frequency_penalty": 1, "logit_bias": {70: 3}}
    plain, echoed = (score(llama, LONG, echo=echo, **fields) for echo in (False, True))
    prompt = score(llama, LONG, logprobs=2)["choices"][0]
    for one, other in zip(plain["choices"], echoed["choices"], strict=True):
        assert other["text"] == prompt["text"] + one["text"]
        for name, values in other["logprobs"].items():
            assert values == prompt["logprobs"][name] + one["logprobs"][name]
    assert echoed["usage"]["total_tokens"] == len(LONG) + 18


def test_the_last_entry_is_generated_even_if_it_ends_the_reply(llama):
    listed = logprobs_of(llama, [7, 8, 9], max_tokens=1, logit_bias={END_OF_TURN: 100})
    assert len(listed["token_logprobs"]) == 4


def test_prompts_of_any_length_with_nothing_generated(llama):
    prompts = [LONG[:length] for length in (1, 2, 49, 50, 120)]
    reply = score(llama, prompts)
    whole = reply["choices"][-1]["logprobs"]["token_logprobs"]
    for prompt, choice in zip(prompts, reply["choices"], strict=True):
        assert choice["logprobs"]["token_logprobs"] == whole[: len(prompt)]
        assert choice["finish_reason"] == "length"
    assert reply["usage"]["completion_tokens"] == 0


def test_offsets_count_characters(llama):
    text = "né \N{SNOWMAN}\N{GRINNING FACE} the end"
    listed = logprobs_of(llama, text)
    assert "\N{REPLACEMENT CHARACTER}" in listed["tokens"]
    for token, offset in zip(listed["tokens"], listed["text_offset"], strict=True):
        assert "\N{REPLACEMENT CHARACTER}" in token or text.startswith(token, offset)


def test_a_stream_says_the_same(llama):
    fields = {"echo": True, "logprobs": 1, "max_tokens": 3, "temperature": 0}
    stream = llama.client.completions.create(model="any", prompt=LONG, stream=True, **fields)
    parts = [chunk.choices[0] for chunk in stream]
    whole = score(llama, LONG, **fields)["choices"][0]
    assert "".join(part.text for part in parts) == whole["text"]
    for name, values in whole["logprobs"].items():
        assert [value for part in parts for value in getattr(part.logprobs, name)] == values


def test_scoring_beside_other_requests_changes_neither(llama):
    def ask(i):
        echo, max_tokens = [(False, 8), (True, 0), (True, 8)][i % 3]
        return score(llama, LONG[: 5 * i + 1], echo=echo, max_tokens=max_tokens)

    alone = [ask(i)["choices"] for i in range(24)]
    with ThreadPoolExecutor(12) as clients:
        assert [reply["choices"] for reply in clients.map(ask, range(24))] == alone


def test_others_are_served_meanwhile_and_leaving_cancels(ouro):
    with ouro.start(**ENDLESS | {"prompt": LONG * 500, "echo": True, "logprobs": 0}):
        ouro.await_load(running=1)
        assert ouro.complete("A", max_tokens=2).usage.completion_tokens == 2
        for _ in range(20):  # these bring no token, which must not make the next one wait longer
            assert len(logprobs_of(ouro, TOKENS)["tokens"]) == len(TOKENS)
        ouro.await_load(running=1)
    ouro.await_load(running=0)


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def score_afresh(server, prompt, **fields):
    reply = score(server, prompt, user=uuid.uuid4().hex, **fields)
    assert cached(reply) == 0
    return reply["choices"][0]["logprobs"]


@pytest.mark.parametrize("max_tokens", [0, 3])
@pytest.mark.parametrize("length", [15, 16, 17, 48, 100])
def test_answers_share_their_question_and_its_scores(llama, length, max_tokens):
    fields = {"max_tokens": max_tokens, "logprobs": 2}
    prompts = [LONG[:length] + [500 + i, 7, 8] for i in range(3)]
    expected = [score_afresh(llama, prompt, **fields) for prompt in prompts]
    shared = max(0, length // 16 * 16 - 1)

    apart = [
        score(llama, prompt, user=f"apart {length} {max_tokens}", **fields) for prompt in prompts
    ]
    assert [reply["choices"][0]["logprobs"] for reply in apart] == expected
    assert list(map(cached, apart)) == [0, shared, shared]

    together = score(llama, prompts, user=uuid.uuid4().hex, **fields)
    assert [choice["logprobs"] for choice in together["choices"]] == expected
    assert cached(together) >= 2 * shared


@pytest.mark.parametrize("earlier", [{"omega": 2}, {"logprobs": 3}, {"echo": False}], ids=str)
def test_scores_are_not_taken_from_a_request_with_other_options(ouro, earlier):
    user = uuid.uuid4().hex
    score(ouro, LONG, user=user, max_tokens=1, **earlier)
    reply = score(ouro, LONG, user=user, max_tokens=1)
    assert cached(reply) == 0
    assert reply["choices"][0]["logprobs"] == score_afresh(ouro, LONG, max_tokens=1)


def test_a_prompt_that_repeats_generated_tokens_scores_them_without_bias(llama):
    user = uuid.uuid4().hex
    score(llama, LONG[:20], user=user, max_tokens=40, logit_bias={70: 100})
    prompt = LONG[:20] + [70] * 40
    reply = score(llama, prompt, user=user)
    assert cached(reply) == 15
    assert reply["choices"][0]["logprobs"] == score_afresh(llama, prompt)
