"""Small functions of TTIR, written from the arrays that they take and give."""

import numpy as np

import ttrt
from support import to_numpy

_ELEMENTS = {"float32": "f32", "int32": "i32", "int8": "i8", "int64": "i64", "bool": "i1"}


def type_of(array):
    return f"tensor<{'x'.join([*map(str, array.shape), _ELEMENTS[str(array.dtype)]])}>"


def dims(values, element="i64"):
    listed = ", ".join(str(value).lower() for value in values)
    return f"array<{element}{': ' if listed else ''}{listed}>"


def one_op(name, attributes, inputs, outputs, *, destinations=False):
    """With `destinations`, it is in the older form."""
    arguments = [f"%a{at}" for at in range(len(inputs))]
    signature = ", ".join(f"{a}: {type_of(x)}" for a, x in zip(arguments, inputs, strict=True))
    places = dict(enumerate(outputs if destinations else []))
    empties = "".join(f"%e{at} = ttir.empty() : {type_of(y)}\n" for at, y in places.items())
    operands = ", ".join([*arguments, *(f"%e{at}" for at in places)])
    results = ", ".join(f"%r{at}" for at in range(len(outputs)))
    takes, gives = (", ".join(map(type_of, x)) for x in ([*inputs, *places.values()], outputs))
    return f"""
    func.func @f({signature}) -> ({gives}) {{
      {empties}{results} = "{name}"({operands}) <{{{attributes}}}> : ({takes}) -> ({gives})
      return {results} : {gives}
    }}"""


def on_mesh(function, rows, columns):
    mesh = f'#ttcore.meshes<[<"mesh" = {rows}x{columns}>]>'
    return f"module attributes {{ttcore.meshes = {mesh}}} {{{function}\n}}"


def results(text, inputs):
    """Of each output, its shards."""
    binary = ttrt.load(text.encode())
    with ttrt.open_mesh(binary.mesh_shape) as mesh:
        outputs = mesh.submit(binary, list(inputs))
    return [np.stack([to_numpy(shard) for shard in output.shards()]) for output in outputs]


def assert_gives(name, attributes, inputs, expected, **form):
    expected = [np.asarray(each) for each in expected]
    text = one_op(f"ttir.{name}", attributes, inputs, expected, **form)
    for (actual,), wanted in zip(results(text, inputs), expected, strict=True):
        np.testing.assert_allclose(actual, wanted.astype(float), 2e-5, 2e-5)
