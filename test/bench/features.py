"""Every feature, on small and large inputs, beside the machine's limit, a peer, or C.

PARTS picks some by how their names begin: make bench SUITES=features PARTS="ouro command-qwen3".
A model and a weight format, such as parcae-int4, is the engine through C. With command-, python- or
server- before it, it is that interface doing the same jobs, as far as the model can, with every
decoded token guided and sampled. The rest are in OTHER_PARTS. The server's parts need `make server`
and a model with a tokenizer, and others the Python packages that they name when skipped.

A ratio is our time over the other's, so 1 is level. A job of under two seconds gives the median of
ROUNDS runs, and a longer one runs once. Ratios to memory can be below 1 where a looped block fits
in the cache.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import product

import features_command
import features_engine
import features_logits
import features_python
import features_scripts
import features_server
import features_text
from features_baseline import Baseline
from features_table import MissingError
from measure import Setup

INTERFACES = {
    "command": features_command.run,
    "python": features_python.run,
    "server": features_server.run,
}
OTHER_PARTS = {
    "text": features_text.run,
    "logits": features_logits.run,
    "python-overhead": features_scripts.python_overhead,
    "server-throughput": features_scripts.server_throughput,
    "torch": features_scripts.score_torch,
}


def list_parts(setup: Setup) -> Iterator[tuple[str, Callable[[], None]]]:
    """A model's interfaces come together: they share C's times, which drift, and a packed file."""
    for model, weights in product(features_engine.SIZES, features_engine.FORMATS):
        yield f"{model}-{weights}", partial(features_engine.run, model, weights, setup)
        with closing(Baseline(setup, model, weights)) as baseline:
            for interface, compare in INTERFACES.items():
                yield f"{interface}-{model}-{weights}", partial(compare, baseline)
    for name, part in OTHER_PARTS.items():
        yield name, partial(part, setup)


def run(setup: Setup) -> None:
    wanted = tuple(os.environ.get("PARTS", "").split()) or ("",)
    names = [name for name, _ in list_parts(setup)]
    for start in wanted:
        if not any(name.startswith(start) for name in names):
            raise SystemExit(f"no part begins with {start}; there are {', '.join(names)}")
    for name, part in list_parts(setup):
        if name.startswith(wanted):
            try:
                part()
            except MissingError as missing:
                print(f"\nskip {name}: {missing}", flush=True)
