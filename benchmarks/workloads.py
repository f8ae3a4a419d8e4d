"""Published models of several kinds, warm, against eager PyTorch and ONNX Runtime.

Weights are downloaded from the Hugging Face Hub. The first run compiles and exports for minutes.
"""

import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, starmap
from typing import Any, NamedTuple
from unittest import mock

import platformdirs
import torch
import transformers
from torch.overrides import TorchFunctionMode

import ttrt
from benchmarks.measuring import Peers, Row, geometric_mean, interleaved, require, timed
from benchmarks.models import SAME_MODEL
from benchmarks.published import MINILM, decode
from ttrt.arithmetic import panel_products
from ttrt.executor.plan import RUNS_BEFORE_FUSING
from ttrt.tensor.assembler import TAKEN
from ttrt.tensor.tasks import Batch
from ttrt.tensor.threads import on_threads

EAGER, ONNX = "eager `transformers`", "ONNX Runtime"


class Workload(NamedTuple):
    name: str
    kind: Any
    inputs: Callable[[], tuple[torch.Tensor, ...]]
    rounds: int
    options: tuple[tuple[str, object], ...] = ()

    def load(self) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
        torch.manual_seed(0)
        inputs = self.inputs()
        return _FirstOutput(self.kind.from_pretrained(self.name, **dict(self.options))), inputs


class _FirstOutput(torch.nn.Module):
    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> Any:
        named = dict(zip((self.module.main_input_name, "attention_mask"), inputs, strict=False))
        return self.module(**named)[0]


def _image() -> tuple[torch.Tensor]:
    return (torch.randn(1, 3, 224, 224),)


def _padded_sentences() -> tuple[torch.Tensor, torch.Tensor]:
    lengths = torch.randint(32, 65, (8, 1))
    return torch.randint(1000, 20000, (8, 64)), (torch.arange(64) < lengths).long()


_CLASSIFIER = transformers.AutoModelForImageClassification
WORKLOADS = {
    "ResNet-50, batch 1": Workload("microsoft/resnet-50", _CLASSIFIER, _image, 21),
    "ViT-B": Workload("google/vit-base-patch16-224", _CLASSIFIER, _image, 15),
    "MiniLM, 8 x 64 tokens": Workload(MINILM, transformers.AutoModel, _padded_sentences, 21),
    "GPT-2, 1,024 tokens": Workload(
        "openai-community/gpt2",
        transformers.AutoModelForCausalLM,
        lambda: (torch.randint(50000, (1, 1024)),),
        5,
        (("use_cache", False),),
    ),
}


def onnx_runtime(
    name: str, module: torch.nn.Module, inputs: tuple[torch.Tensor, ...]
) -> Callable[[], Any]:
    import onnxruntime

    folder = platformdirs.user_cache_path("ttrt-benchmarks", ensure_exists=True)
    path = folder / f"{name.replace('/', '--')}-{transformers.__version__}.onnx"
    if not path.exists():
        torch.onnx.export(module, inputs, path, verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Its threads spin within a call, as by default, and not on into the turn of the next peer.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    feed = {port.name: x.numpy() for port, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[0]


class _ProductClock(TorchFunctionMode):
    """Adds up the time that is spent in products and convolutions."""

    seconds = 0.0

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        call = partial(func, *args, **(kwargs or {}))
        return (
            self.time(call) if re.search("mm$|matmul|conv2d|_pointwise", func.__name__) else call()
        )

    def time(self, function: Callable[..., Any], *arguments: Any) -> Any:
        start, result = time.perf_counter(), function(*arguments)
        self.seconds += time.perf_counter() - start
        return result


def _products_alone(call: Callable[[], object]) -> float:
    clock = _ProductClock()
    kernels = [panel_products._kernel(is_transposed) for is_transposed in (False, True)]

    def one_at_a_time(batch: Batch) -> bool:
        for task, fields in zip(batch.tasks, batch.fields, strict=True):
            fields[TAKEN] = 0
            run = partial(on_threads, task.function, fields, task.threads)
            clock.time(run) if task.function in kernels else run()
        return False

    with clock, mock.patch.object(Batch, "run", one_at_a_time):
        call()
    return clock.seconds


def _measure(work: str, workload: Workload) -> list[Row]:
    module, inputs = workload.load()
    ours = partial(ttrt.compile(module, *inputs), *inputs)
    eager = torch.inference_mode()(partial(module, *inputs))
    onnx = onnx_runtime(workload.name, module, inputs)
    for _ in range(RUNS_BEFORE_FUSING):
        ours()
    wanted = eager()
    for name, result in ("ttrt", ours()), ("ONNX Runtime", torch.from_numpy(onnx())):
        require(ttrt.judge(result, wanted, SAME_MODEL), name)
    measures = *map(timed, (ours, eager, onnx)), partial(_products_alone, ours)
    mine, *theirs = interleaved(workload.rounds, *measures)
    peers = {EAGER: 1.0, ONNX: None, "its products alone": None}
    return [
        Row(work, mine, peer, times, peers[peer]) for peer, times in zip(peers, theirs, strict=True)
    ]


def models(peers: Peers) -> Iterator[Row]:
    rows = []
    for row in chain(chain.from_iterable(starmap(_measure, WORKLOADS.items())), decode(peers)):
        rows.append(row)
        yield row
    for peer, target in (EAGER, 0.8), (ONNX, 1.0):
        yield geometric_mean([row for row in rows if row.peer == peer], target)


def _compared(work: str, workload: Workload) -> Row:
    module, inputs = workload.load()
    model = ttrt.compile(module, *inputs)
    for _ in range(RUNS_BEFORE_FUSING):
        model(*inputs)
    checked = timed(lambda: require(model.compare(*inputs).passed, "the source"))
    mine, theirs = interleaved(3, checked, timed(partial(model, *inputs)))
    return Row(f"`compare` on {work}", mine, "a plain call", theirs, 8)


def source(_: Peers) -> Iterator[Row]:
    return starmap(_compared, WORKLOADS.items())
