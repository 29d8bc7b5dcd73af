"""What generation takes and gives."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from ._native import Tokens
from .options import Options
from .tokenizer import Messages

Prompt: TypeAlias = str | Tokens | Messages
Part: TypeAlias = Literal["answer", "reasoning", "marker"]
Stop: TypeAlias = Literal["end", "string", "length", "context"]

PARTS: tuple[Part, ...] = ("answer", "reasoning", "marker")
STOPS: tuple[Stop | None, ...] = (None, "end", "string", "length", "context")


class Piece(NamedTuple):
    """One generated token. `token` is None on a last piece that brings only the stop."""

    token: int | None
    logprob: float
    text: str
    part: Part
    stop: Stop | None
    alternatives: dict[int, float]
    """The log-probabilities of the `top_logprobs` likeliest tokens, best first."""

    def __str__(self) -> str:
        return self.text


def texts_of(wanted: Part, pieces: Iterable[Piece]) -> Iterator[str]:
    return (piece.text for piece in pieces if piece.part == wanted and piece.text)


@dataclass(frozen=True)
class Completion:
    """All that was generated after a prompt. `text` leaves out the reasoning."""

    text: str
    reasoning: str
    tokens: list[int]
    logprobs: list[float]
    alternatives: list[dict[int, float]] = field(repr=False)
    stop: Stop | None

    @classmethod
    def join(cls, stream: Iterable[Piece]) -> "Completion":
        pieces = list(stream)
        return cls(
            text="".join(texts_of("answer", pieces)),
            reasoning="".join(texts_of("reasoning", pieces)),
            tokens=[piece.token for piece in pieces if piece.token is not None],
            logprobs=[piece.logprob for piece in pieces if piece.token is not None],
            alternatives=[piece.alternatives for piece in pieces if piece.token is not None],
            stop=pieces[-1].stop if pieces else None,
        )

    def __str__(self) -> str:
        return self.text


class Request(NamedTuple):
    """A prompt with options of its own. Neighbours that differ only in `seed` share a cache."""

    prompt: Prompt
    options: Options
    seed: int | None = None
