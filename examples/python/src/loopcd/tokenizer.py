"""Text to tokens and back."""

import ctypes
import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._calls import call
from ._handles import Handle, Resource
from ._native import AnyPath, Ids, Tokens, as_ids, c_path, c_string, library
from .errors import ArgumentError, Error
from .options import Value, c_options

Messages: TypeAlias = Sequence[Mapping[str, str]]

_SPECIAL, _START = 1, 2
_TEMPLATE_ROOM = 256
_TABLE_PER_TOKEN = 16  # the most entries that are worth building to list one token


def _fill(function: Any, *arguments: object, dtype: type, guess: int) -> NDArray[Any]:
    """Calls a function that ends in (buffer, capacity, size), a second time if `guess` is short."""
    size = ctypes.c_size_t()
    while True:
        buffer: NDArray[Any] = np.empty(guess, dtype)
        try:
            call(function, *arguments, buffer.ctypes, guess, ctypes.byref(size))
            return buffer[: size.value]
        except Error:
            if size.value <= guess:
                raise
            guess = size.value


@functools.cache
def _integers_below(limit: int) -> NDArray[np.object_]:
    return np.arange(limit, dtype=object)


def _as_list(ids: Ids) -> list[int]:
    """A long list shares its int objects: making one for each token takes as long as encoding."""
    limit = 1 << int(ids.max(initial=0)).bit_length()
    is_long = len(ids) * _TABLE_PER_TOKEN >= limit
    tokens: list[int] = (_integers_below(limit)[ids] if is_long else ids).tolist()
    return tokens


def _utf8(text: str) -> bytes:
    if not isinstance(text, str):
        raise ArgumentError(f"text: found {type(text).__name__}, expected a str")
    return text.encode(errors="surrogatepass")  # the library refuses these, and says where


class Tokenizer(Resource):
    """A vocabulary and a chat format. Get one from `Model.tokenizer` or `Tokenizer.open`."""

    @classmethod
    def open(cls, path: AnyPath) -> "Tokenizer":
        """Opens the tokenizer of a folder or a packed file, without weights."""
        handle = Handle(library.loopcd_tokenizer_free)
        call(library.loopcd_tokenizer_open, c_path(path), None, handle.out)
        return cls(handle)

    def encode(self, text: str, *, special: bool = False, start: bool = False) -> list[int]:
        """With `special`, spellings of special tokens are read as those tokens.

        With `start`, the result begins with the start token if the model uses one.
        """
        data = _utf8(text)
        arguments = self._handle, data, len(data), special * _SPECIAL | start * _START
        tokens = _fill(library.loopcd_encode, *arguments, dtype=np.int32, guess=len(data) + 1)
        return _as_list(tokens)

    def decode(self, tokens: Tokens, *, special: bool = False) -> str:
        """Without `special`, special tokens give no text."""
        ids = as_ids(tokens)
        arguments = self._handle, ids.ctypes, len(ids), special * _SPECIAL
        data = _fill(library.loopcd_decode, *arguments, dtype=np.uint8, guess=8 * len(ids))
        return data.tobytes().decode()

    def chat(self, messages: Messages, *, special: bool = False, **options: Value) -> list[int]:
        """Renders a conversation, up to the start of the reply, by `system` and `thinking`."""
        for message in messages:
            if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
                raise ArgumentError(f"message: found {message!r}, expected a role and a content")
        count = len(messages)
        roles = [c_string(str(message["role"]), "the role") for message in messages]
        contents = [_utf8(message["content"]) for message in messages]
        sizes = [len(content) for content in contents]
        tokens = _fill(
            library.loopcd_chat,
            self._handle,
            c_options(options),
            (ctypes.c_char_p * count)(*roles),
            (ctypes.c_char_p * count)(*contents),
            (ctypes.c_size_t * count)(*sizes),
            count,
            special * _SPECIAL,
            dtype=np.int32,
            guess=sum(sizes) + _TEMPLATE_ROOM,
        )
        return _as_list(tokens)
