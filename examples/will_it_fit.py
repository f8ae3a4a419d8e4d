"""Will a language model fit a Tenstorrent system? No card is needed, and no weights are fetched.

    python examples/will_it_fit.py HuggingFaceTB/SmolLM2-135M --system n150 --context 2048
    python examples/will_it_fit.py examples/llama-3.1-70b.json --system t3k --weights bfp_bf8

It exits with 1 if prefill or decode does not fit.
"""

import argparse
import sys

import torch
import transformers

import ttrt


def compile_step(config, *, system, batch, context, tokens, weights=None, level=0):
    """The model on `tokens` new tokens, split over all of the system's chips."""
    with torch.device("meta"):
        module = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    cache = transformers.StaticCache(config, context)
    cache.early_initialization(batch, heads, width, torch.bfloat16, torch.device("meta"))
    return ttrt.compile(
        module,
        torch.empty(batch, tokens, dtype=torch.int64, device="meta"),
        cache=cache,
        logits_to_keep=1,
        system=system,
        shardings="auto",
        weight_dtypes=weights,
        options={"optimization_level": level},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("config", help="a model's name on the Hugging Face Hub, or its config.json")
    parser.add_argument("--system", default="n150", help="a system's name or .ttsys file")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--context", type=int, default=2048, help="the tokens that the cache holds")
    parser.add_argument("--prompt", type=int, help="the tokens of a prefill; default: the context")
    parser.add_argument("--weights", help="bfp_bf8, bfp_bf4, or a JSON file of dtypes by name")
    parser.add_argument("--level", type=int, default=0, help="1 fuses attention, on a p150")
    flags = vars(parser.parse_args())
    config = transformers.AutoConfig.from_pretrained(flags.pop("config"))
    steps = {"prefill": flags.pop("prompt") or flags["context"], "decode": 1}
    fits = True
    for name, tokens in steps.items():
        found = compile_step(config, tokens=tokens, **flags).check()
        print(f"{name}: {found}\n", flush=True)
        fits = fits and found.fits
    return 0 if fits else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (ttrt.Error, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
