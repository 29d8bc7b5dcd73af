"""Combining and sampling through C and Python, beside copying the logits."""

from features_inputs import SAMPLER, module
from features_scripts import print_output
from features_table import Table, need, seconds_of, time_in_c
from measure import Setup


def run(setup: Setup) -> None:
    model, n_vocab = need(setup.models / "qwen3"), 151_936
    print_output("contrast.c", [setup.build / "bench/contrast"])
    table = Table("Qwen3's logits")
    jobs = [f"{job}:{size}" for size in (n_vocab, 10 * n_vocab) for job in ("memcpy", "combine")]
    options = ["weights=exact", *(f"{name}={value}" for name, value in SAMPLER.items())]
    _, *timings, sampling = time_in_c(setup, model, *options, *jobs, f"sample:{n_vocab}")
    for copying, timing in zip(timings[::2], timings[1::2], strict=True):
        table.add("combine: C", timing["size"], timing["seconds"], ("memcpy", copying["seconds"]))
    table.add("sample: C", n_vocab, sampling["seconds"], ("memcpy", timings[0]["seconds"]))
    loopcd, noise = module("loopcd"), module("numpy").random.default_rng(0)
    for timing in timings[1::2]:
        z_1, z_r = 8 * noise.random((2, timing["size"]), dtype="float32")
        seconds = seconds_of(loopcd.combine, z_1, z_r, 0.5, repeats=30)
        table.add("combine: Python", timing["size"], seconds, ("C", timing["seconds"]))
    with loopcd.Model(model, weights="exact", **SAMPLER) as opened:
        seconds = seconds_of(opened.session().sample, z_r[:n_vocab], repeats=30)
    table.add("sample: Python", n_vocab, seconds, ("C", sampling["seconds"]))
