"""What the publishers' code computed from the fixtures."""

import numpy as np
from harness import FIXTURES
from safetensors.numpy import load_file
from tokenizers import Tokenizer


def fixture(family):
    folder = FIXTURES / family
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return load_file(folder / "expected.safetensors"), tokenizer


EXPECTED, TOKENIZER = fixture("ouro")


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits.astype(np.float64))


def spell(token):
    return TOKENIZER.decode([int(token)], skip_special_tokens=False)
