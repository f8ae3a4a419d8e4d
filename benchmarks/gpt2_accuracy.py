"""What costs GPT-2 its accuracy on the chip: python -m benchmarks.gpt2_accuracy"""

import torch
import transformers

import ttrt
from benchmarks import weights
from benchmarks.measuring import LARGE

TEXT = """A compiler for an accelerator has to choose how precisely each operation is computed. More
precision costs time and power, so it is tempting to use as little as the model will bear. The
trouble is that nobody knows how much that is until the model has run. A small error in one layer
may fade away, or it may be multiplied by every layer that follows, and change the word that the
model predicts. An engineer who sees a wrong answer has to find out which of a thousand operations
is to blame, and whether a different setting would have helped. That search used to take days, and
it could not begin until the hardware had arrived and the driver had been installed on it."""
ARITHMETICS = (
    "chip",
    "chip approximate=off@softmax",
    "chip approximate=off@softmax fidelity=HiFi2@linear,matmul",
    "chip approximate=off@softmax fidelity=LoFi@linear,matmul",
)


def main() -> None:
    binary, inputs = ttrt.load(LARGE / "gpt2_124m_f32.ttnn"), weights.gpt2(torch.float32)[1]
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2")
    inputs[0] = torch.tensor([tokenizer.encode(" ".join(TEXT.split()))[:128]], dtype=torch.int32)

    def logits(arithmetic: str) -> torch.Tensor:
        with ttrt.open_mesh(arithmetic=arithmetic) as mesh:
            return mesh.submit(binary, inputs)[0].to_torch()

    print(ttrt.coverage(binary), ttrt.rank_ops(binary, inputs), sep="\n")
    wanted = logits("torch")
    print("\n| Arithmetic | RMS error | Same next token |\n|---|---|---|")
    for arithmetic in ARITHMETICS:
        found = logits(arithmetic)
        error = torch.dist(found, wanted) / torch.linalg.vector_norm(wanted)
        same = found.argmax(-1) == wanted.argmax(-1)
        print(f"| `{arithmetic}` | {error:.1e} | {same.sum()} of {same.numel()} |")


if __name__ == "__main__":
    main()
