"""Published models through `ttrt.compile`: is any op blamed, and what does a token cost?

Weights are downloaded from the Hugging Face Hub. The first run compiles for several minutes.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import transformers

import ttrt
from benchmarks.measuring import Peers, Row, interleaved, require, timed
from benchmarks.models import SAME_MODEL

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M"
SENTENCES = [
    "The capital of France is Paris, and the capital of Italy is",
    "A compiler can be wrong in one line of a model, and right in all the others.",
]
NEW_TOKENS, CACHE_LENGTH = 32, 64


def _tokens(name: str, text: str | list[str]) -> tuple[torch.Tensor, torch.Tensor]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    found = tokenizer(text, padding=isinstance(text, list), return_tensors="pt")
    return found.input_ids, found.attention_mask


def minilm(dtype: torch.dtype = torch.float32) -> Iterator[Any]:
    module = transformers.AutoModel.from_pretrained(MINILM, dtype=dtype)
    ids, mask = _tokens(MINILM, SENTENCES)
    yield ttrt.compile(module, ids, mask).compare(ids, mask)


def resnet18() -> Iterator[Any]:
    module = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-18")
    image = torch.randn(1, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    yield ttrt.compile(module, image).compare(image)


def t5_small() -> Iterator[Any]:
    module = transformers.AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    ids, mask = _tokens("google-t5/t5-small", SENTENCES)
    decoded = ids[:, :6]
    yield ttrt.compile(module, ids, mask, decoded).compare(ids, mask, decoded)


def _language_model(dtype: str = "float32") -> tuple[Any, torch.Tensor]:
    module = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=dtype)
    return module, _tokens(SMOLLM2, SENTENCES[0])[0]


def smollm2() -> Iterator[Any]:
    """A prefill, and three decode steps that go on from its cache."""
    module, ids = _language_model()
    cache = transformers.StaticCache(module.config, CACHE_LENGTH)
    for steps in 1, 3:
        model = ttrt.compile(module, ids, cache=cache)
        for _ in range(steps):
            yield model.compare(ids, cache=cache)
            ids = model(ids, cache=cache).logits[:, -1:].argmax(-1)


MODELS = {
    "MiniLM": minilm,
    "MiniLM-bfloat16": partial(minilm, torch.bfloat16),
    "ResNet-18": resnet18,
    "T5-small": t5_small,
    "SmolLM2-135M": smollm2,
}


class _Decoder:
    """One step for each call. Decoders that share `tokens` follow the first one's choices."""

    def __init__(self, module: Any, tokens: list[torch.Tensor], cache: Any) -> None:
        self.model, self.cache, self.tokens = module, cache, tokens
        self.logits: list[torch.Tensor] = []
        self()

    @torch.no_grad()
    def __call__(self) -> None:
        logits = self.model(self.tokens[len(self.logits)], cache=self.cache).logits[:, -1:]
        self.logits.append(logits)
        if len(self.tokens) == len(self.logits):
            self.tokens.append(logits.argmax(-1))


def decode(_: Peers) -> Iterator[Row]:
    for dtype in "float32", "bfloat16":
        module, ids = _language_model(dtype)
        ours = _Decoder(module, [ids], transformers.StaticCache(module.config, CACHE_LENGTH))
        ours.model = ttrt.compile(module, ours.tokens[-1], cache=ours.cache)
        eager = _Decoder(module, ours.tokens, transformers.DynamicCache(config=module.config))
        mine, theirs = interleaved(NEW_TOKENS, timed(ours), timed(eager))
        logits = torch.cat(ours.logits), torch.cat(eager.logits)
        require(ttrt.judge(*logits, SAME_MODEL), "transformers")
        work = f"SmolLM2-135M, {dtype}, for each token"
        yield Row(work, mine, "eager `transformers`", theirs, 1.0)


if __name__ == "__main__":
    import sys

    passed = True
    for name in sys.argv[1:] or MODELS:
        for found in MODELS[name]():
            print(f"{name}: {'PASS' if found.passed else 'FAIL'}\n{found}\n", flush=True)
            passed &= found.passed
    sys.exit(not passed)
