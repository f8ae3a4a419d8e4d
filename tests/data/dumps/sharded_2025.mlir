// As compilers of late 2025 print a program whose inputs arrive sharded: x @ w, and -x.
#dram = #ttnn.buffer_type<dram>
#tiled = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #dram>, <interleaved>>
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
  func.func @main_const_eval_0(%arg0: tensor<8x3xf32, #tiled>) -> tensor<4x3xf32, #tiled> attributes {const_eval} {
    %0 = "ttnn.get_device"() <{mesh_offset = #ttnn<mesh_offset 0x0>, mesh_shape = #ttnn<mesh_shape 1x2>}> : () -> !ttnn.device
    %1 = "ttnn.mesh_shard"(%arg0, %0) <{shard_dims = array<i64: -1, 0>, shard_direction = #ttcore.shard_direction<full_to_shard>, shard_shape = array<i64: 2, 1>, shard_type = #ttcore.shard_type<identity>}> : (tensor<8x3xf32, #tiled>, !ttnn.device) -> tensor<4x3xf32, #tiled>
    return %1 : tensor<4x3xf32, #tiled>
  }
  func.func @main(%arg0: tensor<2x8xf32, #tiled> {ttir.name = "args_0"}, %arg1: tensor<8x3xf32, #tiled> {ttir.name = "w"}) -> (tensor<2x3xf32, #tiled>, tensor<2x8xf32, #tiled>) {
    %0 = ttcore.load_cached(@main_const_eval_0, [%arg1]) : (tensor<8x3xf32, #tiled>) -> tensor<4x3xf32, #tiled>
    %1 = "ttnn.get_device"() <{mesh_offset = #ttnn<mesh_offset 0x0>, mesh_shape = #ttnn<mesh_shape 1x2>}> : () -> !ttnn.device
    %2 = "ttnn.mesh_shard"(%arg0, %1) <{shard_dims = array<i64: -1, 1>, shard_direction = #ttcore.shard_direction<full_to_shard>, shard_shape = array<i64: 1, 2>, shard_type = #ttcore.shard_type<identity>}> : (tensor<2x8xf32, #tiled>, !ttnn.device) -> tensor<2x4xf32, #tiled>
    "ttnn.deallocate"(%arg0) <{force = false}> : (tensor<2x8xf32, #tiled>) -> ()
    %3 = "ttnn.matmul"(%2, %0) <{transpose_a = false, transpose_b = false}> : (tensor<2x4xf32, #tiled>, tensor<4x3xf32, #tiled>) -> tensor<2x3xf32, #tiled>
    %4 = "ttnn.all_reduce"(%3, %1) <{cluster_axis = 1 : ui32, reduce_type = #ttcore.reduce_type<sum>}> : (tensor<2x3xf32, #tiled>, !ttnn.device) -> tensor<2x3xf32, #tiled>
    %5 = "ttnn.full"(%1) <{dtype = #ttcore.supportedDataTypes<f32>, fill_value = -1.000000e+00 : f32, layout = #ttnn.layout<tile>, shape = #ttnn.shape<1x1>}> : (!ttnn.device) -> tensor<1x1xf32, #tiled>
    %6 = "ttnn.multiply"(%2, %5) <{dtype = #ttcore.supportedDataTypes<f32>}> : (tensor<2x4xf32, #tiled>, tensor<1x1xf32, #tiled>) -> tensor<2x4xf32, #tiled>
    "ttnn.deallocate"(%2) <{force = false}> : (tensor<2x4xf32, #tiled>) -> ()
    %7 = "ttnn.mesh_shard"(%6, %1) <{shard_dims = array<i64: -1, 1>, shard_direction = #ttcore.shard_direction<shard_to_full>, shard_shape = array<i64: 1, 2>, shard_type = #ttcore.shard_type<identity>}> : (tensor<2x4xf32, #tiled>, !ttnn.device) -> tensor<2x8xf32, #tiled>
    "ttnn.deallocate"(%6) <{force = false}> : (tensor<2x4xf32, #tiled>) -> ()
    return %4, %7 : tensor<2x3xf32, #tiled>, tensor<2x8xf32, #tiled>
  }
}
