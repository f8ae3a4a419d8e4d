#dram = #ttnn.buffer_type<dram>
#l1 = #ttnn.buffer_type<l1>
#loc1 = loc("x")
#loc2 = loc("p1.2")
#system_memory = #ttnn.buffer_type<system_memory>
#ttnn_layout = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<2x1x!ttcore.tile<32x32, f32>, #dram>, <interleaved>>
#ttnn_layout1 = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<3x32xf32, #system_memory>>
#ttnn_layout2 = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #system_memory>>
#ttnn_layout3 = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #dram>, <interleaved>>
#ttnn_layout4 = #ttnn.ttnn_layout<(d0, d1) -> (d0, d1), <2x1>, memref<1x1x!ttcore.tile<32x32, f32>, #l1>, <height_sharded>, core_ranges = <[#ttnn.core_range<(0,0), (1,0)>]>>
#ttnn_layout5 = #ttnn.ttnn_layout<(d0) -> (0, d0), <1x1>, memref<1x1x!ttcore.tile<32x32, f32>, #dram>, <interleaved>>
module @layer attributes {ttcore.meshes = #ttcore.meshes<[<"mesh" = 1x1>]>} {
  ttcore.device_module {
    builtin.module @layer {
      func.func private @main_const_eval_0(%arg0: tensor<3x32xf32, #ttnn_layout1> loc(unknown)) -> tensor<3x32xf32, #ttnn_layout3> attributes {tt.function_type = "const_eval"} {
        %0 = "ttnn.get_device"() <{mesh_offset = #ttnn<mesh_offset 0x0>, mesh_shape = #ttnn<mesh_shape 1x1>}> : () -> !ttnn.device loc(#loc)
        %1 = "ttnn.to_layout"(%arg0) : (tensor<3x32xf32, #ttnn_layout1>) -> tensor<3x32xf32, #ttnn_layout2> loc(#loc)
        %2 = "ttnn.to_device"(%1, %0) : (tensor<3x32xf32, #ttnn_layout2>, !ttnn.device) -> tensor<3x32xf32, #ttnn_layout3> loc(#loc)
        "ttnn.deallocate"(%1) <{force = false}> : (tensor<3x32xf32, #ttnn_layout2>) -> () loc(#loc)
        return %2 : tensor<3x32xf32, #ttnn_layout3> loc(#loc)
      } loc(#loc)
      func.func @main(%arg0: tensor<64x32xf32, #ttnn_layout> loc("x"), %arg1: tensor<3x32xf32, #ttnn_layout1> {ttcore.argument_type = #ttcore.argument_type<parameter>, ttir.name = "fc.weight"} loc("p1.2")) -> (tensor<64x3xf32, #ttnn_layout> {jax.result_info = "result"}) attributes {tt.function_type = "forward_device"} {
        %0 = ttcore.load_cached(@main_const_eval_0, [%arg1]) : (tensor<3x32xf32, #ttnn_layout1>) -> tensor<3x32xf32, #ttnn_layout3> loc(#loc)
        %1 = "ttnn.get_device"() <{mesh_offset = #ttnn<mesh_offset 0x0>, mesh_shape = #ttnn<mesh_shape 1x1>}> : () -> !ttnn.device loc(#loc)
        %2 = "ttnn.constant"(%1) <{value = dense<[1.500000e+00, -2.000000e+00, 2.500000e-01]> : tensor<3xf32>}> : (!ttnn.device) -> tensor<3xf32, #ttnn_layout5> loc(#loc)
        %3 = "ttnn.to_memory_config"(%arg0) : (tensor<64x32xf32, #ttnn_layout>) -> tensor<64x32xf32, #ttnn_layout4> loc(#loc6)
        %4 = "ttnn.matmul"(%3, %0) <{compute_config = #ttnn.device_compute_kernel_config<math_fidelity = hifi4, fp32_dest_acc_en = true>, matmul_program_config = #ttnn.matmul_multi_core_reuse_multi_cast_1d_program_config<compute_with_storage_grid_size = #ttnn.core_coord<2, 1>, in0_block_w = 1, out_subblock_h = 1, out_subblock_w = 1, out_block_h = 1, out_block_w = 1, per_core_m = 1, per_core_n = 1, fuse_batch = true, mcast_in0 = false, gather_in0 = false, hop_cores = #ttnn.core_range_set<>, num_global_cb_receivers = 0, untilize_out = false>, transpose_a = false, transpose_b = true}> : (tensor<64x32xf32, #ttnn_layout4>, tensor<3x32xf32, #ttnn_layout3>) -> tensor<64x3xf32, #ttnn_layout> loc(#loc6)
        "ttnn.deallocate"(%3) <{force = false}> : (tensor<64x32xf32, #ttnn_layout4>) -> () loc(#loc6)
        %5 = "ttnn.add"(%4, %2) : (tensor<64x3xf32, #ttnn_layout>, tensor<3xf32, #ttnn_layout5>) -> tensor<64x3xf32, #ttnn_layout> loc(#loc7)
        %6 = "ttnn.relu"(%5) : (tensor<64x3xf32, #ttnn_layout>) -> tensor<64x3xf32, #ttnn_layout> loc(#loc4)
        return %6 : tensor<64x3xf32, #ttnn_layout> loc(#loc)
      } loc(#loc)
    } loc(#loc)
  } loc(#loc)
} loc(#loc)
#loc = loc(unknown)
#loc3 = loc("modèle.py":12:8)
#loc4 = loc("modèle.py":30:4 to :21)
#loc5 = loc(callsite(#loc3 at #loc4))
#loc6 = loc("fc/dot"(#loc5))
#loc7 = loc(fused[#loc6, "fc/bias"])
