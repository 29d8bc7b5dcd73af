"""Starts a server on a free loopback port, and sends it requests."""

import json
import subprocess
import urllib.request
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def serving(program: Path, model: Path, flags: Sequence[str]) -> Iterator[str]:
    """Gives the server's URL, once it listens."""
    call = [str(program), str(model), "--port=0", *flags]
    with subprocess.Popen(call, stderr=subprocess.PIPE, text=True) as server:
        try:
            printed = ""
            for line in server.stderr or []:
                if line.startswith("listening on "):
                    yield line.split()[-1]
                    return
                printed += line
            raise SystemExit(f"{' '.join(call)} failed:\n{printed}")
        finally:
            server.terminate()


def post(url: str, fields: Mapping[str, object]) -> dict[str, Any]:
    """The reply or, of a stream, the last chunk, which has the usage."""
    body = json.dumps({**fields, "stream_options": {"include_usage": True}}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    with _direct.open(request) as response:
        text = response.read().decode()
    last = text.split("\n\n")[-3].removeprefix("data: ") if fields.get("stream") else text
    reply = dict(json.loads(last))
    if "error" in reply:
        raise SystemExit(f"{url} failed: {reply['error']['message']}")
    return reply
