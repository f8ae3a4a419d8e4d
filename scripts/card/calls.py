"""Each op as a call of ttnn, with the arguments that tt-mlir's runtime passes."""

import ttnn

from scripts.card import convert
from ttrt.ir.types import TensorRef
from ttrt.ir.windows import padding_sides

CALLS = {}
COLLECTIVES = (
    "all_gather",
    "all_reduce",
    "reduce_scatter",
    "mesh_partition",
    "point_to_point",
    "all_to_all_dispatch",
    "all_to_all_combine",
)


def _resolved(value, tensors):
    if isinstance(value, tuple):
        return [_resolved(item, tensors) for item in value]
    return tensors[value.id] if isinstance(value, TensorRef) else value


class Arguments:
    """An op's fields as attributes, with ttnn's tensors for its operands."""

    def __init__(self, op, tensors, device):
        vars(self).update({name: _resolved(value, tensors) for name, value in op.fields.items()})
        self.name, self.device = op.name, device
        self.compute = convert.compute_config(op.fields.get("compute_config"))
        if op.results:
            result = op.results[0].type
            self.result, self.memory = result, convert.memory(result.memory)
            self.dtype, self.layout = convert.dtype(result.dtype), convert.layout(result.layout)
            self.place = {"memory_config": self.memory}

    def __getattr__(self, name):
        return None  # A field that this op lacks.

    def named(self, names):
        return {name: getattr(self, name) for name in names.split()}

    def plain(self, *operands, **options):
        """Call the ttnn function of the op's own name."""
        return getattr(ttnn, self.name)(*operands, **self.place, **options)


def call(op, tensors, device):
    """The results of `op`. `tensors` holds its operands, by id."""
    results = CALLS[op.name](Arguments(op, tensors, device))
    return list(results if isinstance(results, list | tuple) else [results])[: len(op.results)]


def _calls(names, function):
    CALLS.update(dict.fromkeys(names.split(), function))


def _op(names):
    def register(function):
        _calls(names, function)
        return function

    return register


_calls(
    "abs ceil cos floor gelu isfinite logical_not neg relu sqrt rsqrt sigmoid sin reciprocal sign "
    "tan tanh atan exp erf erfc log expm1 bitwise_not relu6 silu hardsigmoid mish acos asin asinh "
    "round cbrt log1p",
    lambda a: a.plain(a.input),
)
_calls(
    "add multiply subtract eq ne ge gt le lt divide logical_and logical_or logical_xor",
    lambda a: a.plain(a.lhs, a.rhs, dtype=a.dtype),
)
_calls(
    "maximum minimum remainder atan2 bitwise_and bitwise_or bitwise_xor logical_left_shift "
    "logical_right_shift bitwise_right_shift",
    lambda a: a.plain(a.lhs, a.rhs),
)
_calls("leaky_relu", lambda a: a.plain(a.input, a.parameter))
_calls("pow_tensor pow_scalar", lambda a: ttnn.pow(a.lhs, a.rhs, **a.place))
_calls("clamp_scalar clamp_tensor", lambda a: ttnn.clamp(a.input, a.min, a.max, **a.place))
_calls("where", lambda a: a.plain(a.first, a.second, a.third))

_calls("to_layout", lambda a: a.plain(a.input, a.layout, dtype=a.dtype))
_calls("to_device", lambda a: a.plain(a.input, a.device))
_calls("from_device", lambda a: ttnn.from_device(a.input))
_calls("to_memory_config", lambda a: ttnn.to_memory_config(a.input, a.memory))
_calls("typecast", lambda a: a.plain(a.input, a.dtype))
_calls("bitcast_convert", lambda a: ttnn.bitcast(a.input, a.dtype, **a.place))
_calls("assign", lambda a: a.plain(a.input, dtype=a.dtype))
_calls("copy", lambda a: ttnn.copy(a.src, a.dst))
_calls("write_tensor", lambda a: ttnn.copy_host_to_device_tensor(a.host_tensor, a.device_tensor))

_calls("reshape", lambda a: a.plain(a.input, a.shape))
_calls("permute", lambda a: a.plain(a.input, a.permutation))
_calls("transpose", lambda a: a.plain(a.input, a.dim0, a.dim1))
_calls("concat", lambda a: a.plain(a.inputs, a.dim))
_calls("repeat", lambda a: a.plain(a.input, a.repeat_dims))
_calls("repeat_interleave", lambda a: a.plain(a.input, a.repeats, a.dim))
_calls("gather", lambda a: a.plain(a.input, a.dim, a.index))
_calls("sort", lambda a: a.plain(a.input, a.dim, a.descending, a.stable))
_calls("topk", lambda a: a.plain(a.input_tensor, a.k, a.dim, a.largest, a.sorted))
_calls("embedding", lambda a: a.plain(a.input, a.weight, layout=a.layout, dtype=a.dtype))
_calls("embedding_bw", lambda a: a.plain(a.input, a.weight, a.in_grad, dtype=a.dtype))
_calls("upsample", lambda a: a.plain(a.input, a.scale_factor, mode=a.mode))
_calls(
    "slice_static slice_dynamic",
    lambda a: ttnn.slice(a.input, a.begins, a.ends, a.step or None, **a.place),
)

_calls("argmax", lambda a: a.plain(a.input, a.dim, a.keep_dim))
_calls("prod", lambda a: a.plain(a.input, a.dim_arg, a.keep_dim))
_calls("cumsum cumprod", lambda a: a.plain(a.input, a.dim, dtype=a.dtype))
_calls(
    "sum mean max min",
    lambda a: a.plain(a.input, a.dim_arg, a.keep_dim, compute_kernel_config=a.compute),
)
_calls(
    "sampling",
    lambda a: ttnn.sampling(a.input_values, a.input_indices, a.k, a.p, a.temp, seed=a.seed),
)

_calls("layer_norm", lambda a: a.plain(a.input, **a.named("epsilon weight bias")))
_calls(
    "rms_norm",
    lambda a: a.plain(a.input, **a.named("epsilon weight bias"), compute_kernel_config=a.compute),
)
_calls(
    "group_norm",
    lambda a: a.plain(
        a.input, **a.named("num_groups epsilon input_mask weight bias"), inplace=False
    ),
)
_calls(
    "softmax",
    lambda a: a.plain(
        a.input, a.dimension, compute_kernel_config=a.compute, numeric_stable=a.numeric_stable
    ),
)

_calls("all_gather", lambda a: a.plain(a.input, a.all_gather_dim, cluster_axis=a.cluster_axis))
_calls("all_reduce", lambda a: a.plain(a.input, cluster_axis=a.cluster_axis))
_calls("reduce_scatter", lambda a: a.plain(a.input, a.scatter_dim, cluster_axis=a.cluster_axis))
_calls("mesh_partition", lambda a: a.plain(a.input, a.dim, a.cluster_axis))


@_op("all_to_all_dispatch")
def _dispatch(a):
    return a.plain(a.input_tensor, a.expert_indices, a.expert_mapping, cluster_axis=a.cluster_axis)


@_op("all_to_all_combine")
def _combine(a):
    options = a.named("cluster_axis output_shard_dim")
    return a.plain(a.input_tensor, a.expert_metadata, a.expert_mapping, **options)


@_op("point_to_point")
def _point_to_point(a):
    ends = (ttnn.MeshCoordinate(*coord) for coord in (a.sender_coord, a.receiver_coord))
    return ttnn.point_to_point(a.input, *ends, output_tensor=a.optional_output_tensor)


@_op("full zeros ones empty constant")
def _create(a):
    if a.name in ("empty", "constant"):
        return convert.allocate(a.result, a.device)
    value = [a.fill_value] if a.name == "full" else []
    device = a.device if a.memory else None
    return a.plain(a.result.shape, *value, dtype=a.dtype, layout=a.layout, device=device)


@_op("arange")
def _arange(a):
    place = {"device": a.device, **a.place} if a.memory else {}
    bounds = map(int, (a.start, a.end, a.step))
    return ttnn.arange(*bounds, dtype=a.dtype, layout=a.layout, **place)


@_op("rand")
def _rand(a):
    return a.plain(a.size, a.device, **a.named("dtype layout low high seed"))


@_op("pad")
def _pad(a):
    sides = list(zip(a.padding[::2], a.padding[1::2], strict=True))
    return a.plain(a.input, sides, a.value, use_multicore=a.use_multicore)


@_op("scatter")
def _scatter(a):
    reductions = {"Sum": "add", "Prod": "multiply", "Min": "amin", "Max": "amax"}
    return a.plain(a.input, a.dim, a.index, a.source, reduce=reductions.get(a.scatter_reduce_type))


@_op("batch_norm_inference batch_norm_training")
def _batch_norm(a):
    return ttnn.batch_norm(
        a.input,
        **a.named("running_mean running_var weight bias"),
        training=a.name == "batch_norm_training",
        compute_kernel_config=a.compute,
    )


@_op("matmul linear")
def _matmul(a):
    program = convert.matmul_config(a.matmul_program_config)
    is_fused = (a.matmul_program_config or {}).get("fused_activation")
    return a.plain(
        a.a,
        a.b,
        **a.named("transpose_a transpose_b dtype" + " bias" * (a.name == "linear")),
        program_config=program,
        activation=None if is_fused else a.activation,
        compute_kernel_config=a.compute,
    )


@_op("sparse_matmul")
def _sparse_matmul(a):
    return a.plain(
        a.a,
        a.b,
        **a.named("sparsity is_input_a_sparse is_input_b_sparse"),
        nnz=a.nnz or None,
        program_config=convert.matmul_config(a.program_config),
    )


def _convolution(a, sizes="input_height input_width"):
    return {
        **a.named(f"device in_channels out_channels batch_size {sizes} groups"),
        **a.named("kernel_size stride padding dilation"),
        "conv_config": convert.config(ttnn.Conv2dConfig, a.conv2d_config or {}),
        "compute_config": a.compute,
    }


def _transposed(a):
    slices = convert.slice_config(a.conv2d_slice_config)
    padding = [size for sides in padding_sides(a.name, a.padding) for size in sides]
    return _convolution(a) | {"padding": padding, "dram_slice_config": slices}


@_op("conv1d conv2d")
def _conv(a):
    shared = _convolution(a, "input_length") if a.name == "conv1d" else _convolution(a)
    operands = {"input_tensor": a.input, "weight_tensor": a.weight, "bias_tensor": a.bias}
    slices = convert.slice_config(a.conv2d_slice_config)
    return a.plain(**operands, **shared, dtype=a.dtype, slice_config=slices)


@_op("conv_transpose2d")
def _conv_transpose(a):
    operands = {"input_tensor": a.input, "weight_tensor": a.weight, "bias_tensor": a.bias}
    return a.plain(**operands, **_transposed(a), **a.named("output_padding dtype"))


@_op("prepare_conv2d_weights prepare_conv2d_bias")
@_op("prepare_conv_transpose2d_weights prepare_conv_transpose2d_bias")
def _prepare(a):
    is_transposed = "transpose" in a.name
    slices = {"slice_config": convert.slice_config(a.conv2d_slice_config)}
    own = "bias_tensor" if "bias" in a.name else "weight_tensor weights_format has_bias"
    return getattr(ttnn, a.name.replace("conv2d", "conv"))(
        **(_transposed(a) if is_transposed else _convolution(a) | slices),
        **a.named(own),
        input_memory_config=convert.memory_record(a.input_memory_config),
        input_layout=convert.layout(a.input_tensor_layout),
        input_dtype=convert.dtype(a.input_dtype),
        output_dtype=convert.dtype(a.output_dtype),
    )


@_op("prepare_conv3d_weights")
def _prepare_conv3d(a):
    options = a.named("weight_tensor groups alignment device")
    return ttnn.experimental.prepare_conv3d_weights(**options, C_in_block=a.c_in_block)


@_op("conv3d")
def _conv3d(a):
    grid = a.device.compute_with_storage_grid_size()
    usual = {"math_fidelity": "HiFi4", "math_approx_mode": True, "fp32_dest_acc_en": True}
    return ttnn.experimental.conv3d(
        input_tensor=a.input,
        weight_tensor=a.weight,
        bias_tensor=a.bias,
        config=convert.config(
            ttnn.Conv3dConfig, a.conv3d_config, compute_with_storage_grid_size=grid
        ),
        output_channels=a.out_channels,
        compute_kernel_config=a.compute or convert.compute_config(usual),
        **a.named("device dtype kernel_size stride padding padding_mode groups"),
        **a.place,
    )


@_op("avg_pool2d max_pool2d max_pool2d_with_indices")
def _pool(a):
    padding = [a.padding[at] for at in (0, 2, 1, 3)] if len(a.padding) == 4 else a.padding
    sizes = a.batch_size, a.input_height, a.input_width, a.channels
    window = a.input, *sizes, a.kernel_size, a.stride, padding
    options = {
        "applied_shard_scheme": convert.memory_layout(a.applied_shard_scheme),
        "config_tensor_in_dram": bool(a.config_tensors_in_dram),
        **a.named("ceil_mode reallocate_halo_output"),
        **a.place,
    }
    if a.name == "avg_pool2d":
        return ttnn.avg_pool2d(*window, count_include_pad=a.count_include_pad, **options)
    return ttnn.max_pool2d(*window, a.dilation, return_indices=a.name != "max_pool2d", **options)


def _attention(a, *operands, names="is_causal scale sliding_window_size attention_sink", **options):
    if a.program_config:
        options["program_config"] = convert.config(ttnn.SDPAProgramConfig, a.program_config)
    if a.attention_mask is not None:
        options["attn_mask"] = a.attention_mask
    function = getattr(ttnn.transformer, a.name)
    return function(a.query, a.key, *operands, **a.named(names), **options, **a.place)


_calls("scaled_dot_product_attention", lambda a: _attention(a, a.value))
_calls(
    "scaled_dot_product_attention_decode",
    lambda a: _attention(a, a.value, cur_pos_tensor=a.cur_pos_tensor),
)
_calls(
    "paged_scaled_dot_product_attention_decode",
    lambda a: _attention(a, a.value, a.page_table, cur_pos_tensor=a.cur_pos_tensor),
)
_calls(
    "chunked_scaled_dot_product_attention",
    lambda a: _attention(
        a, a.value, a.page_table, names="scale", chunk_start_idx_tensor=a.chunk_start_idx
    ),
)
_calls(
    "flash_mla_prefill",
    lambda a: _attention(a, a.head_dim_v if a.value is None else a.value, names="is_causal scale"),
)


@_op("paged_flash_multi_latent_attention_decode")
def _latent_decode(a):
    grid = a.device.compute_with_storage_grid_size()
    program = ttnn.SDPAProgramConfig(
        compute_with_storage_grid_size=grid, q_chunk_size=0, k_chunk_size=32
    )
    operands = a.value, a.head_dim_v, a.page_table
    names = "is_causal scale attention_sink cur_pos_tensor"
    return _attention(a, *operands, names=names, program_config=program)


_calls("fill_cache", lambda a: ttnn.fill_cache(a.cache, a.input, a.batch_offset))
_calls(
    "update_cache", lambda a: ttnn.update_cache(a.cache, a.input, 0, batch_offset=a.batch_offset)
)
_calls(
    "paged_fill_cache",
    lambda a: ttnn.experimental.paged_fill_cache(
        a.cache, a.input, a.page_table, batch_idx_tensor=a.batch_idx_tensor
    ),
)
_calls(
    "paged_update_cache",
    lambda a: ttnn.experimental.paged_update_cache(
        a.cache, a.input, update_idxs_tensor=a.update_index, **a.named("share_cache page_table")
    ),
)
_calls("concatenate_heads", lambda a: ttnn.transformer.concatenate_heads(a.input, **a.place))
_calls("nlp_concat_heads", lambda a: ttnn.experimental.nlp_concat_heads(a.input, **a.place))
_calls(
    "rotary_embedding",
    lambda a: ttnn.experimental.rotary_embedding(
        a.input, a.cos_cache, a.sin_cache, a.token_index, compute_kernel_config=a.compute, **a.place
    ),
)
_calls(
    "split_query_key_value_and_split_heads",
    lambda a: ttnn.transformer.split_query_key_value_and_split_heads(
        a.input,
        a.kv_input,
        num_kv_heads=a.num_kv_heads or None,
        **a.named("num_heads transpose_key"),
        **a.place,
    ),
)


@_op("nlp_concat_heads_decode")
def _concat_heads_decode(a):
    spec, cores = a.input.is_sharded() and a.input.memory_config().shard_spec, None
    if spec and (
        len(spec.grid.ranges()) > 1 or spec.grid.ranges()[0].start != ttnn.CoreCoord(0, 0)
    ):
        cores = spec.grid
    options = {"num_heads": a.num_heads, "sub_core_grids": cores}
    return ttnn.experimental.nlp_concat_heads_decode(a.input, **options, **a.place)


@_op("nlp_create_qkv_heads_decode")
def _split_heads_decode(a):
    options = a.named("num_heads num_kv_heads overlap_qk_coregrid batch_offset slice_size")
    return ttnn.experimental.nlp_create_qkv_heads_decode(a.input, **options, **a.place)


@_op("rotary_embedding_llama")
def _rotary_llama(a):
    options = {"is_decode_mode": a.is_decode_mode, "compute_kernel_config": a.compute, **a.place}
    operands = a.input, a.cos_cache, a.sin_cache, a.trans_mat
    return ttnn.experimental.rotary_embedding_llama(*operands, **options)


@_op("global_avg_pool2d")
def _global_pool(a):
    batch, height, width, channels = a.input.shape
    window = [height, width], [1, 1], [0, 0]
    stored = {"dtype": a.dtype, "output_layout": a.layout, **a.place}
    pooled = ttnn.avg_pool2d(a.input, batch, height, width, channels, *window, **stored)
    return ttnn.reshape(pooled, [batch, 1, 1, channels], **a.place)


@_op("quantize dequantize requantize")
def _quantize(a):
    sides = ("in_", "out_") if a.name == "requantize" else ("",)
    steps = (getattr(a, side + name) for side in sides for name in ("scale", "zero_point"))
    return a.plain(a.input, *steps, **a.named("axis dtype"))


@_op("rms_norm_pre_all_gather layer_norm_pre_all_gather")
def _norm_statistics(a):
    residual = a.residual_input if a.residual is None else a.residual
    options = {"residual_input_tensor": residual, "compute_kernel_config": a.compute}
    return a.plain(a.input, dtype=a.dtype, **options)


@_op("layer_norm_post_all_gather")
def _norm_by_statistics(a):
    options = a.named("epsilon weight bias dtype")
    return a.plain(a.input, a.stats, **options, compute_kernel_config=a.compute)


_calls("dropout", lambda a: ttnn.experimental.dropout(a.input, a.prob, a.scale, a.seed))
