from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import ttrt
from ttrt.stablehlo.compiler import CompilerError, compile_stablehlo
from ttrt.triage.reduction import reduce

X = np.ones((16, 32), np.float32)


def save(middle, wrap=lambda function: function):
    def forward(x):
        return jnp.tanh(middle(jnp.sin(x) * 3 - x) + 1).sum(1)

    Path("big.mlir").write_text(jax.jit(wrap(forward)).lower(X).as_text())
    return "big.mlir"


def test_a_departure_keeps_the_values_that_cause_it(cli):
    """Only a negative dividend shows it, and generated integers never are."""
    source = save(lambda x: lax.rem(-jnp.abs(x * 50).astype(jnp.int32), 7).astype(x.dtype))
    assert "1 op of" in cli("reduce", source, "-o", "small.mlir").output
    assert "stablehlo.remainder" in Path("small.mlir").read_text()
    cli("compile", "small.mlir")
    cli(
        "run",
        "small.ttnn",
        "--inputs",
        "small.inputs.safetensors",
        "--source",
        "small.mlir",
        status=42,
    )


def test_a_failure_of_the_compiler_keeps_its_message(cli):
    def unknown(name, x):
        return jax.ffi.ffi_call(name, jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    found = reduce(save(lambda x: unknown("no.such_call", jnp.exp(x))), "small.mlir")
    assert (found.ops, found.inputs) == (1, None)
    assert "tensor<1x1xf32>" in found.text
    with pytest.raises(CompilerError, match="custom_call"):
        compile_stablehlo(found.text)


def on_two_devices(function):
    mesh = Mesh(np.array(jax.devices()[:2]), "d")
    return jax.shard_map(function, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False)


@pytest.mark.parametrize(
    ("middle", "wrap", "sought", "ops"),
    [
        (lambda x: lax.fori_loop(0, 3, lambda _, y: jnp.cos(y) + y, x), lambda f: f, "cosine", 1),
        (jnp.cos, on_two_devices, "cosine", 1),
        (lambda x: lax.psum(x, "d"), on_two_devices, "all_reduce", 2),
    ],
)
def test_loops_and_meshes_stay_only_if_they_are_needed(middle, wrap, sought, ops, cli):
    found = reduce(save(middle, wrap), "small.mlir", check=f"! grep -q {sought} {{}}")
    assert found.ops == ops
    assert ("sdy.mesh" in found.text) == (sought == "all_reduce")
    cli("run", "small.mlir")


def test_a_refused_collective_keeps_its_mesh(cli):
    """With no mesh, any collective is refused in the same words."""
    mesh = Mesh(np.array(jax.devices()[:8]).reshape(2, 4), ("x", "y"))
    specs = {"in_specs": P(("x", "y")), "out_specs": P(("x", "y")), "check_vma": False}
    source = save(lambda x: lax.psum(x, ("x", "y")), jax.shard_map(mesh=mesh, **specs))
    assert "sdy.manual_computation" in reduce(source, "small.mlir").text
    cli("run", "small.mlir")


def test_a_conversion_between_two_needed_ops_goes(cli):
    source = save(lambda x: jnp.exp(jnp.cos(x).astype(jnp.bfloat16)).astype(x.dtype))
    linked = "grep -q cosine {} && grep -q exponential {} && ! grep -q 'arg1' {} && exit 1; exit 0"
    assert reduce(source, "small.mlir", check=linked).ops == 2


def test_a_composite_keeps_the_sizes_that_its_decomposition_may_rely_on(cli):
    mean = lax.composite(lambda x: lax.rem(x - x.mean(1, keepdims=True), 0.5), "some.composite")
    found = reduce(save(mean), "small.mlir")
    assert found.ops == 1
    assert "tensor<16x32xf32>" in found.text


T = "tensor<64x32xf32>"
TTIR = f"""module {{
  ttcore.device_module {{
    builtin.module {{
      func.func @forward(%x: {T} {{ttcore.argument_type = #ttcore.argument_type<input>}}) -> {T} {{
        %0 = "ttir.exp"(%x) : ({T}) -> {T}
        %1 = ttir.empty() : {T}
        %2 = "ttir.add"(%0, %x, %1) : ({T}, {T}, {T}) -> {T}
        %3 = "ttir.neg"(%2) : ({T}) -> {T}
        return %3 : {T}
      }}
    }}
  }}
}}"""


def test_ttir_keeps_its_form_and_a_different_failure_does_not_count(cli):
    Path("big.mlir").write_text(TTIR)
    check = "grep -q ttir.add {} && echo 'error: add' || echo 'error: other'; exit 1"
    cli("reduce", "big.mlir", "-o", "small.mlir", "--check", check)
    text = Path("small.mlir").read_text()
    assert [op.origin for op in ttrt.load("small.mlir").programs[0].ops if op.results][
        -1
    ] == "ttir.add"
    assert not any(gone in text for gone in ("ttir.exp", "ttir.neg", "64x"))
    assert all(kept in text for kept in ("ttcore.device_module {", "ttir.empty() :", "<input>"))


def test_an_interrupt_leaves_the_smallest_so_far(cli):
    def interrupt(found):
        if found.ops < found.ops_before:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        reduce(save(jnp.cos), "small.mlir", check="! grep -q cosine", on_try=interrupt)
    before, after = (
        Path(name).read_text().count("= stablehlo") for name in ("big.mlir", "small.mlir")
    )
    assert 1 < after < before


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (("--check", "true"), 1, "nothing to reduce"),
        (("--check", "./absent"), 1, "cannot start"),
        ((), 1, "give --check"),
        (("-o", "big.mlir"), 2, "which this command reads"),
    ],
)
def test_what_cannot_be_reduced_is_refused(flags, status, message, cli):
    Path("big.mlir").write_text(TTIR)
    assert message in cli("reduce", "big.mlir", "-o", "small.mlir", *flags, status=status).output
    assert not Path("small.mlir").exists()
