func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.square"(%a0, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.exp2"(%a0, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.trunc"(%a0, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.frac"(%a0, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<4xf32>) -> (tensor<4xf32>) {
  %e0 = ttir.empty() : tensor<4xf32>
  %r0 = "ttir.signbit"(%a0, %e0) <{}> : (tensor<4xf32>, tensor<4xf32>) -> (tensor<4xf32>)
  return %r0 : tensor<4xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.softsign"(%a0, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.selu"(%a0, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<6xi32>, %a1: tensor<6xi32>) -> (tensor<6xi32>) {
  %e0 = ttir.empty() : tensor<6xi32>
  %r0 = "ttir.remainder"(%a0, %a1, %e0) <{}> : (tensor<6xi32>, tensor<6xi32>, tensor<6xi32>) -> (tensor<6xi32>)
  return %r0 : tensor<6xi32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>, %a1: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.remainder"(%a0, %a1, %e0) <{}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<6xi32>, %a1: tensor<6xi32>) -> (tensor<6xi32>) {
  %e0 = ttir.empty() : tensor<6xi32>
  %r0 = "ttir.right_shift"(%a0, %a1, %e0) <{}> : (tensor<6xi32>, tensor<6xi32>, tensor<6xi32>) -> (tensor<6xi32>)
  return %r0 : tensor<6xi32>
}
// -----
func.func @f(%a0: tensor<3xi8>, %a1: tensor<3xi8>) -> (tensor<3xi8>) {
  %e0 = ttir.empty() : tensor<3xi8>
  %r0 = "ttir.add"(%a0, %a1, %e0) <{}> : (tensor<3xi8>, tensor<3xi8>, tensor<3xi8>) -> (tensor<3xi8>)
  return %r0 : tensor<3xi8>
}
// -----
func.func @f(%a0: tensor<4xi1>, %a1: tensor<4xi1>) -> (tensor<4xi1>) {
  %e0 = ttir.empty() : tensor<4xi1>
  %r0 = "ttir.add"(%a0, %a1, %e0) <{}> : (tensor<4xi1>, tensor<4xi1>, tensor<4xi1>) -> (tensor<4xi1>)
  return %r0 : tensor<4xi1>
}
// -----
func.func @f(%a0: tensor<4xi1>, %a1: tensor<4xi1>) -> (tensor<4xi1>) {
  %e0 = ttir.empty() : tensor<4xi1>
  %r0 = "ttir.bitwise_xor"(%a0, %a1, %e0) <{}> : (tensor<4xi1>, tensor<4xi1>, tensor<4xi1>) -> (tensor<4xi1>)
  return %r0 : tensor<4xi1>
}
// -----
func.func @f(%a0: tensor<4xi1>) -> (tensor<4xi1>) {
  %e0 = ttir.empty() : tensor<4xi1>
  %r0 = "ttir.bitwise_not"(%a0, %e0) <{}> : (tensor<4xi1>, tensor<4xi1>) -> (tensor<4xi1>)
  return %r0 : tensor<4xi1>
}
// -----
func.func @f(%a0: tensor<3xi8>, %a1: tensor<3xi8>) -> (tensor<3xi8>) {
  %e0 = ttir.empty() : tensor<3xi8>
  %r0 = "ttir.logical_right_shift"(%a0, %a1, %e0) <{}> : (tensor<3xi8>, tensor<3xi8>, tensor<3xi8>) -> (tensor<3xi8>)
  return %r0 : tensor<3xi8>
}
// -----
func.func @f(%a0: tensor<3xf32>) -> (tensor<3xi32>) {
  %e0 = ttir.empty() : tensor<3xi32>
  %r0 = "ttir.typecast"(%a0, %e0) <{}> : (tensor<3xf32>, tensor<3xi32>) -> (tensor<3xi32>)
  return %r0 : tensor<3xi32>
}
// -----
func.func @f(%a0: tensor<3xi32>) -> (tensor<3xi8>) {
  %e0 = ttir.empty() : tensor<3xi8>
  %r0 = "ttir.typecast"(%a0, %e0) <{}> : (tensor<3xi32>, tensor<3xi8>) -> (tensor<3xi8>)
  return %r0 : tensor<3xi8>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<i32>) {
  %e0 = ttir.empty() : tensor<i32>
  %r0 = "ttir.get_dimension_size"(%a0, %e0) <{dimension = 2}> : (tensor<2x3x12xf32>, tensor<i32>) -> (tensor<i32>)
  return %r0 : tensor<i32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.sum"(%a0, %e0) <{keep_dim = false, dim_arg = []}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x1x12xi64>) {
  %e0 = ttir.empty() : tensor<2x1x12xi64>
  %r0 = "ttir.argmax"(%a0, %e0) <{keep_dim = true, dim_arg = [1]}> : (tensor<2x3x12xf32>, tensor<2x1x12xi64>) -> (tensor<2x1x12xi64>)
  return %r0 : tensor<2x1x12xi64>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.reverse"(%a0, %e0) <{dimensions = array<i64: 0, 2>}> : (tensor<2x3x12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x3xf32>) {
  %e0 = ttir.empty() : tensor<2x3x3xf32>
  %r0 = "ttir.index"(%a0, %e0) <{dim = 2, begin = 1, end = 9, step = 3}> : (tensor<2x3x12xf32>, tensor<2x3x3xf32>) -> (tensor<2x3x3xf32>)
  return %r0 : tensor<2x3x3xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x6xf32>) {
  %e0 = ttir.empty() : tensor<2x3x6xf32>
  %r0 = "ttir.index_select"(%a0, %e0) <{dim = -1, begin = 1, length = 2, stride = 4}> : (tensor<2x3x12xf32>, tensor<2x3x6xf32>) -> (tensor<2x3x6xf32>)
  return %r0 : tensor<2x3x6xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<4x6x3xf32>) {
  %e0 = ttir.empty() : tensor<4x6x3xf32>
  %r0 = "ttir.rearrange"(%a0, %e0) <{pattern = "b c (h w) -> w (c b) h"}> : (tensor<2x3x12xf32>, tensor<4x6x3xf32>) -> (tensor<4x6x3xf32>)
  return %r0 : tensor<4x6x3xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>) -> (tensor<2x3x13xf32>) {
  %e0 = ttir.empty() : tensor<2x3x13xf32>
  %r0 = "ttir.pad"(%a0, %e0) <{padding = array<i32: 0, 0, 1, -1, -2, 3>, value = 7.0 : f32}> : (tensor<2x3x12xf32>, tensor<2x3x13xf32>) -> (tensor<2x3x13xf32>)
  return %r0 : tensor<2x3x13xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>, %a1: tensor<12xf32>) -> (tensor<2x3x12xf32>) {
  %e0 = ttir.empty() : tensor<2x3x12xf32>
  %r0 = "ttir.rms_norm"(%a0, %a1, %e0) <{normalized_shape = array<i64: 12>, operandSegmentSizes = array<i32: 1, 0, 1>}> : (tensor<2x3x12xf32>, tensor<12xf32>, tensor<2x3x12xf32>) -> (tensor<2x3x12xf32>)
  return %r0 : tensor<2x3x12xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>, %a1: tensor<4xf32>, %a2: tensor<4xf32>) -> (tensor<2x4x6x5xf32>) {
  %e0 = ttir.empty() : tensor<2x4x6x5xf32>
  %r0 = "ttir.group_norm"(%a0, %a1, %a2, %e0) <{num_groups = 2, channel_dim = 1, operandSegmentSizes = array<i32: 1, 0, 1, 1>}> : (tensor<2x4x6x5xf32>, tensor<4xf32>, tensor<4xf32>, tensor<2x4x6x5xf32>) -> (tensor<2x4x6x5xf32>)
  return %r0 : tensor<2x4x6x5xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>, %a1: tensor<6xf32>, %a2: tensor<6xf32>, %a3: tensor<6xf32>, %a4: tensor<6xf32>) -> (tensor<2x4x6x5xf32>, tensor<6xf32>, tensor<6xf32>) {
  %e0 = ttir.empty() : tensor<2x4x6x5xf32>
  %e1 = ttir.empty() : tensor<6xf32>
  %e2 = ttir.empty() : tensor<6xf32>
  %r0, %r1, %r2 = "ttir.batch_norm_training"(%a0, %a1, %a2, %a3, %a4, %e0, %e1, %e2) <{epsilon = 0.5 : f32, dimension = 2, momentum = 0.25 : f32}> : (tensor<2x4x6x5xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<6xf32>, tensor<2x4x6x5xf32>, tensor<6xf32>, tensor<6xf32>) -> (tensor<2x4x6x5xf32>, tensor<6xf32>, tensor<6xf32>)
  return %r0, %r1, %r2 : tensor<2x4x6x5xf32>, tensor<6xf32>, tensor<6xf32>
}
// -----
func.func @f(%a0: tensor<2x3x12xf32>, %a1: tensor<4x3x3xf32>) -> (tensor<2x4x6xf32>) {
  %e0 = ttir.empty() : tensor<2x4x6xf32>
  %r0 = "ttir.conv1d"(%a0, %a1, %e0) <{stride = 2, padding = array<i32: 1, 2>, dilation = 2, groups = 1, channel_dim = 1, length_dim = 2}> : (tensor<2x3x12xf32>, tensor<4x3x3xf32>, tensor<2x4x6xf32>) -> (tensor<2x4x6xf32>)
  return %r0 : tensor<2x4x6xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>, %a1: tensor<6x2x3x2xf32>, %a2: tensor<1x6x1x1xf32>) -> (tensor<2x6x7x7xf32>) {
  %e0 = ttir.empty() : tensor<2x6x7x7xf32>
  %r0 = "ttir.conv2d"(%a0, %a1, %a2, %e0) <{stride = 1, padding = array<i32: 1, 0, 2, 3>, dilation = 1, groups = 2, batch_dim = 0, channel_dim = 1, height_dim = 2, width_dim = 3}> : (tensor<2x4x6x5xf32>, tensor<6x2x3x2xf32>, tensor<1x6x1x1xf32>, tensor<2x6x7x7xf32>) -> (tensor<2x6x7x7xf32>)
  return %r0 : tensor<2x6x7x7xf32>
}
// -----
func.func @f(%a0: tensor<1x3x6x4x2xf32>, %a1: tensor<5x2x2x3x2xf32>) -> (tensor<1x4x2x5x5xf32>) {
  %e0 = ttir.empty() : tensor<1x4x2x5x5xf32>
  %r0 = "ttir.conv3d"(%a0, %a1, %e0) <{stride = array<i32: 1, 2, 1>, padding = array<i32: 1, 0, 1>, groups = 1}> : (tensor<1x3x6x4x2xf32>, tensor<5x2x2x3x2xf32>, tensor<1x4x2x5x5xf32>) -> (tensor<1x4x2x5x5xf32>)
  return %r0 : tensor<1x4x2x5x5xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>, %a1: tensor<4x3x3x2xf32>) -> (tensor<2x6x12x11xf32>) {
  %e0 = ttir.empty() : tensor<2x6x12x11xf32>
  %r0 = "ttir.conv_transpose2d"(%a0, %a1, %e0) <{stride = 2, padding = array<i32: 1, 0>, output_padding = 1, dilation = 1, groups = 2, batch_dim = 0, channel_dim = 1, height_dim = 2, width_dim = 3}> : (tensor<2x4x6x5xf32>, tensor<4x3x3x2xf32>, tensor<2x6x12x11xf32>) -> (tensor<2x6x12x11xf32>)
  return %r0 : tensor<2x6x12x11xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>) -> (tensor<2x4x7x5xf32>) {
  %e0 = ttir.empty() : tensor<2x4x7x5xf32>
  %r0 = "ttir.max_pool2d"(%a0, %e0) <{kernel_height = 2, kernel_width = 3, stride = 1, dilation = 1, padding = 1, ceil_mode = false, channel_last = 0}> : (tensor<2x4x6x5xf32>, tensor<2x4x7x5xf32>) -> (tensor<2x4x7x5xf32>)
  return %r0 : tensor<2x4x7x5xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>) -> (tensor<2x8x6x5xf32>) {
  %e0 = ttir.empty() : tensor<2x8x6x5xf32>
  %r0 = "ttir.upsample2d"(%a0, %e0) <{scale_factor = array<i32: 2, 1>}> : (tensor<2x4x6x5xf32>, tensor<2x8x6x5xf32>) -> (tensor<2x8x6x5xf32>)
  return %r0 : tensor<2x8x6x5xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>, %a1: tensor<1x4x3x5xf32>) -> (tensor<2x4x6x5xf32>) {
  %e0 = ttir.empty() : tensor<2x4x6x5xf32>
  %r0 = "ttir.fill_cache"(%a0, %a1, %e0) <{batch_offset = 1}> : (tensor<2x4x6x5xf32>, tensor<1x4x3x5xf32>, tensor<2x4x6x5xf32>) -> (tensor<2x4x6x5xf32>)
  return %r0 : tensor<2x4x6x5xf32>
}
// -----
func.func @f(%a0: tensor<2x4x6x5xf32>, %a1: tensor<2x4x7x5xf32>, %a2: tensor<2x4x7x5xf32>, %a3: tensor<1x4x1x1xf32>) -> (tensor<2x4x6x5xf32>) {
  %e0 = ttir.empty() : tensor<2x4x6x5xf32>
  %r0 = "ttir.scaled_dot_product_attention"(%a0, %a1, %a2, %a3, %e0) <{is_causal = false, scale = 0.5 : f32, operandSegmentSizes = array<i32: 1, 1, 1, 0, 1>}> : (tensor<2x4x6x5xf32>, tensor<2x4x7x5xf32>, tensor<2x4x7x5xf32>, tensor<1x4x1x1xf32>, tensor<2x4x6x5xf32>) -> (tensor<2x4x6x5xf32>)
  return %r0 : tensor<2x4x6x5xf32>
}
// -----
func.func @f(%a0: tensor<3x4xf32>, %a1: tensor<3x4xf32>, %a2: tensor<3x4xf32>, %a3: tensor<3x4xf32>) -> (tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>) {
  %e0 = ttir.empty() : tensor<3x4xf32>
  %e1 = ttir.empty() : tensor<3x4xf32>
  %e2 = ttir.empty() : tensor<3x4xf32>
  %r0, %r1, %r2 = "ttir.adamw"(%a0, %a1, %a2, %a3, %e0, %e1, %e2) <{lr = 0.5, beta1 = 0.5, beta2 = 0.75, beta1_pow = 0.5, beta2_pow = 0.75, epsilon = 1.0, weight_decay = 0.0}> : (tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>) -> (tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>)
  return %r0, %r1, %r2 : tensor<3x4xf32>, tensor<3x4xf32>, tensor<3x4xf32>
}
// -----
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x2>]>} {
func.func @f(%a0: tensor<2x6xf32>) -> (tensor<2x6xf32>) {
  %r0 = "ttir.collective_permute"(%a0) <{source_target_pairs = dense<[[0, 3], [3, 1], [2, 2]]> : tensor<3x2xi64>}> : (tensor<2x6xf32>) -> (tensor<2x6xf32>)
  return %r0 : tensor<2x6xf32>
}
}
// -----
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x2>]>} {
func.func @f(%a0: tensor<2x6xf32>) -> (tensor<2x6xf32>) {
  %r0 = "ttir.collective_broadcast"(%a0) <{replica_groups = dense<[[0, 2], [3, 1]]> : tensor<2x2xi64>}> : (tensor<2x6xf32>) -> (tensor<2x6xf32>)
  return %r0 : tensor<2x6xf32>
}
}
// -----
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x2>]>} {
func.func @f(%a0: tensor<2x6xf32>) -> (tensor<4x3xf32>) {
  %r0 = "ttir.all_to_all"(%a0) <{split_dim = 1, concat_dim = 0, split_count = 2, replica_groups = dense<[[0, 2], [3, 1]]> : tensor<2x2xi64>}> : (tensor<2x6xf32>) -> (tensor<4x3xf32>)
  return %r0 : tensor<4x3xf32>
}
}
// -----
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x2>]>} {
func.func @f(%a0: tensor<2x6xf32>) -> (tensor<2x6xf32>) {
  %r0 = "ttir.all_reduce"(%a0) <{reduce_type = #ttcore.reduce_type<max>, cluster_axis = 0}> : (tensor<2x6xf32>) -> (tensor<2x6xf32>)
  return %r0 : tensor<2x6xf32>
}
}
// -----
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 2x2>]>} {
func.func @f(%a0: tensor<2x6xf32>) -> (tensor<2x6xf32>) {
  %r0 = "ttir.distributed_layer_norm"(%a0) <{cluster_axis = 1}> : (tensor<2x6xf32>) -> (tensor<2x6xf32>)
  return %r0 : tensor<2x6xf32>
}
}
// -----
func.func @f() -> tensor<2xi1> {
  %0 = "ttir.constant"() <{value = dense<[true, false]> : tensor<2xi1>}> : () -> tensor<2xi1>
  return %0 : tensor<2xi1>
}
// -----
func.func @f() -> tensor<2xi64> {
  %0 = "ttir.constant"() <{value = dense<[-3, 9223372036854775807]> : tensor<2xi64>}> : () -> tensor<2xi64>
  return %0 : tensor<2xi64>
}
// -----
func.func @f() -> tensor<2xui32> {
  %0 = "ttir.constant"() <{value = dense<4294967295> : tensor<2xui32>}> : () -> tensor<2xui32>
  return %0 : tensor<2xui32>
}
// -----
func.func @f() -> tensor<2xbf16> {
  %0 = "ttir.constant"() <{value = dense<0xFF80> : tensor<2xbf16>}> : () -> tensor<2xbf16>
  return %0 : tensor<2xbf16>
}
// -----
func.func @f() -> tensor<2xf64> {
  %0 = "ttir.constant"() <{value = dense<[1.0e-01, -1.0e+308]> : tensor<2xf64>}> : () -> tensor<2xf64>
  return %0 : tensor<2xf64>
}
// -----
func.func @f() -> tensor<2xi8> {
  %0 = "ttir.constant"() <{value = dense<[-128, 1]> : tensor<2xi8>}> : () -> tensor<2xi8>
  return %0 : tensor<2xi8>
}
// -----
func.func @f() -> tensor<0xf32> {
  %0 = "ttir.constant"() <{value = dense<> : tensor<0xf32>}> : () -> tensor<0xf32>
  return %0 : tensor<0xf32>
}
// -----
func.func @f(%x: tensor<2xf32>) -> (tensor<2x!quant.uniform<i8:f32:0, {0.5:1, 0.25}>>, tensor<2x!quant.uniform<i8:f32, 2.0:-3>>, tensor<2xf32>) {
  %0 = "ttir.quantize"(%x) : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32:0, {0.5:1, 0.25}>>
  %1 = "ttir.multiply"(%0, %0) : (tensor<2x!quant.uniform<i8:f32:0, {0.5:1, 0.25}>>, tensor<2x!quant.uniform<i8:f32:0, {0.5:1, 0.25}>>) -> tensor<2x!quant.uniform<i8:f32, 2.0:-3>>
  %2 = "ttir.dequantize"(%1) : (tensor<2x!quant.uniform<i8:f32, 2.0:-3>>) -> tensor<2xf32>
  return %0, %1, %2 : tensor<2x!quant.uniform<i8:f32:0, {0.5:1, 0.25}>>, tensor<2x!quant.uniform<i8:f32, 2.0:-3>>, tensor<2xf32>
}
// -----
func.func @f(%a0: tensor<3x4x5x2xf32>, %a1: tensor<2x2x1x1xi32>) -> (tensor<2x2x1xf32>) {
  %e0 = ttir.empty() : tensor<2x2x1xf32>
  %r0 = "ttir.gather"(%a0, %a1, %e0) <{offset_dims = array<i64>, collapsed_slice_dims = array<i64: 0, 1, 2>, start_index_map = array<i64: 1>, operand_batching_dims = array<i64: 3>, start_indices_batching_dims = array<i64: 1>, slice_sizes = array<i64: 1, 1, 1, 1>, index_vector_dim = 3}> : (tensor<3x4x5x2xf32>, tensor<2x2x1x1xi32>, tensor<2x2x1xf32>) -> (tensor<2x2x1xf32>)
  return %r0 : tensor<2x2x1xf32>
}
// -----
func.func @f(%a0: tensor<3x4x5x2xf32>, %a1: tensor<2x2x1x1xi32>, %a2: tensor<2x2x1xf32>) -> (tensor<3x4x5x2xf32>) {
  %e0 = ttir.empty() : tensor<3x4x5x2xf32>
  %r0 = "ttir.scatter"(%a0, %a1, %a2, %e0) <{update_window_dims = array<i32>, inserted_window_dims = array<i32: 0, 1, 2>, scatter_dims_to_operand_dims = array<i32: 1>, input_batching_dims = array<i32: 3>, scatter_indices_batching_dims = array<i32: 1>, index_vector_dim = 3}> : (tensor<3x4x5x2xf32>, tensor<2x2x1x1xi32>, tensor<2x2x1xf32>, tensor<3x4x5x2xf32>) -> (tensor<3x4x5x2xf32>)
  return %r0 : tensor<3x4x5x2xf32>
}
// -----
func.func @f(%a0: tensor<6x2x4xf32>, %a1: tensor<2x6x2xf32>) -> (tensor<6x7x2xf32>) {
  %e0 = ttir.empty() : tensor<6x7x2xf32>
  %r0 = "ttir.convolution"(%a0, %a1, %e0) <{convolution_layout = #ttir<convolution_layout input_batch = 1, input_feature = 2, input_spatial_dimensions = 0, kernel_output_feature = 1, kernel_input_feature = 2, kernel_spatial_dimensions = 0, output_batch = 2, output_feature = 0, output_spatial_dimensions = 1>, feature_group_count = 2, batch_group_count = 1, window_reversal = array<i1: false>, window_strides = array<i64: 2>, input_dilation = array<i64: 2>, weight_dilation = array<i64: 1>, padding = array<i64: 1, 2>}> : (tensor<6x2x4xf32>, tensor<2x6x2xf32>, tensor<6x7x2xf32>) -> (tensor<6x7x2xf32>)
  return %r0 : tensor<6x7x2xf32>
}
// -----
func.func @f(%a0: tensor<7xf32>) -> (tensor<4xf32>) {
  %e0 = ttir.empty() : tensor<4xf32>
  %r0 = "ttir.pooling"(%a0, %e0) <{window_dimensions = array<i64: 3>, window_strides = array<i64: 2>, window_dilations = array<i64: 1>, base_dilations = array<i64: 1>, padding = array<i64: 1, 2>, pooling_method = #ttir<pooling_method Max>}> : (tensor<7xf32>, tensor<4xf32>) -> (tensor<4xf32>)
  return %r0 : tensor<4xf32>
}
// -----
func.func @f(%n: tensor<i32>) -> tensor<i32> {
  %0 = "ttcore.while_loop"(%n) <{body_program = @g, initial = #ttcore.loop_bound<0>, limit = #ttcore.loop_bound<2>, output_indices = array<i32: 0>, state_count = 1 : i32, step = #ttcore.loop_bound<1>}> : (tensor<i32>) -> tensor<i32>
  %1 = "ttcore.case"(%n, %0) <{branch_programs = [@g, @g]}> : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %2 = "ttcore.composite"(%1) <{composite_name = "twice", decomposition = @g}> : (tensor<i32>) -> tensor<i32>
  return %2 : tensor<i32>
}
func.func private @g(%n: tensor<i32>) -> tensor<i32> {
  %0 = "ttir.add"(%n, %n) : (tensor<i32>, tensor<i32>) -> tensor<i32>
  %1 = ttir.empty() : tensor<i32>
  %2 = ttir.to_layout %0, %1 : tensor<i32> into tensor<i32> -> tensor<i32>
  return %2 : tensor<i32>
}
// -----
module attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x2>]>} {
func.func @f(%x: tensor<4x2xf32>, %w: tensor<2x6xf32>) -> tensor<4x6xf32> {
  %0 = "ttir.mesh_shard"(%w) <{shard_dims = array<i64: -1, 1>, shard_direction = #ttcore.shard_direction<full_to_shard>, shard_shape = array<i64: 1, 2>, shard_type = #ttcore.shard_type<identity>}> : (tensor<2x6xf32>) -> tensor<2x3xf32>
  %1 = "ttir.dot_general"(%x, %0) <{batch_dims_lhs = array<i64>, batch_dims_rhs = array<i64>, contract_dims_lhs = array<i64: 1>, contract_dims_rhs = array<i64: 0>}> : (tensor<4x2xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  %2 = "ttir.arange"() <{arange_dimension = 1 : i64, end = 3 : si64, start = 0 : si64, step = 1 : si64}> : () -> tensor<4x3xf32>
  %3 = "ttir.add"(%1, %2) : (tensor<4x3xf32>, tensor<4x3xf32>) -> tensor<4x3xf32>
  %4 = "ttir.mesh_shard"(%3) <{shard_dims = array<i64: -1, 1>, shard_direction = #ttcore.shard_direction<shard_to_full>, shard_shape = array<i64: 1, 2>, shard_type = #ttcore.shard_type<devices>}> : (tensor<4x3xf32>) -> tensor<4x6xf32>
  return %4 : tensor<4x6xf32>
}
}
