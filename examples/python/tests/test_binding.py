"""The prototypes, the keywords and the errors."""

import re
import shutil

import numpy as np
import pytest
from support import OURO, TOP, Fixture

import loopcd
from loopcd import _native, errors, generation

HEADER = (TOP / "include/loopcd.h").read_text()
SCALARS = {"int32_t": "i", "uint32_t": "u", "size_t": "n", "float": "f", "double": "d", "void": "v"}


def letter(declaration):
    return "p" if "*" in declaration else SCALARS[declaration.split()[0]]


@pytest.mark.parametrize("name", _native.PROTOTYPES)
def test_prototype_is_the_headers(name):
    source = HEADER + (TOP / "examples/python/src/watch.c").read_text()
    result, parameters = re.search(
        rf"LOOPCD_API ([\w *]+)loopcd_{name}\(([^)]*)\)", source
    ).groups()
    declared = f"{letter(result)} {''.join(map(letter, parameters.split(',')))}".removesuffix(" v")
    assert _native.PROTOTYPES[name].replace("s", "p") == declared


def test_constants_are_the_headers():
    values = {name: int(value) for name, value in re.findall(r"LOOPCD_(\w+) =? ?(\d+)\b", HEADER)}
    assert values["ERROR_MAX"] == _native.ERROR_MAX
    assert errors.BY_STATUS[values["CONTEXT_FULL"]] is loopcd.ContextFullError
    for number, part in enumerate(generation.PARTS):
        assert values[f"PART_{part.upper()}"] == number
    for number, stop in enumerate(generation.STOPS):
        assert values[f"STOP_{str(stop).upper()}"] == number
    assert f'LOOPCD_VERSION "{loopcd.__version__}"' in HEADER


@pytest.mark.parametrize(
    ("keyword", "value", "read"),
    [
        ("top_k", np.int64(7), 7),
        ("omega", 0.25, 0.25),
        ("omega", np.float32(0.5), 0.5),
        ("min_p", 1e-7, 1e-7),
        ("seed", 2**64 - 1, 2**64 - 1),
        ("pipeline", False, "off"),
        ("pipeline", "on", "on"),
        ("taps", [1, 3], "1,3"),
        ("loops", None, 4),
    ],
)
def test_python_values_are_spelled(model, keyword, value, read):
    assert model.get(keyword, **{keyword: value}) == read


@pytest.mark.parametrize(("given", "read"), [(None, "ask"), (False, "off"), ("auto", "auto")])
def test_amx_is_asked_for_by_default(given, read):
    with loopcd.Model(OURO, amx=given) as model:
        assert model.get("amx") == read


@pytest.mark.parametrize("window", ["1-2", (1, 2), [1, 2], range(1, 3)])
def test_window(window):
    assert Fixture("llama").open(window=window).get("window") == "1-2"


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"max_token": 5}, "max-token"),
        ({"top_p": 2}, "top-p"),
        ({"loops": 2.5}, "loops"),
        ({"omega": float("nan")}, "omega"),
        ({"omega": [1, 2]}, "omega"),
        ({"stop": "a\0b"}, "NUL"),
        ({"stop": b"a"}, "bytes"),
        ({"weights": "int4"}, "weights"),
    ],
)
def test_bad_option_is_named(model, options, named):
    with pytest.raises(loopcd.ArgumentError, match=named):
        model.generate("Hi", **options)


@pytest.mark.parametrize("tokens", [[520], [-1], [2**32 + 1], [1.0], [[1, 2]], [], b"ab", None])
def test_bad_tokens_leave_the_session_usable(model, tokens):
    session = model.session()
    session.step([5])
    with pytest.raises(loopcd.ArgumentError):
        session.step(tokens)
    assert session.tokens == [5]


@pytest.mark.parametrize("count", [-1, 3, 2**64])
def test_counts_do_not_wrap(model, count):
    session = model.session()
    with pytest.raises(loopcd.ArgumentError, match="n_out"):
        session.step([1, 2], count)
    with pytest.raises(loopcd.ArgumentError, match="n_tokens"):
        session.truncate(count)


def test_full_context(model):
    with pytest.raises(loopcd.ContextFullError):
        model.session(context=4).step([1] * 5)


def test_missing_and_damaged_files(tmp_path):
    with pytest.raises(OSError, match="nowhere"):
        loopcd.Model(tmp_path / "nowhere")
    folder = shutil.copytree(OURO, tmp_path / "модель", copy_function=shutil.copyfile)
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(loopcd.CorruptError, match=r"model\.safetensors"):
        loopcd.Model(folder)
    assert loopcd.Model(folder, inspect=True).get("family") == "ouro"


def test_model_without_a_tokenizer(model, tmp_path):
    for name in ("config.json", "model.safetensors"):
        shutil.copy(OURO / name, tmp_path)
    bare = loopcd.Model(tmp_path, max_tokens=4, temperature=0)
    expected = model.generate([7, 8], max_tokens=4, temperature=0)
    assert bare.generate([7, 8]).tokens == expected.tokens
    with pytest.raises(loopcd.UnsupportedError, match="token ids"):
        bare.generate("Hi")


def test_pack(model, tmp_path):
    model.pack(tmp_path / "packed")
    assert loopcd.Model(tmp_path / "packed", max_tokens=12).generate("Hi") == model.generate("Hi")
