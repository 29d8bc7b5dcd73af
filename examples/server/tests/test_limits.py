"""Each limit answers with its status, and the server goes on."""

import gzip
import json
import re
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import openai
import pytest
from harness import ENDLESS, JSON, PROGRAM, raw_request, read_all, serve

OVERSIZED = json.dumps({"prompt": "a" * (5 << 20)}).encode()
MALFORMED = [
    b"{",
    b"[]",
    b"null",
    b'{"prompt": "\xff"}',
    b'{"prompt": "\\ud800"}',
    b'{"prompt": "a", "temperature": 1e999}',
    b'{"prompt": "a", "n": 1e30}',
    b'{"prompt": ' + b"[" * 100000 + b"]" * 100000 + b"}",
]


@pytest.mark.parametrize("body", MALFORMED, ids=range(len(MALFORMED)))
def test_a_malformed_body_is_400(llama, body):
    response = llama.http("/v1/completions", body)
    assert (response.status, response.json["error"]["type"]) == (400, "invalid_request_error")


@pytest.mark.parametrize(
    ("body", "headers"),
    [(OVERSIZED, {}), ([OVERSIZED], {}), (gzip.compress(OVERSIZED), {"Content-Encoding": "gzip"})],
    ids=["whole", "chunked", "compressed"],
)
def test_a_large_body_is_413(llama, body, headers):
    response = llama.http("/v1/completions", body, JSON | headers)
    assert response.status == 413
    assert "--max-body" in response.json["error"]["message"]


def test_endless_headers_are_cut_off(llama):
    connection = llama.send(b"GET /health HTTP/1.1\r\n" + b"A: b\r\n" * 20000 + b"\r\n")
    assert read_all(connection).startswith(b"HTTP/1.1 400")


def test_a_message_may_have_as_many_idle_members_as_fit_the_body(llama):
    message = {"role": "user", "content": "A"} | {f"{i:05x}": [] for i in range(380_000)}
    body = json.dumps({"messages": [message], "max_tokens": 1}, separators=",:")
    assert llama.http("/v1/chat/completions", body).status == 200


def test_a_wrong_path_or_method(llama):
    assert llama.http("/v1/embeddings", {"input": "A"}).json["error"]["code"] == "unknown_url"
    assert llama.http("/v1/completions").status == 405


def test_a_full_queue_is_429_until_a_client_leaves():
    with serve("ouro", "--parallel", "1", "--max-requests", "2") as server:
        with server.start(**ENDLESS):
            with server.start(**ENDLESS):
                server.await_load(running=1, waiting=1)
                with pytest.raises(openai.RateLimitError):
                    server.complete("A")
            server.await_load(running=1)
            queued = server.start(prompt="A", max_tokens=1)
            server.await_load(running=1, waiting=1)
        assert read_all(queued).startswith(b"HTTP/1.1 200")


def test_the_context_ends_a_reply_and_refuses_a_prompt():
    with serve("ouro", "--context", "40", "--end-tokens", "ignore") as server:
        reply = server.complete([7] * 30, max_tokens=100)
        assert (reply.usage.total_tokens, reply.choices[0].finish_reason) == (40, "length")
        with pytest.raises(openai.BadRequestError) as refusal:
            server.complete([7] * 40)
        assert refusal.value.code == "context_length_exceeded"


def test_cache_memory_refuses_what_can_never_fit_and_queues_the_rest():
    with serve("ouro", "--cache-memory", "1") as server:
        message = server.http("/v1/completions", ENDLESS).json["error"]["message"]
    needed = int(re.search(r"need (\d+) MiB", message)[1])
    with serve("ouro", "--cache-memory", str(needed)) as server:
        server.complete([7] * 100, max_tokens=1)
        assert server.await_load(running=0)["cache_bytes"] > 0  # which must give way
        with server.start(**ENDLESS), server.start(**ENDLESS):
            assert server.await_load(running=1, waiting=1)["cache_bytes"] <= needed << 20


def test_a_default_limit_is_lowered_to_fit_the_cache():
    with serve("ouro", "--cache-memory", "16", "--max-tokens", "60000") as server:
        assert server.http("/v1/completions", {"prompt": "A", "max_tokens": 60000}).status == 400
        assert server.complete("A", logit_bias={2: 100}).choices[0].finish_reason == "stop"


def test_stopping_the_server_tells_its_clients():
    with serve("ouro") as server:
        whole, streamed = server.start(**ENDLESS), server.start(**ENDLESS, stream=True)
        server.await_load(running=2)
        with ThreadPoolExecutor(2) as clients:
            replies = clients.map(read_all, (whole, streamed))
            server.process.terminate()
            whole, streamed = replies
        assert server.process.wait(60) == 0
    assert whole.startswith(b"HTTP/1.1 503")
    assert b'data: {"error":' in streamed


def misbehave(server, i):
    """Request number i of a mix in which half are malformed or abandoned."""
    prompt = f"Request {i}. " * (1 + i % 7)
    match i % 10:
        case 0:
            assert server.http("/v1/completions", MALFORMED[i // 10 % len(MALFORMED)]).status == 400
        case 1:
            assert server.http("/v1/completions", {"prompt": prompt, "omega": []}).status == 400
        case 2:
            server.send(raw_request({"prompt": prompt})[:-5]).close()
        case 3:
            with server.start(**ENDLESS | {"prompt": prompt, "loops": 2}) as connection:
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        case 4:
            fields = ENDLESS | {"prompt": prompt, "loops": 2, "stream": True}
            with server.start(**fields) as connection, connection.makefile("rb") as lines:
                assert any(line.startswith(b"data:") for line in lines)
        case kind:
            fields = {"n": 1 + i % 3, "stream": kind % 2 == 0, "logprobs": True, "top_logprobs": 5}
            server.chat(prompt, max_tokens=8, temperature=1, presence_penalty=1, **fields)


def test_memory_is_flat_over_1000_requests():
    with (
        serve("ouro", "--loops", "2", "--threads", "1", "--prefixes", "2") as server,
        ThreadPoolExecutor(4) as clients,
    ):
        process = Path(f"/proc/{server.process.pid}")

        def usage_after(first):
            list(clients.map(lambda i: misbehave(server, i), range(first, first + 100)))
            server.await_load(running=0)
            # Push out the kept prefixes of abandoned requests, whose lengths are a matter of luck.
            for token in (7, 8):
                server.complete([token] * 20, max_tokens=1)
            time.sleep(0.2)  # an idle server hands its free memory back
            kilobytes = re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]
            return int(kilobytes), len(list((process / "fd").iterdir()))

        memory, files = zip(*(usage_after(first) for first in range(0, 2000, 100)), strict=True)
        print("kB after each 100 requests:", memory)
        assert min(files[10:]) <= min(files[:10]) + 1
        # A sanitizer holds freed memory back, and reports leaks itself when the server stops.
        if not re.search(rb"__[at]san_init", PROGRAM.read_bytes()):
            assert median(memory[15:]) <= median(memory[5:10]) + 1000
