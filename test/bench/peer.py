"""loopcd with its default guidance beside ik_llama.cpp or llama.cpp unguided, on the same work."""

import json
import os
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median

from features_table import FRESH_MEMORY_TRIES, cache_weights, seconds_of, time_in_c
from measure import Setup, output, print_heading, print_row, spell_ratios

SHORT_PROMPT = 32


@dataclass
class Case:
    name: str
    phase: str  # "prompt" or "decode"
    n_prompt: int
    n_new: int
    flags: str = ""
    rounds: list[dict[str, float]] = field(default_factory=list)

    def median(self, key: str) -> float:
        return median(figures[key] for figures in self.rounds)


@dataclass
class Match:
    """One run of the peer, and the cases that it is compared with."""

    gguf: str
    n_prompt: int
    n_sequences: int  # 0: the prompt, then decoding from nothing, as llama-bench has it
    cases: list[Case]
    avx2: bool = False


SAMPLED = "--temperature 1 --top-p 0.7"
MATCHES = {
    "int8": Match("q8", 512, 0, [
        Case("decode, int8", "decode", SHORT_PROMPT, 128),
        Case("decode, sampled", "decode", SHORT_PROMPT, 128, SAMPLED),
        Case("decode, pipeline off", "decode", SHORT_PROMPT, 24, "--pipeline off"),
        Case("512-token prompt", "prompt", 512, 1),
    ]),
    "int4": Match("q4", 0, 0, [
        Case("decode, int4", "decode", SHORT_PROMPT, 128, "--weights int4"),
    ]),
    "long": Match("q8", 2048, 1, [
        Case("2,048-token prompt", "prompt", 2048, 128),
        Case("decode after 2,048 tokens", "decode", 2048, 128),
    ]),
    "samples": Match("q8", SHORT_PROMPT, 16, [
        Case("16 samples at once", "decode", SHORT_PROMPT, 24, f"--samples 16 {SAMPLED}"),
    ]),
    "avx2": Match("q8", 512, 0, avx2=True, cases=[
        Case("decode, AVX2", "decode", SHORT_PROMPT, 128, "--isa avx2"),
        Case("512-token prompt, AVX2", "prompt", 512, 1, "--isa avx2"),
    ]),
}  # fmt: skip


@cache
def is_ik(programs: Path) -> bool:
    return "-rtr" in output([programs / "llama-bench", "--help"], with_errors=True)


def best_flags(programs: Path) -> list[object]:
    """llama.cpp repacks its weights unasked, and has no flag for huge pages."""
    return ["-fa", 1, *(["-rtr", 1, "-thp", 1] if is_ik(programs) else [])]


def run_peer(setup: Setup, programs: Path, match: Match) -> dict[str, float]:
    """Tokens a second, by phase."""
    model = ["-m", setup.models.resolve() / f"{match.gguf}.gguf", "-t", setup.threads]
    programs, ask = programs.resolve(), partial(output, folder=setup.build)  # it leaves a log
    if match.n_sequences == 0:
        sizes = ["-p", match.n_prompt, "-n", 24, "-r", 1, "-o", "json"]
        runs = json.loads(ask([programs / "llama-bench", *model, *best_flags(programs), *sizes]))
        return {"prompt" if one["n_prompt"] else "decode": one["avg_ts"] for one in runs}
    sizes = ["-npp", match.n_prompt, "-ntg", 24, "-npl", match.n_sequences, "-pps"]
    sizes += ["-c", match.n_prompt + 512, "-fa", "on"]
    sizes += ["-rtr", "-thp"] if is_ik(programs) else []
    table = ask([programs / "llama-batched-bench", *model, *sizes], with_errors=True)
    cells = [line for line in table.splitlines() if line.startswith("|")][-1].split("|")
    return {"prompt": float(cells[6]), "decode": float(cells[8])}


def play_round(setup: Setup, programs: Path, match: Match, seed: int) -> None:
    theirs = run_peer(setup, programs, match)
    runs = {}
    for case in match.cases:
        key = (case.n_prompt, case.n_new, *case.flags.split())
        if key not in runs:
            runs[key] = setup.bench("ouro", *key, "--seed", seed)
        ours, limits = runs[key], setup.limits()
        rate = ours[f"{case.phase}_per_second"]
        loads = {"products_per_second": ours["token_products"]}
        if case.phase == "decode":
            passes = ours["passes_per_token"] / (match.n_sequences or 1)
            loads["bytes_per_second"] = ours["token_bytes"] * passes / ours["loops"]
        case.rounds.append(
            {
                "ours": rate,
                "theirs": theirs[case.phase],
                "ratio": rate / theirs[case.phase],
                "limit": max(
                    rate * load / limits[name] for name, load in loads.items() if limits[name]
                ),
                "passes": ours["passes_per_token"],
                "agreement": ours["agreement"] or 0,
                "copied": ours["copied"],
            }
        )


def print_case(case: Case) -> None:
    decodes, agreement = case.phase == "decode", case.median("agreement")
    print_row(
        case.name,
        f"{case.median('ours'):.1f}",
        f"{case.median('theirs'):.1f}",
        spell_ratios([figures["ratio"] for figures in case.rounds]),
        f"{case.median('limit'):.0%}",
        f"{case.median('passes'):.2f}" if decodes else "",
        f"{agreement:.0%}" if decodes and agreement else "",
        f"{sum(figures['copied'] for figures in case.rounds):.0f}" if decodes else "",
    )


def write_chart(path: Path, peer: str, cases: list[Case]) -> None:
    left, unit, row = 190, 110, 26
    height = row * len(cases) + 56
    right = left + unit * max([3, *(case.median("ratio") for case in cases)]) + 50
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right:.0f}" height="{height}" '
        'font-family="sans-serif" font-size="13"><rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-weight="bold">'
        f"Speed over {peer}, on a stand-in for Ouro-1.4B</text>",
    ]
    for i, case in enumerate(cases):
        y, width = 32 + row * i, unit * case.median("ratio")
        parts += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{case.name}</text>',
            f'<rect x="{left}" y="{y}" width="{width:.0f}" height="19" fill="#2b6cb0"/>',
            f'<text x="{left + width + 6:.0f}" y="{y + 14}">{case.median("ratio"):.1f}x</text>',
        ]
    parts += [
        f'<path d="M{left + unit} 28V{height - 24}" stroke="#e07b00" stroke-width="2"/>',
        f'<text x="{left + unit}" y="{height - 9}" text-anchor="middle">peer</text></svg>',
    ]
    path.write_text("\n".join(parts) + "\n")


def compare_opening(setup: Setup, quantiser: Path) -> None:
    """The peer only quantises, and writes nothing. It would still have to load the result."""
    print_heading("From Ouro-1.4B's BF16 weights, seconds", "weights", "loopcd", "peer", "ratio")
    folder, gguf = setup.models / "ouro", setup.models / "bf16.gguf"
    cache_weights(folder)
    cache_weights(gguf)
    for weights, theirs in (("int8", "Q8_0"), ("int4", "Q4_0")):
        call = [quantiser, "--pure", gguf, os.devnull, theirs, setup.threads]
        opening = partial(time_in_c, setup, folder, f"weights={weights}")
        ours = min(opening()[0]["seconds"] for _ in range(FRESH_MEMORY_TRIES))
        peer = seconds_of(output, call, repeats=FRESH_MEMORY_TRIES)
        print_row(weights, f"{ours:.2f}", f"{peer:.2f}", f"**{peer / ours:.1f}x**")


def compare_small_prompts(setup: Setup, program: Path) -> None:
    """Ours is the first call of a new process, and the peer's comes after its warm-up."""
    print_heading("SmolLM2's prompts, ms", "weights", "tokens", "loopcd", "peer", "ratio (range)")
    for (weights, theirs), size in product((("int8", "q8"), ("int4", "q4")), (16, 512)):
        call = [program.resolve(), "-m", setup.models.resolve() / f"smollm2-{theirs}.gguf"]
        call += ["-t", setup.threads, *best_flags(program.parent)]
        call += ["-p", size, "-n", 0, "-r", 1, "-o", "json"]
        job = setup.models / "smollm2", f"weights={weights}", f"prompt:{size}"
        ours, peer = [], []
        for _ in range(3 * setup.rounds):
            peer.append(json.loads(output(call, folder=setup.build))[0]["avg_ns"] / 1e6)
            ours.append(time_in_c(setup, *job)[1]["seconds"] * 1e3)
        ratios = [slow / quick for slow, quick in zip(peer, ours, strict=True)]
        print_row(weights, size, f"{median(ours):.1f}", f"{median(peer):.1f}", spell_ratios(ratios))


def run(setup: Setup) -> None:
    print_heading(
        "Ouro-1.4B stand-in, tokens a second",
        *("case", "loopcd", "peer", "ratio (range)", "of the limit"),
        *("passes a token", "agreement", "copied"),
    )
    played = []
    for match in MATCHES.values():
        programs = setup.peer_avx2 if match.avx2 else setup.peer
        if programs is None:
            for case in match.cases:
                print_row(case.name, "", "none was given", *[""] * 5)
            continue
        for seed in range(1, setup.rounds + 1):
            play_round(setup, programs, match, seed)
        for case in match.cases:
            print_case(case)
        played += match.cases
    peer = "llama.cpp" if setup.peer and not is_ik(setup.peer) else "ik_llama.cpp"
    write_chart(setup.build / "bench" / "speed.svg", peer, played)
    if setup.peer and (setup.models / "bf16.gguf").exists():
        compare_opening(setup, setup.peer / "llama-quantize")
    if setup.peer and (setup.models / "smollm2-q8.gguf").exists():
        compare_small_prompts(setup, setup.peer / "llama-bench")
