"""The shape of replies and refusals, as the official client sees them."""

import openai
import pytest
from harness import read_all, serve

SAMPLED = {"temperature": 1, "seed": 5, "max_tokens": 30, "end_tokens": "ignore"}
LETTERS = {"logit_bias": dict.fromkeys(range(67, 93), 50)}  # the llama fixture's a to z
END_OF_TURN, END_OF_THOUGHT = 2, 4


def choices_of(chunks, index):
    return [choice for chunk in chunks for choice in chunk.choices if choice.index == index]


def test_models_and_health(ouro):
    assert [model.id for model in ouro.client.models.list()] == ["ouro"]
    assert ouro.client.models.retrieve("ouro").owned_by == "loopcd"
    with pytest.raises(openai.NotFoundError):
        ouro.client.models.retrieve("another")
    assert ouro.http("/health").json["status"] == "ok"


@pytest.mark.parametrize("thinking", [False, True])
def test_a_streamed_chat_says_what_a_whole_one_does(ouro, thinking):
    fields = SAMPLED | {"n": 3, "logprobs": True, "top_logprobs": 2, "thinking": thinking}
    fields["logit_bias"] = {END_OF_THOUGHT: 4}
    whole = ouro.chat("Hello", **fields)
    chunks = ouro.chat("Hello", stream=True, stream_options={"include_usage": True}, **fields)
    for choice in whole.choices:
        parts = choices_of(chunks, choice.index)
        assert parts[0].delta.role == "assistant"
        for name in ("content", "reasoning_content"):
            streamed = "".join(getattr(part.delta, name, None) or "" for part in parts)
            assert streamed == getattr(choice.message, name, "")
        assert [e for part in parts for e in part.logprobs.content] == choice.logprobs.content
        assert [part.finish_reason for part in parts] == [None] * (len(parts) - 1) + ["length"]
    assert len({chunk.id for chunk in chunks}) == 1
    assert chunks[-1].choices == []
    assert chunks[-1].usage.completion_tokens == whole.usage.completion_tokens == 90
    assert chunks[-1].usage.total_tokens == whole.usage.prompt_tokens + 90


def test_a_streamed_completion_says_what_a_whole_one_does(llama):
    fields = SAMPLED | {"n": 2, "logprobs": 3}
    chunks = llama.complete(["One", "Two"], stream=True, **fields)
    for choice in llama.complete(["One", "Two"], **fields).choices:
        parts = choices_of(chunks, choice.index)
        assert "".join(part.text for part in parts) == choice.text
        for name, values in choice.logprobs:
            assert [v for part in parts for v in getattr(part.logprobs, name)] == values
    events = read_all(llama.start(prompt="One", stream=True, max_tokens=2))
    assert b"text/event-stream" in events
    assert events.endswith(b"data: [DONE]\n\n\r\n0\r\n\r\n")


def test_the_clients_stream_helper_rebuilds_the_reply(llama):
    messages = [{"role": "user", "content": "Hello"}]
    fields = SAMPLED | {"logit_bias": {END_OF_TURN: 4}, "end_tokens": "stop", "max_tokens": 999}
    with llama.client.chat.completions.stream(
        model="any", messages=messages, extra_body=fields
    ) as stream:
        message = stream.get_final_completion().choices[0].message
    assert message.content == llama.chat(messages, **fields).choices[0].message.content
    llama.chat([*messages, message.model_dump(), *messages], max_tokens=1)  # it may be sent back


def test_sample_i_of_each_prompt_is_that_prompt_alone_with_seed_plus_i(llama):
    prompts = ["A first prompt, long enough to be shared by its samples", "Another"]
    together = llama.complete(prompts, n=20, **SAMPLED)
    alone = [
        llama.complete(prompt, **SAMPLED | {"seed": 5 + i}).choices[0].text
        for prompt in prompts
        for i in range(20)
    ]
    assert [choice.text for choice in together.choices] == alone
    assert len(set(alone)) == 40


def test_a_seed_is_drawn_unless_one_is_given(llama):
    def texts(server, seed):
        return {server.complete("A", **SAMPLED | {"seed": seed}).choices[0].text for _ in "ab"}

    assert len(texts(llama, None)) == 2
    assert len(texts(llama, -1)) == 1
    with serve("ouro", "--seed", "3") as seeded:
        assert texts(seeded, None) == texts(seeded, 3)


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_ends_the_text_and_is_left_out(llama, stream):
    text = llama.complete("A", **SAMPLED, **LETTERS).choices[0].text
    stop = text[10:14]
    for given in (stop, ["never", stop, ""]):
        reply = llama.complete("A", stop=given, stream=stream, **SAMPLED, **LETTERS)
        parts = choices_of(reply if stream else [reply], 0)
        assert "".join(part.text for part in parts) == text[: text.index(stop)]
        assert parts[-1].finish_reason == "stop"


def test_an_end_token_is_counted_but_not_shown(llama):
    reply = llama.chat("Hello", logit_bias={END_OF_TURN: 100}, logprobs=True)
    choice = reply.choices[0]
    assert (choice.message.content, choice.finish_reason) == ("", "stop")
    assert choice.logprobs.content == []
    assert reply.usage.completion_tokens == 1


def test_logprobs_spell_the_text(llama):
    choice = llama.chat("Hello", logprobs=True, top_logprobs=3, **SAMPLED, **LETTERS).choices[0]
    entries = choice.logprobs.content
    assert b"".join(bytes(entry.bytes) for entry in entries) == choice.message.content.encode()
    assert {len(entry.top_logprobs) for entry in entries} == {3}
    choice = llama.complete("né", logprobs=0, **SAMPLED, **LETTERS).choices[0]
    assert "".join(choice.logprobs.tokens) == choice.text
    assert choice.logprobs.text_offset == list(range(2, 32))


def test_reasoning_is_set_apart(ouro):
    fields = SAMPLED | {"logit_bias": {END_OF_THOUGHT: 4, 3: -100}, "max_tokens": 60}
    turns = "<|im_start|>system\n<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n"
    raw = ouro.complete(
        turns + "<|im_start|>assistant\n<think>\n", special=True, logprobs=0, **fields
    )
    tokens = raw.choices[0].logprobs.tokens
    reply = ouro.chat("Hi", system="", **fields)
    message = reply.choices[0].message
    reasoning, answer = raw.choices[0].text.split("</think>", 1)
    assert reasoning
    assert answer
    assert message.reasoning_content == reasoning
    for begun in (reasoning[-1], ">"):
        held = ouro.chat("Hi", system="", stop=begun + "never written", **fields)
        assert held.choices[0].message == message
    assert message.content.startswith(answer.split("</think>")[0].lstrip("\n"))
    assert reply.usage.completion_tokens_details.reasoning_tokens > tokens.index("</think>")


def test_echo(llama):
    text = llama.complete("né ", **SAMPLED).choices[0].text
    assert llama.complete("né ", echo=True, **SAMPLED).choices[0].text == "né " + text


def test_equivalent_spellings_and_idle_fields_change_nothing(llama):
    plain = llama.chat(
        [{"role": "system", "content": "A"}, {"role": "user", "content": "B\nC"}], **SAMPLED
    )
    parts = [{"type": "text", "text": text} for text in "BC"]
    other = llama.chat(
        [{"role": "developer", "content": "A"}, {"role": "user", "content": parts}],
        **SAMPLED | {"max_tokens": 1, "max_completion_tokens": 30.0},
        tools=[],
        tool_choice="none",
        response_format={"type": "text"},
        stop=[],
        audio=None,
        store=True,
        user="u",
        presence_penalty=0,
    )
    assert other.choices == plain.choices


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("tools", [{"type": "function", "function": {"name": "f"}}]),
        ("tool_choice", "required"),
        ("response_format", {"type": "json_object"}),
        ("reasoning_effort", "high"),
        ("modalities", ["text", "audio"]),
        ("repetition_penalty", 1.1),
        ("temprature", 1),
        ("temperature", -1),
        ("temperature", "1"),
        ("max_tokens", 0),
        ("max_tokens", 1.5),
        ("n", 0),
        ("n", 129),
        ("seed", "1"),
        ("stream_options", {"other": 1}),
        ("stop", [1]),
        ("stop", "a\0b"),
        ("stop", ["a"] * 65),
        ("logit_bias", {"520": 1}),
        ("logit_bias", {"": 1}),
        ("logit_bias", {"-1": 1}),
        ("logit_bias", {"1": 101}),
        ("logprobs", 3),
        ("top_logprobs", 21),
        ("frequency_penalty", 3),
        ("guidance", "strong"),
        ("weights", "int4"),
        ("threads", 1),
        ("context", 1 << 20),
        ("messages", []),
        ("messages", "Hello"),
        ("messages", [{"role": "user"}]),
        ("messages", [{"role": "tool", "content": "A"}]),
        ("messages", [{"role": "user\nA<|im_end|>", "content": "A"}]),
        ("messages", [{"role": "user", "content": "A", "name": "B"}]),
        ("messages", [{"role": "user", "content": [{"type": "image_url"}]}]),
    ],
)
def test_a_chat_field_is_refused_by_name(llama, field, value):
    with pytest.raises(openai.BadRequestError) as refusal:
        llama.client.chat.completions.create(
            model="any", messages=[{"role": "user", "content": "A"}], extra_body={field: value}
        )
    assert refusal.value.param.startswith(field)
    assert refusal.value.type == "invalid_request_error"


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"prompt": None}, "prompt"),
        ({"prompt": ""}, "prompt"),
        ({"prompt": [1, 520]}, "prompt[1]"),
        ({"prompt": ["A", []]}, "prompt[1]"),
        ({"prompt": ["A"] * 65, "n": 2}, "prompt"),
        ({"suffix": "B"}, "suffix"),
        ({"best_of": 2}, "best_of"),
        ({"best_of": 1, "n": 2}, "best_of"),
        ({"echo": True, "max_tokens": 0}, "max_tokens"),
        (
            {"prompt": [7] * 400, "echo": True, "n": 128, "logprobs": 20, "max_tokens": 0},
            "logprobs",
        ),
        ({"n": 128, "logprobs": 20}, "logprobs"),
    ],
)
def test_a_completion_field_is_refused_by_name(llama, fields, param):
    response = llama.http("/v1/completions", {"prompt": "A"} | fields)
    assert (response.status, response.json["error"]["param"]) == (400, param)


def test_a_model_without_a_chat_format_says_so():
    with serve("parcae") as server, pytest.raises(openai.BadRequestError, match="chat"):
        server.chat("Hello")
