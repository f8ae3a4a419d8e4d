"""Published models, compiled in several precisions, with what PyTorch computes for them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

import ttrt
from ttrt.ir.program import Binary

_TOKENS = 32
_TEXTS = (
    (
        "The harbour froze early that year, and the ferries stayed in port until March, so the "
        "islanders walked across the ice to buy flour, coffee and newspapers in the town.",
        "How long does it take to boil an egg?",
    ),
    (
        "def mean(values):\n    return sum(values) / len(values)\n\nprint(mean([1, 2, 3, 4]))",
        "In 1969, 600 million people watched the landing. It was a wonderful, strange night!",
    ),
)

Arguments = dict[str, torch.Tensor]


class Source(NamedTuple):
    repository: str
    auto_class: str
    arguments: Callable[[str, int], Arguments]
    """From the repository, and the number of a set of inputs."""
    output: Callable[[Any], torch.Tensor]
    precisions: tuple[str, ...] = ("bfloat16",)


class Run(NamedTuple):
    inputs: list[torch.Tensor]
    expected: dict[str, torch.Tensor]
    """By the dtype that PyTorch ran in."""


class Build(NamedTuple):
    binary: Binary
    runs: list[Run]


def _text(repository: str, number: int) -> Arguments:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, padding_side="right")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    settings = {"padding": "max_length", "truncation": True, "max_length": _TOKENS}
    found = tokenizer(list(_TEXTS[number]), return_tensors="pt", **settings)
    return {name: found[name] for name in ("input_ids", "attention_mask")}


def _text_to_text(repository: str, number: int) -> Arguments:
    answer = _text(repository, 1 - number)["input_ids"][:, :11]
    return _text(repository, number) | {
        "decoder_input_ids": torch.nn.functional.pad(answer, (1, 0))
    }


def _noise(shape: tuple[int, ...], number: int) -> torch.Tensor:
    """With as much detail at each scale, as photographs and spectrograms have."""
    generator = torch.Generator().manual_seed(number)
    layers = (torch.randn(1, shape[0], size, size, generator=generator) for size in (3, 9, 27, 81))
    smooth = (torch.nn.functional.interpolate(each, shape[1:], mode="bicubic") for each in layers)
    return torch.stack(list(smooth)).mean(0) * 2


def _image(_: str, number: int) -> Arguments:
    return {"pixel_values": _noise((3, 112, 112), number)}


def _logits(output: Any) -> Any:
    return output.logits


def _states(output: Any) -> Any:
    return output.last_hidden_state


def _allowed_logits(output: Any) -> Any:
    """As constrained decoding gives them."""
    return output.logits.masked_fill(torch.arange(output.logits.shape[-1]) % 7 == 0, -1e9)


def _embedding(output: Any) -> Any:
    return torch.nn.functional.normalize(output.last_hidden_state.mean(1), dim=-1)


def _probabilities(output: Any) -> Any:
    return output.logits.softmax(-1)


_BOTH, _ALL = ("float32", "bfloat16"), ("float32", "bfloat16", "bfloat8_b")
_CAUSAL, _IMAGES = "AutoModelForCausalLM", "AutoModelForImageClassification"

STUDIED = {
    "MiniLM": Source("sentence-transformers/all-MiniLM-L6-v2", "AutoModel", _text, _states, _ALL),
    "DistilGPT-2": Source("distilbert/distilgpt2", _CAUSAL, _text, _allowed_logits),
    "ResNet-18": Source("microsoft/resnet-18", _IMAGES, _image, _logits, _BOTH),
    "BERT-NER": Source("dslim/bert-base-NER", "AutoModelForTokenClassification", _text, _logits),
}
"""The limits were set on these."""

SET_ASIDE = {
    "E5-small": Source("intfloat/e5-small-v2", "AutoModel", _text, _embedding, _BOTH),
    "T5-small": Source(
        "google-t5/t5-small", "AutoModelForSeq2SeqLM", _text_to_text, _logits, _BOTH
    ),
    "DINOv2": Source("facebook/dinov2-small", "AutoModel", _image, _states),
    "ResNet-50": Source("microsoft/resnet-50", _IMAGES, _image, _probabilities),
    "GPT-2": Source("openai-community/gpt2", _CAUSAL, _text, _logits, _ALL[1:]),
}
SOURCES = STUDIED | SET_ASIDE


class _OneOutput(torch.nn.Module):
    def __init__(self, source: Source, dtype: torch.dtype) -> None:
        import transformers

        super().__init__()
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        loader = getattr(transformers, source.auto_class)
        self.model, self.output = (
            loader.from_pretrained(source.repository, dtype=dtype),
            source.output,
        )
        self.model.config.use_cache = False
        self.eval().requires_grad_(False)

    def forward(self, **arguments: torch.Tensor) -> torch.Tensor:
        return self.output(self.model(**arguments))


def build(name: str, precision: str, cache: Path) -> Build:
    binary, tensors = (cache / f"{name}.{precision}{suffix}" for suffix in (".ttnn", ".pt"))
    if not tensors.exists():
        data, runs = _compiled(SOURCES[name], precision)
        binary.write_bytes(data)
        torch.save([tuple(run) for run in runs], unfinished := tensors.with_suffix(".part"))
        unfinished.replace(tensors)
    return Build(ttrt.load(binary), [Run(*run) for run in torch.load(tensors, weights_only=True)])


def _compiled(source: Source, precision: str) -> tuple[bytes, list[Run]]:
    given = [source.arguments(source.repository, number) for number in range(len(_TEXTS))]
    expected: list[dict[str, torch.Tensor]] = [{} for _ in given]
    for name in ("float32",) if precision == "float32" else ("float32", "bfloat16"):
        dtype = getattr(torch, name)
        module = _OneOutput(source, dtype)
        calls: list[dict[str, Any]] = [
            {
                key: value.to(dtype) if value.is_floating_point() else value
                for key, value in each.items()
            }
            for each in given
        ]
        for outputs, call in zip(expected, calls, strict=True):
            outputs[name] = module(**call)
    options = {"experimental_weight_dtype": "bfp_bf8"} if precision == "bfloat8_b" else {}
    model = ttrt.compile(module, options=options, **calls[0])
    inputs: list[Any] = [model.inputs(**call) for call in calls]
    return bytes(model.binary.data), list(map(Run, inputs, expected))
