"""Whole small transformers, as cases whose operands are other cases."""

import numpy as np

from .cases import CASES, COMPILED, program
from .operands import BF16, BFP8, Case, Operand, compute_config, draw

LAYERS, LENGTH, HEADS, WIDTH, VOCABULARY = 2, 64, 2, 64, 256
MODEL = HEADS * WIDTH


def step(op, config="default", **fields):
    return Case(op, fields | compute_config(config), BF16)


class Transformer:
    """GPT-2's blocks, with a causal mask. Its ops take `config`, and its matrices are `dtype`."""

    def __init__(self, config, dtype, fused_attention):
        self.config, self.dtype, self.fused_attention = config, dtype, fused_attention
        self.count = 0

    def weight(self, shape, spread, mean=0, dtype=BF16):
        self.count += 1
        return Operand(mean + spread * draw("normal", shape, self.count), dtype)

    def matmul(self, a, b, inner, outer, **fields):
        # The simulated Wormhole cannot read float32 sums back into Dst, for a bias or a next block.
        if self.config == COMPILED:
            fields |= program("", inner // 32, LENGTH // 32, outer // 32)
        return step("matmul", self.config, a=a, b=b, **fields)

    def linear(self, x, inner, outer):
        shape = (1, inner, outer) if self.config == COMPILED else (inner, outer)
        matrix = self.weight(shape, inner**-0.5, dtype=self.dtype)
        bias = self.weight((outer,), 0.1)
        if self.config == COMPILED:
            return step("add", lhs=self.matmul(x, matrix, inner, outer), rhs=bias)
        return step("linear", self.config, a=x, b=matrix, bias=bias)

    def norm(self, x):
        terms = {"weight": self.weight((MODEL,), 0.1, 1), "bias": self.weight((MODEL,), 0.1)}
        return step("layer_norm", input=x, epsilon=1e-5, **terms)

    def heads(self, x):
        projected = self.linear(x, MODEL, MODEL)
        split = step("reshape", input=projected, shape=[1, LENGTH, HEADS, WIDTH])
        return step("permute", input=split, permutation=[0, 2, 1, 3])

    def attend(self, query, key, value):
        if self.fused_attention:
            op = "scaled_dot_product_attention"
            return step(op, query=query, key=key, value=value, is_causal=True)
        scores = self.matmul(query, key, WIDTH, LENGTH, transpose_b=True)
        scores = step("multiply", lhs=scores, rhs=Operand([[WIDTH**-0.5]], BF16))
        mask = Operand(np.triu(np.full((LENGTH, LENGTH), -1e4), 1), BF16)
        masked = step("add", lhs=scores, rhs=mask)
        weights = step("softmax", self.config, input=masked, dimension=-1, numeric_stable=True)
        return self.matmul(weights, value, LENGTH, WIDTH)

    def block(self, x):
        normal = self.norm(x)
        attended = self.attend(*(self.heads(normal) for _ in "qkv"))
        turned = step("permute", input=attended, permutation=[0, 2, 1, 3])
        joined = step("reshape", input=turned, shape=[1, LENGTH, MODEL])
        x = step("add", lhs=x, rhs=self.linear(joined, MODEL, MODEL))
        hidden = step("gelu", input=self.linear(self.norm(x), MODEL, 4 * MODEL))
        return step("add", lhs=x, rhs=self.linear(hidden, 4 * MODEL, MODEL))

    def logits(self):
        x = self.weight((1, LENGTH, MODEL), 1)
        for _ in range(LAYERS):
            x = self.block(x)
        return self.linear(self.norm(x), MODEL, VOCABULARY)


CASES["transformer/compiled"] = Transformer(COMPILED, BF16, fused_attention=False).logits()
CASES["transformer/fused_attention"] = Transformer(COMPILED, BF16, fused_attention=True).logits()
CASES["transformer/no_config"] = Transformer("default", BFP8, fused_attention=False).logits()
