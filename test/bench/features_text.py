"""Tokenizing through C, Python and the command, beside Hugging Face's tokenizers."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

from features_inputs import module
from features_table import BOOK, Table, need, seconds_of
from measure import Setup, output

ROUNDS = 7  # of which the quickest counts, as in tokenize.c


def run(setup: Setup) -> None:
    tokenizers, loopcd, book = module("tokenizers"), module("loopcd"), need(BOOK).read_text("utf-8")
    table = Table("Tokenizing")
    for name in ("smollm2", "ouro", "huginn", "qwen3"):
        model = setup.models / name
        file = str(need(model / "tokenizer.json"))
        peer_opening = seconds_of(tokenizers.Tokenizer.from_file, file)
        peer, ours = tokenizers.Tokenizer.from_file(file), loopcd.Tokenizer.open(model)
        for size in (100_000, 1_000_000):
            with TemporaryDirectory() as folder:
                path = Path(folder, "text")
                path.write_text(book[:size], "utf-8")
                printed = output([setup.build / "bench/tokenize", model, path])
                call = [setup.build / "loopcd", "tokenize", model, "--file", path]
                launched = seconds_of(output, call, repeats=3)
            opening, encoding = (float(ms) / 1e3 for ms in re.findall(r"([\d.]+) ms", printed)[:2])
            against = ("tokenizers", seconds_of(peer.encode, book[:size]))
            table.add(f"{name}: C, characters", size, encoding, against)
            in_python = seconds_of(ours.encode, book[:size], repeats=ROUNDS)
            table.add(f"{name}: Python, characters", size, in_python, ("C", encoding))
            against = ("C with opening", opening + encoding)
            table.add(f"{name}: command, characters", size, launched, against)
        table.add(f"{name}: opening", 1, opening, ("tokenizers", peer_opening))
