"""If one of these fails with a new torch, mend frameworks/torch_private.py, and nothing else."""

from collections import namedtuple

import torch

from ttrt.frameworks import torch_private

aten = torch.ops.aten


def test_the_recorder_keeps_operators_whole_and_turns_writes_into_values():
    recorder = torch_private.GraphRecorder()
    given = torch.ones(2, 3), torch.ones(4, 3)
    with torch_private.keeping_whole([aten.linear.default]), recorder.recording():
        (x, start), (weight, _) = map(recorder.input_like, given)
        y = torch.nn.functional.linear(x.add_(1), weight)
        assert torch.compiler.is_compiling() and not recorder.is_busy
        assert torch_private.is_recorded(y) and not torch_private.was_rebound(x)
        written, result = recorder.node_of(x), recorder.node_of(y)
        assert torch_private.was_rebound(weight.t_())
    assert (written.target, written.args) == (aten.add.Tensor, (start, 1))
    assert torch_private.operator_name(result.target) == "aten.linear"
    assert result.meta["val"].shape == (2, 4)


def test_modules_keep_their_members_and_hooks_where_they_are_looked_for():
    assert set(torch_private.MEMBER_TABLES) < vars(torch.nn.Module()).keys()
    assert torch_private.MODULE_CALL.co_varnames[0] == "self"
    with torch.nn.modules.module.register_module_forward_hook(print):
        assert any(print in hooks.values() for hooks in torch_private.GLOBAL_HOOKS)


def test_pytrees_come_apart_and_together():
    for value in namedtuple("Pair", "a b")(1, 2), torch.ones(2).max(0):
        assert torch_private.is_pytree(type(value))
        assert torch_private.pytree_from(type(value), *torch_private.pytree_parts(value)) == value


def test_dynamo_tells_its_module_and_the_names_of_its_inputs():
    seen = {}

    def backend(graph, examples):
        inputs = graph.graph.find_nodes(op="placeholder")
        seen["names"] = set(map(torch_private.dynamo_input_name, inputs))
        seen["module"] = torch_private.module_in_dynamo()
        return torch_private.through_autograd(graph, examples, lambda part, _: part)

    module = torch.nn.Sequential(torch.nn.Linear(2, 2))
    torch.compile(module, backend=backend)(torch.ones(2))
    assert {"0.weight", "0.bias"} < seen["names"]
    assert seen["module"] is module
