"""StableHLO and VHLO in the forms in which they are dumped: they run, and they compile."""

import os
from pathlib import Path

import jax
import numpy as np
import pytest
import torch
from jax import lax
from jax.extend.mlir.dialects import stablehlo
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import ttrt
from ttrt.stablehlo.module import parsed
from ttrt.stablehlo.program import Source

X = torch.arange(32.0).reshape(4, 8) - 10
T, HALF = "tensor<4x8xf32>", "tensor<4x4xf32>"
SPLIT = 'mhlo.sharding = "{devices=[1,2]<=[2]}"'
SUM = """({ ^bb0(%p: tensor<f32>, %q: tensor<f32>):
      %s = stablehlo.add %p, %q : tensor<f32>
      stablehlo.return %s : tensor<f32> })"""
COLUMNS = r'"#sdy.sharding_per_value<[<@mesh, [{}, {\\\22b\\\22}]>]>"'
GROUP = "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"


def function(body, name="main", argument="", result=T):
    return f"""func.func @{name}(%x: {T} {argument}) -> {result} {{
    {body}
    return %y : {result}
}}
"""


DOUBLED = f"%y = stablehlo.add %x, %x : {T}"
SQUARED = f"%y = stablehlo.multiply %x, %x : {T}"
HALVES_SUMMED = (X[:, :4] + X[:, 4:]).repeat(1, 2)
FORMS = {
    "no module and no main": (function(DOUBLED, "forward"), 2 * X),
    "nested modules": (f"module {{ module @inner {{ {function(SQUARED)} }} }}", X * X),
    "the compiler's attributes": (
        function(
            DOUBLED,
            argument="""{ttcore.argument_type = #ttcore.argument_type<parameter>,
            ttcore.shard_status = #ttcore.shard_status<unsharded>, ttir.name = "w"}""",
        ),
        2 * X,
    ),
    "booleans packed as bits": (
        function(f"""%c = stablehlo.constant dense<"0x0F0F0F0F"> : tensor<4x8xi1>
            %n = stablehlo.negate %x : {T}
            %y = stablehlo.select %c, %x, %n : tensor<4x8xi1>, {T}"""),
        torch.cat([X[:, :4], -X[:, 4:]], 1),
    ),
    "a list held as a tensor": (
        function(
            f'%y = "stablehlo.reverse"(%x) {{dimensions = dense<1> : tensor<1xi64>}} : ({T}) -> {T}'
        ),
        X.flip(1),
    ),
    "GSPMD's shardings": (
        function(
            f"""%d = stablehlo.add %x, %x : {T}
            %y = stablehlo.custom_call @Sharding(%d) {{{SPLIT}}} : ({T}) -> {T}""",
            argument=f"{{{SPLIT}}}",
        ),
        2 * X,
    ),
    "GSPMD's manual ops": (
        function(f"""%a = mhlo.copy %x {{{SPLIT}}} : {T}
            %b = stablehlo.custom_call @SPMDFullToShardShape(%a) : ({T}) -> {HALF}
            %c = "stablehlo.all_reduce"(%b) <{{{CHANNEL}, {GROUP}}}> {SUM} : ({HALF}) -> {HALF}
            %y = stablehlo.custom_call @SPMDShardToFullShape(%c) {{{SPLIT}}} : ({HALF}) -> {T}"""),
        HALVES_SUMMED,
    ),
    "JAX's manual computation as a call": (
        r"module attributes {mhlo.frontend_attributes = {xla.sdy.meshes = "
        r'"{mesh = #sdy.mesh<[\\\22a\\\22=1, \\\22b\\\22=2]>}"}} {'
        + function(rf"""
            %a = stablehlo.custom_call @xla.sdy.GlobalToLocalShape(%x) : ({T}) -> {HALF}
            %b = call @body(%a) {{mhlo.frontend_attributes = {{xla.sdy.in_shardings = {COLUMNS},
                xla.sdy.manual_axes = "#sdy<manual_axes{{\\\22a\\\22, \\\22b\\\22}}>",
                xla.sdy.out_shardings = {COLUMNS}}}}} : ({HALF}) -> {HALF}
            %y = stablehlo.custom_call @xla.sdy.LocalToGlobalShape(%b) : ({HALF}) -> {T}""")
        + function(
            f'%y = "stablehlo.all_reduce"(%x) <{{{CHANNEL}, {GROUP}}}> {SUM} : ({T}) -> {T}', "body"
        ).replace(T, HALF)
        + "}",
        HALVES_SUMMED,
    ),
    "between two passes": (
        'sdy.mesh @mesh = <["x"=1, "y"=2]>\n'
        + function(f"""%y = sdy.manual_computation(%x) in_shardings=[<@mesh, [{{}}, {{}}]>]
            out_shardings=[<@mesh, [{{}}, {{}}]>] manual_axes={{}} (%a: {T}) {{
              %c = sdy.constant dense<3.0> : {T}
              %b = sdy.all_slice [{{}}, {{"y"}}] %a out_sharding=<@mesh, [{{}}, {{"y"}}]> : {T}
              %d = stablehlo.multiply %b, %c : {T}
              sdy.return %d : {T}
            }} : ({T}) -> {T}"""),
        3 * X,
    ),
}


def ran(text, *inputs, program=0):
    """The first output, whole."""
    binary = ttrt.load(text.encode())
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        return mesh.submit(binary, list(inputs), program)[0].to_torch()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_runs_and_compiles_and_is_a_source(form, cli):
    text, expected = FORMS[form]
    torch.testing.assert_close(ran(text, X), expected)
    Path("a.mlir").write_text(f"INFO starting\n{text}\n--- END ---\n")
    cli("check", "a.mlir")
    cli("compile", "a.mlir")
    cli("run", "a.ttnn", "--source", "a.mlir")


def test_vhlo_runs():
    with parsed(function(SQUARED)) as module:
        stablehlo.register_stablehlo_passes()
        passes = jax.extend.mlir.passmanager.PassManager.parse
        passes("builtin.module(stablehlo-legalize-to-vhlo)").run(module)
        text = str(module)
    assert ttrt.load(text.encode()).stage == "VHLO"
    torch.testing.assert_close(ran(text, X), X * X)


def test_each_module_and_function_is_a_program(cli):
    text = f"module {{ {function(DOUBLED, 'f')} {function(SQUARED, 'g')} }}\n"
    text += f"module {{ {function(DOUBLED)} }}"
    assert [each.name for each in ttrt.load(text.encode()).programs] == ["f", "g", "main"]
    torch.testing.assert_close(ran(text, X, program="g"), X * X)
    Path("a.mlir").write_text(text)
    assert "3 functions, and f is compiled" in cli("compile", "a.mlir").output
    cli("compile", "a.mlir", "--function", "g")
    assert "multiply" in [op.name for op in ttrt.load("a.ttnn").programs[0].ops]


def test_outputs_are_saved_and_checked(cli):
    Path("a.mlir").write_text(FORMS["the compiler's attributes"][0])
    np.savez("in.npz", w=X.numpy())
    for factor, status in ((2, 0), (3, 42)):
        np.savez("out.npz", output_0=factor * X.numpy())
        cli("run", "a.mlir", "--inputs", "in.npz", "--expected", "out.npz", status=status)


def test_generated_inputs_suit_the_function():
    def forward(ids, table, weight, variance):
        return table.at[ids].get(mode="fill") @ weight * lax.rsqrt(variance)

    shapes = (64,), (5, 400), (400, 8), (8,)
    arrays = [np.zeros(shape, np.float32 if at else np.int32) for at, shape in enumerate(shapes)]
    text = jax.jit(forward).lower(*arrays).as_text()
    result = ran(text, *ttrt.generate_inputs(ttrt.load(text.encode())))
    assert 0.5 < result.std() < 2


def test_a_stub_is_named_and_is_no_source(cli):
    Path("stub.mlir").write_text(function(f"%y = stablehlo.constant dense<0.0> : {T}"))
    Path("a.mlir").write_text(function(DOUBLED))
    assert "a stub" in cli("run", "stub.mlir").output
    assert "a stub" in cli("run", "a.mlir", "--source", "stub.mlir", status=1).output


def test_loops_run_to_their_end_or_to_the_limit():
    def nested(x, steps):
        def inner(x):
            return lax.while_loop(lambda y: y[0, 0] < steps, lambda y: y + 1, x)

        return lax.fori_loop(0, 3, lambda at, y: lax.cond(at == 1, inner, lambda z: z, y), x)

    mesh = Mesh(np.array(jax.devices()[:2]), "d")
    spread = jax.shard_map(nested, mesh=mesh, in_specs=P(), out_specs=P(), check_vma=False)
    for each in (nested, spread):
        text = jax.jit(each).lower(X.numpy(), np.float32(0)).as_text()
        torch.testing.assert_close(ran(text, X, torch.tensor(5.0)), X + 15)
    with pytest.raises(ttrt.Error, match="loops run past the limit"):
        ran(text, X, torch.tensor(torch.inf))


def _doubling_calls(depth):
    calls = "%a = call @f{0}(%x) : ({1}) -> {1}\n%y = call @f{0}(%a) : ({1}) -> {1}"
    callers = (function(calls.format(at + 1, T), f"f{at}") for at in range(depth))
    return "".join(callers) + function(DOUBLED, f"f{depth}")


def _aliases(count, form):
    chain = "".join(f"#a{at + 1} = {form.replace('_', f'#a{at}')}\n" for at in range(count))
    return f"#a0 = [1]\n{chain}{function(DOUBLED, argument=f'{{a.b = #a{count}}}')}"


ZERO = "%z = stablehlo.constant dense<0.0> : tensor<f32>\n"
HUGE = "tensor<1000000x1000000xf32>"
REFUSED = {
    "no meaning on the CPU": function(
        f"%y = stablehlo.custom_call @lapack_sgetrf(%x) : ({T}) -> {T}"
    ),
    "do not fit": function(f"%y = stablehlo.custom_call @tt.fill_cache(%x) : ({T}) -> {T}"),
    "were left out": function(f"%y = stablehlo.constant dense_resource<__elided__> : {T}"),
    "nested past the limit": function(DOUBLED, argument="{a.b = " + "[" * 9000 + "]" * 9000 + "}"),
    "is nested past": function(DOUBLED, argument=f"{{a.b = affine_map<(d) -> ({'-' * 10**5}d)>}}"),
    "aliases are nested past": _aliases(10**5, "[_]"),
    "aliases expand past": _aliases(40, "[_, _]"),
    "an axis that no tensor has": function(
        f"%y = stablehlo.convolution(%x, %x) dim_numbers = [b, f, {2**31}]x[o, i, 0]->[b, f, 0]"
    ),
    "a size dynamic": function(f"""%n = stablehlo.constant dense<1000000> : tensor<i32>
        %y = stablehlo.set_dimension_size %x, %n, dim = 1 : ({T}, tensor<i32>) -> {T}"""),
    "padding_\\w+ is out of all proportion": function(f"""{ZERO}%y = stablehlo.pad %x, %z,
        low = [0, {2**62}], high = [0, -{2**62}], interior = [0, 0] : ({T}, tensor<f32>) -> {T}"""),
    "window_dimensions is out of all": function(f"""{ZERO}%y = "stablehlo.reduce_window"(%x, %z)
        <{{window_dimensions = array<i64: 4101, 4101>, padding = dense<2050> : tensor<2x2xi64>}}>
        {SUM} : ({T}, tensor<f32>) -> {T}"""),
    "calls expand past": _doubling_calls(40),
    "outside any manual": function(
        f'%y = "stablehlo.all_reduce"(%x) <{{{GROUP}}}> {SUM} : ({T}) -> {T}'
    ),
    "sizes in the sharding": function(DOUBLED, argument='{mhlo.sharding = "{devices=[1,2]<=[7]}"}'),
    "not lists of the mesh's 2": FORMS["GSPMD's manual ops"][0].replace(
        "[[0, 1]]> : tensor<1x2", "[[0, 1, 2]]> : tensor<1x3"
    ),
    "limit of 1024 devices": 'sdy.mesh @mesh = <["x"=100000]>\n' + function(DOUBLED),
    "the host allows": function(f"%y = stablehlo.iota dim = 0 : {HUGE}", result=HUGE),
    r"line 3, column \d+: use of undeclared": function(f"\n%y = stablehlo.add %x, %z : {T}"),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_would_harm_the_process_is_refused(message):
    with pytest.raises(ttrt.Error, match=message):
        ran(REFUSED[message], X)


def test_a_comparator_that_is_not_strict_sorts():
    row = "tensor<5000xf32>"
    body = f"""%y = "stablehlo.sort"(%x) ({{ ^bb0(%p: tensor<f32>, %q: tensor<f32>):
        %c = stablehlo.compare LE, %p, %q : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %c : tensor<i1> }}) : ({T}) -> {T}"""
    values = torch.arange(5000.0) % 2
    torch.testing.assert_close(ran(function(body).replace(T, row), values), values.sort().values)


@pytest.mark.parametrize(
    ("count", "expected"),
    [
        (lambda x: 2, 4),
        (lambda x: (lax.pmax(x, "d") > 0).any().astype(int), 2),
        (lambda x: (x > 10).any().astype(int), None),
        (lambda x: lax.axis_index("d"), None),
    ],
)
def test_a_collective_in_a_loop_needs_every_device_to_go_round_alike(count, expected):
    def loop(x):
        return lax.fori_loop(0, count(x), lambda _, y: lax.psum(y, "d"), x * 0 + 1)

    mesh = Mesh(np.array(jax.devices()[:2]), "d")
    spread = jax.shard_map(loop, mesh=mesh, in_specs=P("d"), out_specs=P("d"), check_vma=False)
    text = jax.jit(spread).lower(X.numpy()).as_text()
    if expected:
        assert ran(text, X).unique().tolist() == [expected]
    else:
        with pytest.raises(ttrt.Error, match="may go differently on each device"):
            ran(text, X)


@pytest.mark.skipif("TTRT_FIELD" not in os.environ, reason="needs tt-xla's dumps")
def test_every_field_dump_is_taken():
    folder = Path(os.environ["TTRT_FIELD"], "stages")
    files = [*folder.glob("*/[sv]hlo*.mlir"), *folder.glob("*hlo/*.mlir")]
    assert files
    assert all(Source.read(file).whole for file in files)
