"""A model for lm-evaluation-harness. `loopcd-harness` is `lm_eval` with `--model loopcd` added."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from lm_eval.__main__ import cli_evaluate
from lm_eval.api.instance import Instance
from lm_eval.api.model import TemplateLM
from lm_eval.api.registry import register_model
from lm_eval.models import MODEL_MAPPING  # noqa: F401 (registers the harness's own models first)
from lm_eval.models.utils import normalize_gen_kwargs
from lm_eval.utils import get_rolling_token_windows, make_disjoint_window
from tqdm import tqdm

from ._native import AnyPath
from .errors import ArgumentError
from .generation import Request
from .model import BATCH_SIZE, Model

_Pair = tuple[list[int], list[int]]

# Each call reads a few-shot prefix once more, and moves the progress bar and the harness's cache.
_PAIRS_PER_CALL = 256
_MAX_GEN_TOKS = 256  # as in the harness's own models


@register_model("loopcd")
class LoopCD(TemplateLM):
    """`pretrained` is a path or a Hub name, and the other model arguments are loopcd's options.

    `batch_size` bounds generation alone; likelihoods are always batched. It never changes a result.
    """

    def __init__(
        self,
        pretrained: AnyPath,
        batch_size: int | str = "auto",
        max_batch_size: int | None = None,
        device: str | None = None,  # the harness passes "cuda:0" unless told otherwise
        prefix_token_id: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.model = Model(pretrained, **options)
        is_auto = str(batch_size).startswith("auto")
        self.batch_size = (max_batch_size or BATCH_SIZE) if is_auto else int(batch_size)
        self.max_length = int(self.model.get("context") or 0)
        self._max_gen_toks = options.get("max_tokens", _MAX_GEN_TOKS)
        self._prefix_token = prefix_token_id
        self._chat_opening = None
        if self.model.get("chat") == "on":
            turn = self.model._render([{"role": "user", "content": ""}], {})
            self._chat_opening = self.model.tokenizer.decode(turn[:1], special=True)

    @property
    def eot_token_id(self) -> int:
        """The token that stands before a text with no context."""
        if self._prefix_token is not None:
            return self._prefix_token
        if start := self.model.tokenizer.encode("", start=True):
            return start[0]
        if (ends := self.model.get("ends")) is None:
            raise ArgumentError("the model has no start or end token: give prefix_token_id")
        return min(map(int, str(ends).split(",")))

    @property
    def tokenizer_name(self) -> str:
        """Keys the harness's cache of prompts, so it covers all that shapes them."""
        probe = self.model._render([{"role": "user", "content": "?"}], {})
        return f"loopcd-{hash(tuple(probe)):x}"

    def apply_chat_template(
        self, chat_history: list[dict[str, str]], add_generation_prompt: bool = True
    ) -> str:
        tokenizer = self.model.tokenizer
        for message in chat_history:
            # The harness keeps prompts as text, where the spelling would pass for the template's.
            content = message["content"]
            if tokenizer.encode(content, special=True) != tokenizer.encode(content):
                raise ArgumentError(f"a message spells a special token: {content[:200]!r}")
        if add_generation_prompt:
            return tokenizer.decode(self.model._render(chat_history, {}), special=True)
        # The task has begun the reply, which leaves no room to think.
        *earlier, reply = chat_history
        opening = self.model._render(earlier, {"thinking": False})
        return tokenizer.decode(opening, special=True) + reply["content"]

    def tok_encode(self, string: str, add_special_tokens: bool | None = None) -> list[int]:
        if self._chat_opening and string.startswith(self._chat_opening):
            return self.model.tokenizer.encode(string, special=True)
        return self.model.tokenizer.encode(string, start=add_special_tokens is not False)

    def _score(self, pairs: Sequence[_Pair], quiet: bool) -> Iterator[tuple[int, float, bool]]:
        """Gives (index, log-probability, is greedy). Sorting puts common prefixes in one call."""
        order = sorted(range(len(pairs)), key=pairs.__getitem__)
        with tqdm(total=len(pairs), desc="Scoring", disable=quiet) as bar:
            for first in range(0, len(order), _PAIRS_PER_CALL):
                chunk = order[first : first + _PAIRS_PER_CALL]

                def show(fraction: float, first: int = first, size: int = len(chunk)) -> None:
                    bar.update(first + math.floor(fraction * size) - bar.n)

                fitted = [self._fit(*pairs[index]) for index in chunk]
                scores = self.model.score_batch(fitted, progress=show)
                for index, score in zip(chunk, scores, strict=True):
                    yield index, float(score.total), bool((score.best == score.tokens).all())

    def _fit(self, context: list[int], ending: list[int]) -> _Pair:
        """Drops the start of a context that is too long, as the harness's own models do."""
        room = max(1, self.max_length - len(ending))
        return context[-room:] or [self.prefix_token_id], ending

    def _loglikelihood_tokens(
        self,
        requests: list[tuple[tuple[str, str], list[int], list[int]]],
        disable_tqdm: bool = False,
    ) -> list[tuple[float, bool]]:
        results = [(0.0, False)] * len(requests)
        pairs = [(context, ending) for _, context, ending in requests]
        for index, logprob, is_greedy in self._score(pairs, disable_tqdm):
            results[index] = logprob, is_greedy
            self.cache_hook.add_partial("loglikelihood", requests[index][0], results[index])
        return results

    def loglikelihood_rolling(
        self, requests: list[Instance], disable_tqdm: bool = False
    ) -> list[float]:
        owners, pairs = [], []
        for index, request in enumerate(requests):
            tokens = self.tok_encode(request.args[0], add_special_tokens=False)
            # A window is one token longer than the length that it is asked for.
            length = self.max_length - 1
            for window in get_rolling_token_windows(tokens, self.prefix_token_id, length, 1):
                owners.append(index)
                pairs.append(make_disjoint_window(window))
        totals = [0.0] * len(requests)
        for index, logprob, _ in sorted(self._score(pairs, disable_tqdm)):
            totals[owners[index]] += logprob
        return totals

    def _request(self, instance: Instance, seed: int) -> Request:
        context, arguments = instance.args
        options = {"temperature": 0, **normalize_gen_kwargs(arguments, self._max_gen_toks)}
        limit = options.pop("max_gen_toks")
        del options["do_sample"]  # it has become the temperature
        until = options.pop("until")
        options |= {"max_tokens": limit, "stop": [text for text in until if text]}
        if limit >= self.max_length:
            raise ArgumentError(f"max_gen_toks: found {limit}, expected under {self.max_length}")
        prompt = self.tok_encode(context)[limit - self.max_length :] or [self.prefix_token_id]
        return Request(prompt, options, seed)

    def generate_until(self, requests: list[Instance], disable_tqdm: bool = False) -> list[str]:
        # A task's repeats are equal requests, so each gets a seed of its own.
        seed = int(self.model.get("seed") or 0)
        order = sorted(range(len(requests)), key=lambda index: requests[index].args[0])
        jobs = [self._request(requests[index], seed + index) for index in order]
        texts = [""] * len(requests)
        done = self.model.as_completed(jobs, batch_size=self.batch_size)
        for number, completion in tqdm(done, "Generating", len(jobs), disable=disable_tqdm):
            index = order[number]
            texts[index] = completion.text
            self.cache_hook.add_partial("generate_until", requests[index].args, completion.text)
        return texts


def main() -> None:
    cli_evaluate()


if __name__ == "__main__":
    main()
