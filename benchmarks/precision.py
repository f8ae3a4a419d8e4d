"""The search for precision beside three usual choices: python -m benchmarks.precision FOLDER

It prints a table for each model, and writes its plan and a page with the plot into FOLDER.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import psutil
import torch
import transformers

import ttrt
from ttrt.files import write_file
from ttrt.frameworks.precision.plot import Dot, page, plot
from ttrt.frameworks.precision.weights import weight_groups

SEEN = """The harbour froze in the winter of 1709, and for six weeks no grain reached the town.
Bakers mixed their flour with barley, then with beans, while the council argued."""
UNSEEN = (
    """To sort a list in place, call its sort method; to get a new list, use the built-in function.
    Both take a key, which is applied once to each item.""",
    """Plants take in carbon dioxide through small pores in their leaves, and lose water through the
    same openings. In a dry summer they close the pores at noon, which saves water.""",
    """"I never said that I would come," she answered, folding the letter twice. Her brother looked
    at the clock, then at the rain, and decided that the argument could wait.""",
    """The central bank left interest rates unchanged on Thursday, but warned that prices were still
    rising faster than it would like. Shares fell slightly after the announcement, and the currency
    gained half a cent.""",
)
TOKENS = 32
MARGIN = 0.9
"""The budget is this share of the last baseline's error on the text that the search sees."""


class Subject(NamedTuple):
    repository: str
    loader: str
    mlp_weights: Sequence[str]


SUBJECTS = {
    "SmolLM2-135M": Subject("HuggingFaceTB/SmolLM2-135M", "AutoModelForCausalLM", ["*.mlp.*"]),
    "MiniLM-L6": Subject(
        "sentence-transformers/all-MiniLM-L6-v2",
        "AutoModel",
        ["*.intermediate.dense.weight", "*.layer.?.output.dense.weight"],
    ),
}


def _cpu_seconds() -> float:
    """Of this process and the compiler's."""
    process = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True)))


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = _cpu_seconds()
    return work(), _cpu_seconds() - start


def measure(name: str, folder: Path) -> None:
    repository, loader, mlp_weights = SUBJECTS[name]
    extra = {"add_pooling_layer": False} if loader == "AutoModel" else {}
    module = getattr(transformers, loader).from_pretrained(repository, dtype="bfloat16", **extra)
    module.requires_grad_(False).config.use_cache = False
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository)
    seen, *unseen = (
        tokenizer(
            " ".join(text.split()), truncation=True, max_length=TOKENS, return_tensors="pt"
        ).input_ids
        for text in (SEEN, *UNSEEN)
    )
    expected = {id(ids): module(ids)[0].double() for ids in (seen, *unseen)}

    def error(model: ttrt.Model, texts: Sequence[torch.Tensor]) -> float:
        pairs = ((model(ids)[0], expected[id(ids)]) for ids in texts)
        return statistics.fmean(float(torch.dist(x.double(), y) / y.norm()) for x, y in pairs)

    def report(label: str, weight_dtypes: dict[str, str]) -> tuple[Dot, float]:
        """The bytes and the error on the unseen texts; and the error on the seen one."""
        model = ttrt.compile(module, seen, weight_dtypes=weight_dtypes, arithmetic="chip")
        body = model.mesh.engine.plan(model.binary, 0).body
        size = sum(x.size() for x in weight_groups(body, range(len(body.program.inputs))))
        dot, on_seen = Dot(size, error(model, unseen), label), error(model, [seen])
        print(f"| {label} | {size / 2**20:.2f} | {on_seen:.4f} | {dot.error:.4f} |", flush=True)
        return dot, on_seen

    print(f"\n| {name} | MiB | Error, seen text | Error, unseen texts |\n|---|---|---|---|")
    in_mlps = {"default": "bfp_bf8"} | dict.fromkeys(mlp_weights, "bfp_bf4")
    rows = [
        report("all bfloat8_b", {"default": "bfp_bf8"}),
        report("all bfloat4_b", {"default": "bfp_bf4"}),
        report("bfloat4_b in the MLPs", in_mlps),
    ]
    model = ttrt.compile(module, seen, arithmetic="chip")
    passes = [_timed(partial(model, seen))[1] for _ in range(8)][1:]
    plan, spent = _timed(partial(model.search_precision, seen, max_error=MARGIN * rows[-1][1]))
    passes += [_timed(partial(model, seen))[1] for _ in range(7)]
    rows.append(report("the search", plan.weight_dtypes))
    print(f"\n{plan}")
    print(
        f"{spent:.0f} s of CPU, as much as {spent / statistics.median(passes):.0f} forward passes"
    )
    plan.save(folder / f"{name}.json")
    caption = "<p>Named dots are on unseen texts. Grey ones are the search's tries, on its own.</p>"
    dots = [*(Dot(*each) for each in plan.tried), *(dot for dot, _ in rows)]
    write_file(folder / f"{name}.html", page(name, plot(dots) + caption))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.precision", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", choices=SUBJECTS, help="default: both")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in [arguments.model] if arguments.model else SUBJECTS:
        measure(name, arguments.folder)


if __name__ == "__main__":
    main()
