"""Steps, taps, scores and the contrast, against the publishers' logits and plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import TOLERANCE, command, write_lines

import loopcd


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits.astype(np.float64), axis=-1, keepdims=True)


def test_step(family):
    session = family.open(guidance="fixed").session()
    z_1, z_R = session.step(family.tokens[:-1], n_out=len(family.tokens) - 1)
    assert_allclose(z_1, family.expected["z_1"][:-1], atol=TOLERANCE)
    assert_allclose(z_R, family.expected["z_R"][:-1], atol=TOLERANCE)
    last = session.step(family.tokens[-1:])
    assert last.z_R.shape == (session.model.vocab_size,)
    assert_allclose(last.z_1, family.expected["z_1"][-1], atol=TOLERANCE)
    assert session.tokens == family.tokens.tolist()


def test_hidden_form_has_one_vector(family):
    z_1, z_R = family.open(guidance="hidden", omega=0.5).session().step(family.tokens)
    assert z_1 is None
    assert_allclose(z_R, family.expected["hidden"][-1], atol=TOLERANCE)


def test_taps(family):
    model = family.open(taps="all")
    states, logits = model.session().tap(family.tokens, n_out=5)
    assert states.shape == (5, model.get("loops"), model.get("width"))
    for index, name in ((0, "z_1"), (1, "z_2"), (-1, "z_R")):
        assert_allclose(logits[:, index], family.expected[name][-5:], atol=TOLERANCE)
    assert_array_equal(model.session().tap(family.tokens, [2]).states, states[-1, 1:2])


def test_copy_and_truncate(model):
    session = model.session()
    session.step([5, 6, 7], n_out=0)
    twin = session.copy()
    session.truncate(2)
    assert (session.tokens, twin.tokens) == ([5, 6], [5, 6, 7])
    assert_array_equal(session.step([7, 8]).z_R, twin.step([8]).z_R)


def test_only_the_first_text_gets_a_start_token(family):
    model = family.open()
    session = model.session()
    session.step("one")
    session.step(" two")
    assert session.tokens == model.tokenizer.encode("one two", start=True)


def test_scores_under_several_settings(family):
    tokens, z_1, z_R = (family.expected[name] for name in ("tokens", "z_1", "z_R"))
    spans = [(8, 20), (3, 5), (4, 4)]
    pairs = [(tokens[:start], tokens[start:end]) for start, end in spans]
    settings = [{"guidance": "off"}, {"guidance": "fixed", "omega": 0.5}]
    scores = family.open().score_batch(pairs, settings)
    for (start, end), score in zip(spans, scores, strict=True):
        for column, logits in enumerate((z_R, z_R + 0.5 * (z_R - z_1))):
            rows = log_softmax(logits)[start - 1 : end - 1]
            expected = rows[np.arange(end - start), tokens[start:end]]
            assert_allclose(score.logprobs[:, column], expected, atol=4 * TOLERANCE)
            assert_allclose(score.total[column], expected.sum(), atol=0.01)
            assert_array_equal(score.best[:, column], rows.argmax(axis=1))


def test_score_is_the_commands(model, tmp_path):
    item = {"query": "Question: Which?\nAnswer:", "choices": ["this one", "that"], "gold": 0}
    printed = command("score", model.path, write_lines(tmp_path / "items.jsonl", [item]))
    logprob = printed["items"][0]["logprob"]
    choices = [" " + choice for choice in item["choices"]]
    assert_allclose(model.score(item["query"], choices), logprob["guided"], atol=1e-3)
    assert_allclose(model.score(item["query"], choices, guidance="off"), logprob["off"], atol=1e-3)


def test_score_edges(model):
    assert_array_equal(model.score("A cat ", ["sat"]), model.score("A cat", [" sat"]))
    assert model.score("A cat", []).shape == (0,)
    with pytest.raises(loopcd.ArgumentError, match="list"):
        model.score("A cat", " sat")
    with pytest.raises(loopcd.ArgumentError):
        model.score("", [" sat"])


def test_decoding_by_hand_is_generation(model):
    options = {"guidance": "adaptive", "omega": 1, "temperature": 0.9, "end_tokens": "ignore"}
    session, pending = model.session(**options), [9, 10]
    for _ in range(12):
        z_1, z_R = session.step(pending)
        pending = [session.sample(loopcd.combine(z_1, z_R, loopcd.adaptive_omega(z_R, 1)))]
    assert session.tokens[2:] + pending == model.generate([9, 10], **options).tokens


@pytest.mark.parametrize(
    ("omega", "alpha", "best"), [(0.3, 0, 0), (0.32, 0, 1), (1.1, 0, 2), (1.1, 0.06, 1)]
)
def test_worked_example(omega, alpha, best):
    assert loopcd.combine([2.5, 0.8, -4.2], [2.3, 1.9, -0.6], omega, alpha).argmax() == best


def test_contrast_of_any_shape_and_stride():
    z_1, z_R = np.random.default_rng(0).normal(size=(2, 50, 3, 2)).transpose(0, 3, 2, 1)
    second, first = np.moveaxis(np.sort(np.exp(log_softmax(z_R)))[..., -2:], -1, 0)
    omega = loopcd.adaptive_omega(z_R, 1.5)
    assert_allclose(omega, 1.5 * (1 - (first - second)), atol=1e-5)
    contrast = z_R - z_1
    assert_allclose(loopcd.combine(z_1, z_R, omega), z_R + omega[..., None] * contrast, atol=1e-5)
    parallel, orthogonal = loopcd.split(z_1, z_R)
    centred, contrast = (x - x.mean(axis=-1, keepdims=True) for x in (z_R, contrast))
    assert_allclose(parallel[..., None] * centred + orthogonal, contrast, atol=1e-5)
    assert_allclose((orthogonal * centred).sum(axis=-1), 0, atol=1e-4)


def test_contrast_refusals():
    with pytest.raises(loopcd.ArgumentError, match="shape"):
        loopcd.combine([1, 2], [1, 2, 3], 0.5)
    with pytest.raises(loopcd.ArgumentError, match="alpha"):
        loopcd.combine([1, 2], [1, 2], 0.5, alpha=2)
    with pytest.raises(ValueError, match="dimensions"):
        loopcd.combine([[1, 2], [1, 2]], [[1, 2], [1, 2]], np.full((1, 2), 0.5))
    with pytest.raises(loopcd.ArgumentError, match="omega"):
        loopcd.combine([[1, 2], [1, 2]], [[1, 2], [1, 2]], [0.5, np.inf])
    with pytest.raises(loopcd.NotFiniteError, match=r"row \(1,\)"):
        loopcd.combine([[1, 2], [1, np.nan]], [[1, 2], [1, 2]], 0.5)
    with pytest.raises(loopcd.NotFiniteError):
        loopcd.adaptive_omega([-np.inf, -np.inf], 1)
    assert loopcd.combine([0, -np.inf], [1, 2], 0.5).tolist() == [1.5, -np.inf]
