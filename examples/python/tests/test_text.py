import pytest
from support import OURO, read_lines

import loopcd


def test_text_vectors(family):
    with loopcd.Tokenizer.open(family.path) as tokenizer:
        for case in read_lines(family.path / "text.jsonl"):
            assert tokenizer.encode(case["text"], special=True) == case["ids"]
            assert tokenizer.encode(case["text"]) == case.get("ids_plain", case["ids"])
            assert tokenizer.decode(case["ids"], special=True) == case.get("decoded", case["text"])


def test_chat_vectors(family):
    tokenizer = loopcd.Tokenizer.open(family.path)
    if family.name == "parcae":
        with pytest.raises(loopcd.UnsupportedError):
            tokenizer.chat([{"role": "user", "content": "Hi"}])
        return
    for case in read_lines(family.path / "chat.jsonl"):
        if case["thinking"] is not None or family.name != "ouro":
            rendered = tokenizer.chat(case["messages"], special=True, thinking=case["thinking"])
            assert rendered == case["ids"]


def test_a_long_text_gives_plain_integers_and_shares_them():
    tokenizer = loopcd.Tokenizer.open(OURO)
    once = tokenizer.encode(" the thing and the other")
    tokens = tokenizer.encode(" the thing and the other" * 100)
    assert tokens == once * 100
    assert max(tokens) > 256  # Python shares smaller ones anyway
    assert {type(token) for token in tokens} == {int}
    assert len(set(map(id, tokens))) == len(set(once))


def test_result_longer_than_the_first_buffer():
    tokenizer = loopcd.Tokenizer.open(OURO)
    system = "x y " * 2000
    tokens = tokenizer.chat([{"role": "user", "content": "Hi"}], system=system)
    assert system in tokenizer.decode(tokens)
    assert tokenizer.decode([0] * 9, special=True) == "<|endoftext|>" * 9


@pytest.mark.parametrize(
    "messages",
    [
        ["Hi"],
        [{"role": "user"}],
        [{"role": "robot", "content": "Hi"}],
        [{"role": "user", "content": None}],
        [{"role": "user", "content": "half a pair \ud83d"}],
    ],
)
def test_bad_messages(model, messages):
    with pytest.raises(loopcd.ArgumentError):
        model.chat(messages)
