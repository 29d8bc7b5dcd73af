"""Weights, and the calls that need no history."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, cast, overload

import numpy as np
from numpy.typing import NDArray

from ._batch import Batch, Job
from ._calls import Progress, call, run
from ._chat import LastChat
from ._handles import Handle, Resource
from ._hub import locate
from ._native import AnyPath, Ids, Tokens, as_ids, c_path, library
from .errors import ArgumentError, UnsupportedError
from .generation import Completion, Piece, Prompt, Request, texts_of
from .options import Fact, Options, Value, c_options, read_fact
from .session import Score, Session
from .tokenizer import Messages, Tokenizer

BATCH_SIZE = 16


class Model(Resource):
    """A looped model, which any number of threads may share.

    `source` is a publisher's folder, a packed file or a name on the Hugging Face Hub. The keywords
    of every call are those of `loopcd.OPTIONS`; the ones given here are the defaults of all calls.
    With `inspect`, no weights are read, and the model gives only its facts and its tokenizer.
    """

    def __init__(
        self,
        source: AnyPath,
        *,
        revision: str | None = None,
        inspect: bool = False,
        progress: Progress | None = None,
        **options: Value,
    ) -> None:
        if options.get("amx") is None:
            options["amx"] = "ask"
        settings = c_options(options)  # a wrong keyword should not wait for a download
        self.path = locate(source, revision, weights=not inspect)
        handle = Handle(library.loopcd_model_free)
        opener = library.loopcd_model_inspect if inspect else library.loopcd_model_open
        run(opener, c_path(self.path), settings, handle.out, progress=progress)
        super().__init__(handle)
        self.vocab_size: int = library.loopcd_model_vocab_size(handle)
        self._options = options
        self._last_chat = LastChat()
        self._tokenizer = None
        if pointer := library.loopcd_model_tokenizer(handle):
            borrowed = Handle(lambda _pointer: None, handle)
            borrowed._as_parameter_.value = pointer
            self._tokenizer = Tokenizer(borrowed)
            self._adopt(self._tokenizer)

    def close(self) -> None:
        super().close()
        self._last_chat.clear()

    def __repr__(self) -> str:
        return f"<loopcd.Model {str(self.path)!r}{'' if self._open_handle else ', closed'}>"

    @property
    def tokenizer(self) -> Tokenizer:
        if self._tokenizer is None:
            raise UnsupportedError(f"{self.path} has no tokenizer: give token ids, not text")
        return self._tokenizer

    def get(self, name: str, /, **options: Value) -> Fact:
        """A fact such as "family", or the value that an option would have beside `options`."""
        return read_fact(library.loopcd_model_get, self._handle, c_options(options), name=name)

    def pack(self, path: AnyPath, *, progress: Progress | None = None) -> None:
        """Writes the weights as they are in memory, and the tokenizer, to one file."""
        run(library.loopcd_model_pack, self._handle, c_path(path), progress=progress)

    def session(self, **options: Value) -> Session:
        """Makes an empty session."""
        model = self._handle
        handle = Handle(library.loopcd_session_free, model)
        call(library.loopcd_session_new, model, c_options(options), handle.out)
        return Session(self, handle)

    @overload
    def chat(
        self, messages: str | Messages, *, stream: Literal[False] = False, **options: Value
    ) -> str: ...

    @overload
    def chat(
        self, messages: str | Messages, *, stream: Literal[True], **options: Value
    ) -> Iterator[str]: ...

    def chat(
        self, messages: str | Messages, *, stream: bool = False, **options: Value
    ) -> str | Iterator[str]:
        """Replies to a question or a list of messages. Reasoning is left out; `generate` has it."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        pieces = self._last_chat.stream(self, as_ids(self._render(messages, options)), options)
        texts = texts_of("answer", pieces)
        return texts if stream else "".join(texts)

    def generate(self, prompt: Prompt, **options: Value) -> Completion:
        """Continues plain text or token ids, or replies to a list of messages."""
        return Completion.join(self.stream(prompt, **options))

    def stream(self, prompt: Prompt, **options: Value) -> Iterator[Piece]:
        """Like `generate`, but gives each token as it comes."""
        return self.session(**options).stream(self._encode(prompt, options))

    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        *,
        samples: int = 1,
        batch_size: int = BATCH_SIZE,
        **options: Value,
    ) -> list[Completion]:
        """Returns what `generate` would for each prompt, with sample i of each using `seed` + i.

        The list holds the first prompt's samples, then the second's, and so on.
        """
        if isinstance(prompts, str):
            raise ArgumentError("prompts: found a str, expected a list of prompts")
        if samples < 1:
            raise ArgumentError(f"samples: found {samples}, expected at least 1")
        first = int(self.get("seed", **options) or 0)
        requests = [Request(p, options, first + i) for p in prompts for i in range(samples)]
        completions = dict(self.as_completed(requests, batch_size=batch_size))
        return [completions[number] for number in range(len(requests))]

    def as_completed(
        self, requests: Iterable[Request], *, batch_size: int = BATCH_SIZE
    ) -> Iterator[tuple[int, Completion]]:
        """Works on up to `batch_size` requests at once, and gives each with its index when done."""
        jobs = (
            Job(number, self._encode(prompt, options), options, seed)
            for number, (prompt, options, seed) in enumerate(requests)
        )
        return iter(Batch(self, jobs, batch_size))

    def score(
        self, context: str | Tokens, continuations: Iterable[str | Tokens], **options: Value
    ) -> NDArray[np.float64]:
        """The log-probability of each continuation. Text brings its own leading space."""
        if isinstance(continuations, str):
            raise ArgumentError("continuations: found a str, expected a list of continuations")
        pairs = [(context, continuation) for continuation in continuations]
        scores = self.score_batch(pairs, None, progress=None, **options)
        return np.array([score.total for score in scores])

    def score_batch(
        self,
        pairs: Iterable[tuple[str | Tokens, str | Tokens]],
        settings: Sequence[Options] | None = None,
        *,
        progress: Progress | None = None,
        **options: Value,
    ) -> list[Score]:
        """Scores each (context, continuation), under all `settings` in the same pass."""
        encoded = [self._encode_pair(context, continuation) for context, continuation in pairs]
        # The hidden form fixes its preset when the session is made, before any scoring.
        options["preset"] = options.get("preset") or self._options.get("preset") or "choice"
        with self.session(**options) as session:
            return session.score(encoded, settings, progress=progress)

    def _render(self, messages: Messages, options: Options) -> list[int]:
        system = options.get("system")
        return self.tokenizer.chat(
            messages,
            system=self._options.get("system") if system is None else system,
            thinking=self.get("thinking", **options),
        )

    def _encode(self, prompt: Prompt, options: Options) -> Ids:
        if isinstance(prompt, str):
            return as_ids(self.tokenizer.encode(prompt, start=True))
        if isinstance(prompt, Sequence) and prompt and isinstance(prompt[0], Mapping):
            return as_ids(self._render(cast(Any, prompt), options))
        return as_ids(cast(Tokens, prompt))

    def _encode_pair(self, context: str | Tokens, ending: str | Tokens) -> tuple[Tokens, Tokens]:
        if not isinstance(ending, str):
            return self._encode(context, {}), ending
        if not isinstance(context, str):
            return context, self.tokenizer.encode(ending)
        # As lm-evaluation-harness does: a space belongs to the word after it, and the continuation
        # has the tokens that it has in the whole text.
        head = self.tokenizer.encode(context.rstrip(), start=True)
        whole = self.tokenizer.encode(context + ending, start=True)
        return head, whole[len(head) :]
