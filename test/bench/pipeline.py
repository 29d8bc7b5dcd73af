"""Decoding with the pipeline beside decoding without it."""

from statistics import median

from measure import Setup, print_heading, print_row, spell_ratios

QUESTIONS = [
    "Why do leaves change colour in autumn?",
    "Write a letter inviting a friend to go hiking.",
    "How does a bicycle gear work?",
    "Give me advice on planning a small garden.",
    "Tell me about the history of the printing press.",
]

# Name, model, tokens with the pipeline and without (plain decoding has a steady rate), flags.
CASES = [
    ("Huginn stand-in, R = 32", "huginn", 128, 3, ""),
    ("Parcae-140M stand-in", "parcae", 128, 128, ""),
    ("Qwen3-0.6B stand-in", "qwen3", 128, 128, ""),
    ("Ouro-1.4B stand-in, `--isa portable`", "ouro", 12, 12, "--isa portable"),
    ("SmolLM2-135M-Instruct, real, chat prompts", "smollm2", 128, 128, ""),
]
BRIEF = {"parcae", "smollm2"}  # a run takes under a second, so these get more rounds


def decode(setup: Setup, model: str, n_new: int, seed: int, flags: list[str]) -> dict[str, float]:
    if model != "smollm2":
        return setup.bench(model, 8, n_new, "--seed", seed, *flags)
    question = QUESTIONS[seed % len(QUESTIONS)]
    reply = setup.loopcd("run", model, question, "--max-tokens", n_new, *flags)
    return {"decode_per_second": len(reply["samples"][0]["tokens"]) / reply["decode_seconds"]}


def run(setup: Setup) -> None:
    print_heading(
        "The pipeline, tokens a second",
        *("model", "on", "off", "ratio (range)", "passes a token", "agreement", "copied"),
    )
    for name, model, n_on, n_off, flags in CASES:
        on, off = [], []
        for seed in range(1, setup.rounds * (20 if model in BRIEF else 1) + 1):
            on.append(decode(setup, model, n_on, seed, flags.split()))
            off.append(decode(setup, model, n_off, seed, [*flags.split(), "--pipeline", "off"]))
        rates = [[run["decode_per_second"] for run in runs] for runs in (on, off)]
        ratios = [a / b for a, b in zip(*rates, strict=True)]
        notes = []
        for key, form in (("passes_per_token", ".1f"), ("agreement", ".0%"), ("copied", ".0f")):
            values = [run[key] for run in on if run.get(key) is not None]
            notes.append(format(median(values), form) if values else "")
        print_row(
            name,
            *(f"{median(rate):.1f}" for rate in rates),
            spell_ratios(ratios),
            *notes,
        )
