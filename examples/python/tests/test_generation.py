import pytest
from support import OURO, Fixture, command

import loopcd
from loopcd._batch import Batch

QUESTION = [{"role": "user", "content": "Why?"}]
SAMPLING = {"temperature": 1, "seed": 3}


@pytest.mark.parametrize(
    ("guidance", "omega"), [("off", None), ("fixed", 0.5), ("adaptive", 1), ("hidden", 0.5)]
)
def test_greedy_continuations(family, guidance, omega):
    model = family.open(max_tokens=24, end_tokens="ignore")
    completion = model.generate(family.tokens[:8], guidance=guidance, omega=omega)
    assert completion.tokens == family.expected[f"greedy_{guidance}"].tolist()
    assert completion.stop == "length"


def test_chat_is_the_commands(model):
    flags = ["--max-tokens", 12, "--thinking", "off", "--system", "Be brief."]
    printed = command("run", model.path, "Why?", *flags)["samples"][0]
    assert model.generate(QUESTION, thinking=False, system="Be brief.").tokens == printed["tokens"]
    assert model.chat("Why?", thinking=False, system="Be brief.") == printed["text"]


def test_samples_are_the_commands(model):
    flags = ["--max-tokens", 12, "--temperature", 1, "--seed", 3, "--samples", 3, "--raw"]
    printed = command("run", model.path, "Once", *flags)["samples"]
    samples = model.generate_batch(["Once"], samples=3, **SAMPLING)
    assert [sample.tokens for sample in samples] == [sample["tokens"] for sample in printed]


def test_forms_of_chat_agree(model):
    reply = model.chat("Why?", thinking=False)
    assert reply
    assert model.chat(QUESTION, thinking=False) == reply
    assert "".join(model.chat("Why?", stream=True, thinking=False)) == reply
    assert str(model.generate(QUESTION, thinking=False)) == reply


def test_next_turn_reads_only_what_is_new(model, monkeypatch):
    begun, begin = [], loopcd.Session._begin
    monkeypatch.setattr(loopcd.Session, "_begin", lambda s, p: begun.append(len(p)) or begin(s, p))
    messages = [{"role": "user", "content": "A long question. " * 50}]
    messages += [{"role": "assistant", "content": model.chat(messages, thinking=False)}, *QUESTION]
    reply = model.chat(messages, thinking=False, seed=4)
    assert begun[1] < begun[0] / 4
    assert reply == model.generate(messages, thinking=False, seed=4).text


def test_a_chat_inherits_nothing_from_the_last(model):
    hidden = [{"guidance": "hidden", "omega": omega} for omega in (0.5, 2)]
    for options in ({"max_tokens": 2}, {}, {"loops": 2}, {}, *hidden, {"stop": "e"}, {}):
        expected = model.generate(QUESTION, thinking=False, **options).text
        assert model.chat("Why?", thinking=False, **options) == expected


def test_reasoning_is_set_apart(model):
    completion = model.generate(QUESTION, thinking=True)
    assert completion.reasoning
    assert model.chat("Why?", thinking=True) == completion.text != completion.reasoning


def test_markers_are_left_out():
    parts = [("<think>", "marker"), ("Hm", "reasoning"), ("</think>", "marker"), ("\n", "marker")]
    parts += [("Yes", "answer"), ("\nand no", "answer")]
    completion = loopcd.Completion.join(loopcd.Piece(5, 0, *part, None, {}) for part in parts)
    assert (completion.reasoning, completion.text) == ("Hm", "Yes\nand no")


def test_chat_options_of_the_model_apply(model):
    options = {"system": "Be brief.", "thinking": False, "max_tokens": 12}
    given_once = Fixture("ouro").open(weights=None, temperature=None, **options)
    assert given_once.generate(QUESTION) == model.generate(QUESTION, **options)
    assert given_once.generate(QUESTION) != model.generate(QUESTION, thinking=False)


def test_stop_strings():
    # Exact, so that the reply does not depend on an ISA's rounding.
    with loopcd.Model(OURO, weights="exact", max_tokens=12) as model:
        whole = model.generate("Once").text
        stopped = model.generate("Once", stop=["never there", whole[2:4]])
    assert (stopped.text, stopped.stop) == (whole[:2], "string")


def test_alternatives(model):
    for piece in model.stream("Once", top_logprobs=3, temperature=0):
        assert len(piece.alternatives) == 3
        assert next(iter(piece.alternatives.items())) == (piece.token, piece.logprob)


def test_session_keeps_what_it_generates(model):
    session = model.session(end_tokens="ignore")
    first, second = session.generate([5, 6]), session.generate()
    assert session.tokens == [5, 6, *first.tokens, *second.tokens]
    assert session.tokens[2:] == model.generate([5, 6], max_tokens=24, end_tokens="ignore").tokens


def test_stream_ends_when_its_session_changes(model):
    session = model.session()
    stream = session.stream("Once")
    next(stream)
    session.step([5])
    with pytest.raises(loopcd.ArgumentError, match="ended this stream"):
        next(stream)


@pytest.mark.parametrize("batch_size", [1, 3, 16])
def test_batch_is_each_alone(model, batch_size):
    shots = "A long prefix that several prompts have in common. " * 3
    prompts = [shots + "One", shots + "Two", shots, "x", [7, 8, 9], QUESTION]
    alone = [model.generate(p, temperature=1, seed=3 + i) for p in prompts for i in range(2)]
    assert model.generate_batch(prompts, samples=2, batch_size=batch_size, **SAMPLING) == alone
    assert alone[0] != alone[1]


def test_requests_with_options_of_their_own(model):
    settings = [{"loops": 2}, {"guidance": "hidden"}, {"guidance": "off", "max_tokens": 3}]
    done = list(model.as_completed(loopcd.Request("Once", options) for options in settings))
    assert done[0][0] == 2
    assert dict(done) == {i: model.generate("Once", **o) for i, o in enumerate(settings)}


def test_batch_narrows_when_memory_is_short(model, monkeypatch):
    expected = model.generate_batch(["Once"], samples=6, **SAMPLING)
    collect, start, room = loopcd.Session._collect, Batch._start, 2
    batches = []

    def collect_if_there_is_room(session, handle):
        if len(batches[-1]._running) > room:
            raise loopcd.OutOfMemoryError("no room")
        return collect(session, handle)

    monkeypatch.setattr(Batch, "_start", lambda self, job: batches.append(self) or start(self, job))
    monkeypatch.setattr(loopcd.Session, "_collect", collect_if_there_is_room)
    assert model.generate_batch(["Once"], samples=6, **SAMPLING) == expected
    room = 0
    with pytest.raises(MemoryError):
        model.generate_batch(["Once"], samples=6, **SAMPLING)


@pytest.mark.parametrize(
    ("prompt", "options", "error"),
    [
        ([7] * 9, {"context": 8}, loopcd.ContextFullError),
        ([520], {}, loopcd.ArgumentError),
        ([], {}, loopcd.ArgumentError),
        ([7], {"top_p": 2}, loopcd.ArgumentError),
    ],
)
def test_a_bad_request_is_refused_before_any_work(model, prompt, options, error):
    requests = [loopcd.Request("Once", {}), loopcd.Request(prompt, options)]
    with pytest.raises(error, match=r"^request 1: "):
        model.as_completed(requests, batch_size=1)


def test_batch_edges(model):
    assert model.generate_batch([]) == []
    for prompts, options in (("Once", {}), (["a"], {"samples": 0}), (["a"], {"batch_size": 0})):
        with pytest.raises(loopcd.ArgumentError):
            model.generate_batch(prompts, **options)
