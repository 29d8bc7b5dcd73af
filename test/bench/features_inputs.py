"""What the interfaces' parts run on: jobs of the sizes that features.c has, as ids or as text."""

import gzip
import importlib
import json
import random
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from features_table import QUESTIONS, MissingError, need

# In tokens, as in features.c.
SHORT_PROMPT, QUERY, CHOICES, CHOICE, MESSAGE, REPLY = 2, 32, 4, 6, 24, 8
TURN_MARKS = 11  # of a message's tokens, those that the chat formats add, give or take one

# Each is one token in every family's vocabulary, with a space before it or without.
_WORDS = """time year people way day man thing life world hand part child eye place work week case
point number group problem fact water room mother area money story month book word side house friend
father power game line end law car city name team idea body back face level door"""
WORDS = _WORDS.split()
IDS = range(100, 32_000)  # ordinary tokens in every vocabulary

SAMPLER = {"temperature": 0.6, "top-k": 20, "top-p": 0.95}  # Qwen3's own

Messages = list[dict[str, str]]
Text = TypeVar("Text", str, list[int])

# No two inputs begin alike, so none is found in a cache.
_random = random.Random(0)


def module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise MissingError(f"the Python package {name} is not installed") from None


def draw_ids(n_tokens: int) -> list[int]:
    return _random.choices(IDS, k=n_tokens)


def draw_text(n_tokens: int) -> str:
    return " ".join(_random.choices(WORDS, k=n_tokens))


def draw_message() -> str:
    return draw_text(MESSAGE - TURN_MARKS)


def draw_questions(count: int, draw: Callable[[int], Text]) -> list[tuple[Text, list[Text]]]:
    """Each is a query and its choices."""
    return [(draw(QUERY), [draw(CHOICE) for _ in range(CHOICES)]) for _ in range(count)]


def converse(n_turns: int, answer: Callable[[Messages], str]) -> None:
    messages: Messages = []
    for _ in range(n_turns):
        messages.append({"role": "user", "content": draw_message()})
        messages.append({"role": "assistant", "content": answer(messages)})


def write_arc_questions(folder: str, count: int) -> Path:
    with gzip.open(need(QUESTIONS)) as file:
        docs = {request["doc_id"]: request["doc"] for request in map(json.loads, file)}
    path = Path(folder, "questions.jsonl")
    path.write_text("".join(json.dumps(docs[number]) + "\n" for number in range(count)))
    return path
