#map = affine_map<(d0, d1, d2) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0) -> (d0)>
#map3 = affine_map<(d0, d1) -> (d1)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d0, 0, 0, 0)>
#map6 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, 0)>
#map7 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map8 = affine_map<(d0, d1, d2, d3) -> (0, 0, 0, d3)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, d1, 0, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map11 = affine_map<(d0, d1, d2, d3) -> ()>
#map12 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map13 = affine_map<(d0, d1, d2) -> (d2)>
#map14 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, d3)>
#map15 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map16 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map17 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map18 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<128x64xbf16> {fp8.name = "params.model.embed_tokens.weight"}, %arg1: tensor<64x64xbf16> {fp8.name = "params.model.layers.0.self_attn.q_proj.weight"}, %arg2: tensor<32x64xbf16> {fp8.name = "params.model.layers.0.self_attn.k_proj.weight"}, %arg3: tensor<32x64xbf16> {fp8.name = "params.model.layers.0.self_attn.v_proj.weight"}, %arg4: tensor<64x64xbf16> {fp8.name = "params.model.layers.0.self_attn.o_proj.weight"}, %arg5: tensor<96x64xbf16> {fp8.name = "params.model.layers.0.mlp.gate_proj.weight"}, %arg6: tensor<96x64xbf16> {fp8.name = "params.model.layers.0.mlp.up_proj.weight"}, %arg7: tensor<64x96xbf16> {fp8.name = "params.model.layers.0.mlp.down_proj.weight"}, %arg8: tensor<64xbf16> {fp8.name = "params.model.layers.0.input_layernorm.weight"}, %arg9: tensor<64xbf16> {fp8.name = "params.model.layers.0.post_attention_layernorm.weight"}, %arg10: tensor<64x64xbf16> {fp8.name = "params.model.layers.1.self_attn.q_proj.weight"}, %arg11: tensor<32x64xbf16> {fp8.name = "params.model.layers.1.self_attn.k_proj.weight"}, %arg12: tensor<32x64xbf16> {fp8.name = "params.model.layers.1.self_attn.v_proj.weight"}, %arg13: tensor<64x64xbf16> {fp8.name = "params.model.layers.1.self_attn.o_proj.weight"}, %arg14: tensor<96x64xbf16> {fp8.name = "params.model.layers.1.mlp.gate_proj.weight"}, %arg15: tensor<96x64xbf16> {fp8.name = "params.model.layers.1.mlp.up_proj.weight"}, %arg16: tensor<64x96xbf16> {fp8.name = "params.model.layers.1.mlp.down_proj.weight"}, %arg17: tensor<64xbf16> {fp8.name = "params.model.layers.1.input_layernorm.weight"}, %arg18: tensor<64xbf16> {fp8.name = "params.model.layers.1.post_attention_layernorm.weight"}, %arg19: tensor<64xbf16> {fp8.name = "params.model.norm.weight"}, %arg20: tensor<128x64xbf16> {fp8.name = "params.lm_head.weight"}, %arg21: tensor<8xbf16> {fp8.name = "buffers.model.rotary_emb.inv_freq"}, %arg22: tensor<8xbf16> {fp8.name = "buffers.model.rotary_emb.original_inv_freq"}, %arg23: tensor<3x16xi64> {fp8.name = "inputs.0"}) -> (tensor<3x16x128xbf16> {fp8.name = "outputs.logits"}) {
    %c0_i64 = arith.constant 0 : i64
    %c2_i64 = arith.constant 2 : i64
    %c3_i64 = arith.constant 3 : i64
    %c1_i64 = arith.constant 1 : i64
    %c16_i64 = arith.constant 16 : i64
    %c128 = arith.constant 128 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %true = arith.constant true
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<3x4x16x16xf32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<bf16>
    %cst_4 = arith.constant dense<0xFF80> : tensor<bf16>
    %cst_5 = arith.constant dense<true> : tensor<i1>
    %cst_6 = arith.constant 0xFFF0000000000000 : f64
    %cst_7 = arith.constant 9.9999999999999995E-7 : f64
    %cst_8 = arith.constant 6.400000e+01 : f32
    %cst_9 = arith.constant 5.000000e-01 : f32
    %0 = tensor.empty() : tensor<3x16x64xbf16>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg23 : tensor<3x16xi64>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: i64, %out: bf16):
      %225 = arith.index_cast %in : i64 to index
      %226 = linalg.index 2 : index
      %227 = arith.cmpi slt, %225, %c128 : index
      cf.assert %227, "index must be smaller than dim size"
      %228 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %228, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg0[%225, %226] : tensor<128x64xbf16>
      linalg.yield %extracted : bf16
    } -> tensor<3x16x64xbf16>
    %2 = tensor.empty() : tensor<16xi64>
    %3 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%2 : tensor<16xi64>) {
    ^bb0(%out: i64):
      %225 = linalg.index 0 : index
      %226 = arith.index_cast %225 : index to i64
      linalg.yield %226 : i64
    } -> tensor<16xi64>
    %4 = tensor.empty() : tensor<3x16xi64>
    %5 = linalg.generic {indexing_maps = [#map3, #map4], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<16xi64>) outs(%4 : tensor<3x16xi64>) {
    ^bb0(%in: i64, %out: i64):
      linalg.yield %in : i64
    } -> tensor<3x16xi64>
    %extracted_slice = tensor.extract_slice %5[0, 0] [3, 1] [1, 1] : tensor<3x16xi64> to tensor<3x1xi64>
    %6 = tensor.empty() : tensor<3x1xi64>
    %7 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice : tensor<3x1xi64>) outs(%6 : tensor<3x1xi64>) {
    ^bb0(%in: i64, %out: i64):
      %225 = arith.subi %in, %c1_i64 : i64
      linalg.yield %225 : i64
    } -> tensor<3x1xi64>
    %concat = tensor.concat dim(1) %7, %5 : (tensor<3x1xi64>, tensor<3x16xi64>) -> tensor<3x17xi64>
    %extracted_slice_10 = tensor.extract_slice %concat[0, 0] [3, 16] [1, 1] : tensor<3x17xi64> to tensor<3x16xi64>
    %extracted_slice_11 = tensor.extract_slice %concat[0, 1] [3, 16] [1, 1] : tensor<3x17xi64> to tensor<3x16xi64>
    %8 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_11, %extracted_slice_10 : tensor<3x16xi64>, tensor<3x16xi64>) outs(%4 : tensor<3x16xi64>) {
    ^bb0(%in: i64, %in_95: i64, %out: i64):
      %225 = arith.subi %in, %in_95 : i64
      linalg.yield %225 : i64
    } -> tensor<3x16xi64>
    %9 = tensor.empty() : tensor<3x16xi1>
    %10 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%8 : tensor<3x16xi64>) outs(%9 : tensor<3x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %225 = arith.cmpi ne, %in, %c1_i64 : i64
      linalg.yield %225 : i1
    } -> tensor<3x16xi1>
    %11 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%10 : tensor<3x16xi1>) outs(%4 : tensor<3x16xi64>) {
    ^bb0(%in: i1, %out: i64):
      %225 = arith.extui %in : i1 to i64
      linalg.yield %225 : i64
    } -> tensor<3x16xi64>
    %12 = linalg.fill ins(%c0_i64 : i64) outs(%4 : tensor<3x16xi64>) -> tensor<3x16xi64>
    %13 = tensor.empty() : tensor<3xi64>
    %14 = linalg.fill ins(%c0_i64 : i64) outs(%13 : tensor<3xi64>) -> tensor<3xi64>
    %15:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%11 : tensor<3x16xi64>) outs(%12, %14 : tensor<3x16xi64>, tensor<3xi64>) {
    ^bb0(%arg24: i64, %arg25: i64):
      %225 = arith.addi %arg24, %arg25 : i64
      tm_tensor.yield %225 : i64
    } -> tensor<3x16xi64>, tensor<3xi64>
    %16 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%13 : tensor<3xi64>) {
    ^bb0(%out: i64):
      %225 = linalg.index 0 : index
      %226 = arith.index_cast %225 : index to i64
      linalg.yield %226 : i64
    } -> tensor<3xi64>
    %expanded = tensor.expand_shape %16 [[0, 1, 2, 3]] output_shape [3, 1, 1, 1] : tensor<3xi64> into tensor<3x1x1x1xi64>
    %expanded_12 = tensor.expand_shape %3 [[0, 1, 2, 3]] output_shape [1, 1, 16, 1] : tensor<16xi64> into tensor<1x1x16x1xi64>
    %expanded_13 = tensor.expand_shape %3 [[0, 1, 2, 3]] output_shape [1, 1, 1, 16] : tensor<16xi64> into tensor<1x1x1x16xi64>
    %17 = tensor.empty() : tensor<3x1x16x1xi64>
    %18 = linalg.generic {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded, %expanded_12 : tensor<3x1x1x1xi64>, tensor<1x1x16x1xi64>) outs(%17 : tensor<3x1x16x1xi64>) {
    ^bb0(%in: i64, %in_95: i64, %out: i64):
      %225 = arith.cmpi slt, %in, %c0_i64 : i64
      %226 = arith.addi %in, %c3_i64 : i64
      %227 = arith.select %225, %226, %in : i64
      %228 = arith.index_cast %227 : i64 to index
      %229 = arith.cmpi slt, %in_95, %c0_i64 : i64
      %230 = arith.addi %in_95, %c16_i64 : i64
      %231 = arith.select %229, %230, %in_95 : i64
      %232 = arith.index_cast %231 : i64 to index
      %extracted = tensor.extract %5[%228, %232] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x16x1xi64>
    %19 = tensor.empty() : tensor<3x1x1x16xi64>
    %20 = linalg.generic {indexing_maps = [#map5, #map8, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded, %expanded_13 : tensor<3x1x1x1xi64>, tensor<1x1x1x16xi64>) outs(%19 : tensor<3x1x1x16xi64>) {
    ^bb0(%in: i64, %in_95: i64, %out: i64):
      %225 = arith.cmpi slt, %in, %c0_i64 : i64
      %226 = arith.addi %in, %c3_i64 : i64
      %227 = arith.select %225, %226, %in : i64
      %228 = arith.index_cast %227 : i64 to index
      %229 = arith.cmpi slt, %in_95, %c0_i64 : i64
      %230 = arith.addi %in_95, %c16_i64 : i64
      %231 = arith.select %229, %230, %in_95 : i64
      %232 = arith.index_cast %231 : i64 to index
      %extracted = tensor.extract %5[%228, %232] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x1x16xi64>
    %21 = tensor.empty() : tensor<3x1x16x16xi1>
    %22 = linalg.generic {indexing_maps = [#map9, #map10, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%20, %18 : tensor<3x1x1x16xi64>, tensor<3x1x16x1xi64>) outs(%21 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i64, %in_95: i64, %out: i1):
      %225 = arith.cmpi sle, %in, %in_95 : i64
      linalg.yield %225 : i1
    } -> tensor<3x1x16x16xi1>
    %23 = linalg.generic {indexing_maps = [#map11, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_5, %22 : tensor<i1>, tensor<3x1x16x16xi1>) outs(%21 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i1, %in_95: i1, %out: i1):
      %225 = arith.andi %in, %in_95 : i1
      linalg.yield %225 : i1
    } -> tensor<3x1x16x16xi1>
    %24 = linalg.generic {indexing_maps = [#map5, #map6, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded, %expanded_12 : tensor<3x1x1x1xi64>, tensor<1x1x16x1xi64>) outs(%17 : tensor<3x1x16x1xi64>) {
    ^bb0(%in: i64, %in_95: i64, %out: i64):
      %225 = arith.cmpi slt, %in, %c0_i64 : i64
      %226 = arith.addi %in, %c3_i64 : i64
      %227 = arith.select %225, %226, %in : i64
      %228 = arith.index_cast %227 : i64 to index
      %229 = arith.cmpi slt, %in_95, %c0_i64 : i64
      %230 = arith.addi %in_95, %c16_i64 : i64
      %231 = arith.select %229, %230, %in_95 : i64
      %232 = arith.index_cast %231 : i64 to index
      %extracted = tensor.extract %15#0[%228, %232] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x16x1xi64>
    %25 = linalg.generic {indexing_maps = [#map5, #map8, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded, %expanded_13 : tensor<3x1x1x1xi64>, tensor<1x1x1x16xi64>) outs(%19 : tensor<3x1x1x16xi64>) {
    ^bb0(%in: i64, %in_95: i64, %out: i64):
      %225 = arith.cmpi slt, %in, %c0_i64 : i64
      %226 = arith.addi %in, %c3_i64 : i64
      %227 = arith.select %225, %226, %in : i64
      %228 = arith.index_cast %227 : i64 to index
      %229 = arith.cmpi slt, %in_95, %c0_i64 : i64
      %230 = arith.addi %in_95, %c16_i64 : i64
      %231 = arith.select %229, %230, %in_95 : i64
      %232 = arith.index_cast %231 : i64 to index
      %extracted = tensor.extract %15#0[%228, %232] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x1x16xi64>
    %26 = linalg.generic {indexing_maps = [#map10, #map9, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%24, %25 : tensor<3x1x16x1xi64>, tensor<3x1x1x16xi64>) outs(%21 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i64, %in_95: i64, %out: i1):
      %225 = arith.cmpi eq, %in, %in_95 : i64
      linalg.yield %225 : i1
    } -> tensor<3x1x16x16xi1>
    %27 = linalg.generic {indexing_maps = [#map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%23, %26 : tensor<3x1x16x16xi1>, tensor<3x1x16x16xi1>) outs(%21 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i1, %in_95: i1, %out: i1):
      %225 = arith.andi %in, %in_95 : i1
      linalg.yield %225 : i1
    } -> tensor<3x1x16x16xi1>
    %expanded_14 = tensor.expand_shape %3 [[0, 1, 2]] output_shape [1, 16, 1] : tensor<16xi64> into tensor<1x16x1xi64>
    %28 = tensor.empty() : tensor<1x16x1xf32>
    %29 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_14 : tensor<1x16x1xi64>) outs(%28 : tensor<1x16x1xf32>) {
    ^bb0(%in: i64, %out: f32):
      %225 = arith.sitofp %in : i64 to f32
      linalg.yield %225 : f32
    } -> tensor<1x16x1xf32>
    %30 = tensor.empty() : tensor<8xf32>
    %31 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg21 : tensor<8xbf16>) outs(%30 : tensor<8xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<8xf32>
    %32 = tensor.empty() : tensor<1x16x8xf32>
    %33 = linalg.generic {indexing_maps = [#map12, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%29, %31 : tensor<1x16x1xf32>, tensor<8xf32>) outs(%32 : tensor<1x16x8xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<1x16x8xf32>
    %concat_15 = tensor.concat dim(2) %33, %33 : (tensor<1x16x8xf32>, tensor<1x16x8xf32>) -> tensor<1x16x16xf32>
    %34 = tensor.empty() : tensor<1x16x16xf32>
    %35 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%concat_15 : tensor<1x16x16xf32>) outs(%34 : tensor<1x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.cos %in : f32
      linalg.yield %225 : f32
    } -> tensor<1x16x16xf32>
    %36 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%concat_15 : tensor<1x16x16xf32>) outs(%34 : tensor<1x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.sin %in : f32
      linalg.yield %225 : f32
    } -> tensor<1x16x16xf32>
    %37 = tensor.empty() : tensor<1x16x16xbf16>
    %38 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%35 : tensor<1x16x16xf32>) outs(%37 : tensor<1x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<1x16x16xbf16>
    %39 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%36 : tensor<1x16x16xf32>) outs(%37 : tensor<1x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<1x16x16xbf16>
    %40 = tensor.empty() : tensor<3x16x64xf32>
    %41 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<3x16x64xbf16>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %42 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%41 : tensor<3x16x64xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %43 = tensor.empty() : tensor<3x16x1xf32>
    %44 = linalg.fill ins(%cst : f32) outs(%43 : tensor<3x16x1xf32>) -> tensor<3x16x1xf32>
    %45 = linalg.generic {indexing_maps = [#map1, #map12], iterator_types = ["parallel", "parallel", "reduction"]} ins(%42 : tensor<3x16x64xf32>) outs(%44 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %46 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%45 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.divf %in, %cst_8 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %47 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%46 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.truncf %cst_7 : f64 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x16x1xf32>
    %48 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%47 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.rsqrt %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %49 = linalg.generic {indexing_maps = [#map1, #map12, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%41, %48 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %50 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%49 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %51 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg8, %50 : tensor<64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %52 = tensor.empty() : tensor<64x64xbf16>
    %transposed = linalg.transpose ins(%arg1 : tensor<64x64xbf16>) outs(%52 : tensor<64x64xbf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %51 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %53 = tensor.empty() : tensor<48x64xf32>
    %54 = linalg.fill ins(%cst : f32) outs(%53 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %55 = linalg.matmul ins(%collapsed, %transposed : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%54 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %56 = tensor.empty() : tensor<48x64xbf16>
    %57 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%55 : tensor<48x64xf32>) outs(%56 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x64xbf16>
    %expanded_16 = tensor.expand_shape %57 [[0, 1], [2, 3]] output_shape [3, 16, 4, 16] : tensor<48x64xbf16> into tensor<3x16x4x16xbf16>
    %58 = tensor.empty() : tensor<3x4x16x16xbf16>
    %transposed_17 = linalg.transpose ins(%expanded_16 : tensor<3x16x4x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) permutation = [0, 2, 1, 3] 
    %59 = tensor.empty() : tensor<64x32xbf16>
    %transposed_18 = linalg.transpose ins(%arg2 : tensor<32x64xbf16>) outs(%59 : tensor<64x32xbf16>) permutation = [1, 0] 
    %60 = tensor.empty() : tensor<48x32xf32>
    %61 = linalg.fill ins(%cst : f32) outs(%60 : tensor<48x32xf32>) -> tensor<48x32xf32>
    %62 = linalg.matmul ins(%collapsed, %transposed_18 : tensor<48x64xbf16>, tensor<64x32xbf16>) outs(%61 : tensor<48x32xf32>) -> tensor<48x32xf32>
    %63 = tensor.empty() : tensor<48x32xbf16>
    %64 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%62 : tensor<48x32xf32>) outs(%63 : tensor<48x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x32xbf16>
    %expanded_19 = tensor.expand_shape %64 [[0, 1], [2, 3]] output_shape [3, 16, 2, 16] : tensor<48x32xbf16> into tensor<3x16x2x16xbf16>
    %65 = tensor.empty() : tensor<3x2x16x16xbf16>
    %transposed_20 = linalg.transpose ins(%expanded_19 : tensor<3x16x2x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_21 = linalg.transpose ins(%arg3 : tensor<32x64xbf16>) outs(%59 : tensor<64x32xbf16>) permutation = [1, 0] 
    %66 = linalg.matmul ins(%collapsed, %transposed_21 : tensor<48x64xbf16>, tensor<64x32xbf16>) outs(%61 : tensor<48x32xf32>) -> tensor<48x32xf32>
    %67 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%66 : tensor<48x32xf32>) outs(%63 : tensor<48x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x32xbf16>
    %expanded_22 = tensor.expand_shape %67 [[0, 1], [2, 3]] output_shape [3, 16, 2, 16] : tensor<48x32xbf16> into tensor<3x16x2x16xbf16>
    %transposed_23 = linalg.transpose ins(%expanded_22 : tensor<3x16x2x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_24 = tensor.expand_shape %38 [[0], [1, 2], [3]] output_shape [1, 1, 16, 16] : tensor<1x16x16xbf16> into tensor<1x1x16x16xbf16>
    %expanded_25 = tensor.expand_shape %39 [[0], [1, 2], [3]] output_shape [1, 1, 16, 16] : tensor<1x16x16xbf16> into tensor<1x1x16x16xbf16>
    %68 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_17, %expanded_24 : tensor<3x4x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %extracted_slice_26 = tensor.extract_slice %transposed_17[0, 0, 0, 0] [3, 4, 16, 8] [1, 1, 1, 1] : tensor<3x4x16x16xbf16> to tensor<3x4x16x8xbf16>
    %extracted_slice_27 = tensor.extract_slice %transposed_17[0, 0, 0, 8] [3, 4, 16, 8] [1, 1, 1, 1] : tensor<3x4x16x16xbf16> to tensor<3x4x16x8xbf16>
    %69 = tensor.empty() : tensor<3x4x16x8xbf16>
    %70 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_27 : tensor<3x4x16x8xbf16>) outs(%69 : tensor<3x4x16x8xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %225 = arith.negf %in : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x8xbf16>
    %concat_28 = tensor.concat dim(3) %70, %extracted_slice_26 : (tensor<3x4x16x8xbf16>, tensor<3x4x16x8xbf16>) -> tensor<3x4x16x16xbf16>
    %71 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_28, %expanded_25 : tensor<3x4x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %72 = linalg.generic {indexing_maps = [#map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%68, %71 : tensor<3x4x16x16xbf16>, tensor<3x4x16x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %73 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_20, %expanded_24 : tensor<3x2x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x16xbf16>
    %extracted_slice_29 = tensor.extract_slice %transposed_20[0, 0, 0, 0] [3, 2, 16, 8] [1, 1, 1, 1] : tensor<3x2x16x16xbf16> to tensor<3x2x16x8xbf16>
    %extracted_slice_30 = tensor.extract_slice %transposed_20[0, 0, 0, 8] [3, 2, 16, 8] [1, 1, 1, 1] : tensor<3x2x16x16xbf16> to tensor<3x2x16x8xbf16>
    %74 = tensor.empty() : tensor<3x2x16x8xbf16>
    %75 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_30 : tensor<3x2x16x8xbf16>) outs(%74 : tensor<3x2x16x8xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %225 = arith.negf %in : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x8xbf16>
    %concat_31 = tensor.concat dim(3) %75, %extracted_slice_29 : (tensor<3x2x16x8xbf16>, tensor<3x2x16x8xbf16>) -> tensor<3x2x16x16xbf16>
    %76 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_31, %expanded_25 : tensor<3x2x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x16xbf16>
    %77 = linalg.generic {indexing_maps = [#map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%73, %76 : tensor<3x2x16x16xbf16>, tensor<3x2x16x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x16xbf16>
    %78 = tensor.empty() : tensor<3x2x2x16x16xbf16>
    %79 = linalg.generic {indexing_maps = [#map15, #map16], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%77 : tensor<3x2x16x16xbf16>) outs(%78 : tensor<3x2x2x16x16xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<3x2x2x16x16xbf16>
    %collapsed_32 = tensor.collapse_shape %79 [[0], [1, 2], [3], [4]] : tensor<3x2x2x16x16xbf16> into tensor<3x4x16x16xbf16>
    %80 = linalg.generic {indexing_maps = [#map15, #map16], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_23 : tensor<3x2x16x16xbf16>) outs(%78 : tensor<3x2x2x16x16xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<3x2x2x16x16xbf16>
    %collapsed_33 = tensor.collapse_shape %80 [[0], [1, 2], [3], [4]] : tensor<3x2x2x16x16xbf16> into tensor<3x4x16x16xbf16>
    %81 = tensor.empty() : tensor<3x1x16x16xbf16>
    %82 = linalg.generic {indexing_maps = [#map7, #map11, #map11, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%27, %cst_3, %cst_4 : tensor<3x1x16x16xi1>, tensor<bf16>, tensor<bf16>) outs(%81 : tensor<3x1x16x16xbf16>) {
    ^bb0(%in: i1, %in_95: bf16, %in_96: bf16, %out: bf16):
      %225 = arith.select %in, %in_95, %in_96 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x1x16x16xbf16>
    %83 = tensor.empty() : tensor<3x4x16x16xf32>
    %84 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%72 : tensor<3x4x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %85 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%collapsed_32 : tensor<3x4x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %86 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%collapsed_33 : tensor<3x4x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %87 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%84 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.mulf %in, %cst_9 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %transposed_34 = linalg.transpose ins(%85 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) permutation = [0, 1, 3, 2] 
    %88 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_34 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.mulf %in, %cst_9 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %collapsed_35 = tensor.collapse_shape %87 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_36 = tensor.collapse_shape %88 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %89 = tensor.empty() : tensor<12x16x16xf32>
    %90 = linalg.fill ins(%cst : f32) outs(%89 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %91 = linalg.batch_matmul ins(%collapsed_35, %collapsed_36 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%90 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_37 = tensor.expand_shape %91 [[0, 1], [2], [3]] output_shape [3, 4, 16, 16] : tensor<12x16x16xf32> into tensor<3x4x16x16xf32>
    %92 = linalg.generic {indexing_maps = [#map7, #map17, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_37, %82 : tensor<3x4x16x16xf32>, tensor<3x1x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %in_95: bf16, %out: f32):
      %225 = arith.extf %in_95 : bf16 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x4x16x16xf32>
    %93 = tensor.empty() : tensor<3x4x16xi64>
    %94 = linalg.fill ins(%c0_i64 : i64) outs(%93 : tensor<3x4x16xi64>) -> tensor<3x4x16xi64>
    %95 = tensor.empty() : tensor<3x4x16xf32>
    %96 = linalg.fill ins(%cst_0 : f32) outs(%95 : tensor<3x4x16xf32>) -> tensor<3x4x16xf32>
    %97:2 = linalg.generic {indexing_maps = [#map7, #map18, #map18], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%92 : tensor<3x4x16x16xf32>) outs(%96, %94 : tensor<3x4x16xf32>, tensor<3x4x16xi64>) {
    ^bb0(%in: f32, %out: f32, %out_95: i64):
      %225 = linalg.index 3 : index
      %226 = arith.index_cast %225 : index to i64
      %227 = arith.maximumf %in, %out : f32
      %228 = arith.cmpf ogt, %in, %out : f32
      %229 = arith.select %228, %226, %out_95 : i64
      linalg.yield %227, %229 : f32, i64
    } -> (tensor<3x4x16xf32>, tensor<3x4x16xi64>)
    %expanded_38 = tensor.expand_shape %97#0 [[0], [1], [2, 3]] output_shape [3, 4, 16, 1] : tensor<3x4x16xf32> into tensor<3x4x16x1xf32>
    %98 = linalg.generic {indexing_maps = [#map7, #map10, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%92, %expanded_38 : tensor<3x4x16x16xf32>, tensor<3x4x16x1xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.subf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %99 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%98 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.exp %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %100 = tensor.empty() : tensor<3x4x16x1xf32>
    %101 = linalg.fill ins(%cst : f32) outs(%100 : tensor<3x4x16x1xf32>) -> tensor<3x4x16x1xf32>
    %102 = linalg.generic {indexing_maps = [#map7, #map10], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%99 : tensor<3x4x16x16xf32>) outs(%101 : tensor<3x4x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x1xf32>
    %103 = linalg.generic {indexing_maps = [#map7, #map10, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%99, %102 : tensor<3x4x16x16xf32>, tensor<3x4x16x1xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.divf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %104 = tensor.empty() : tensor<3x4x16x16xi1>
    %105 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%92 : tensor<3x4x16x16xf32>) outs(%104 : tensor<3x4x16x16xi1>) {
    ^bb0(%in: f32, %out: i1):
      %225 = arith.extf %in : f32 to f64
      %226 = arith.cmpf oeq, %225, %cst_6 : f64
      linalg.yield %226 : i1
    } -> tensor<3x4x16x16xi1>
    %106 = tensor.empty() : tensor<3x4x16x1xi1>
    %107 = linalg.fill ins(%true : i1) outs(%106 : tensor<3x4x16x1xi1>) -> tensor<3x4x16x1xi1>
    %108 = linalg.generic {indexing_maps = [#map7, #map10], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%105 : tensor<3x4x16x16xi1>) outs(%107 : tensor<3x4x16x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %225 = arith.andi %in, %out : i1
      linalg.yield %225 : i1
    } -> tensor<3x4x16x1xi1>
    %109 = linalg.generic {indexing_maps = [#map10, #map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%108, %cst_2, %103 : tensor<3x4x16x1xi1>, tensor<3x4x16x16xf32>, tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: i1, %in_95: f32, %in_96: f32, %out: f32):
      %225 = arith.select %in, %in_95, %in_96 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %collapsed_39 = tensor.collapse_shape %109 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_40 = tensor.collapse_shape %86 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %110 = linalg.batch_matmul ins(%collapsed_39, %collapsed_40 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%90 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_41 = tensor.expand_shape %110 [[0, 1], [2], [3]] output_shape [3, 4, 16, 16] : tensor<12x16x16xf32> into tensor<3x4x16x16xf32>
    %111 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_41 : tensor<3x4x16x16xf32>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %112 = tensor.empty() : tensor<3x16x4x16xbf16>
    %transposed_42 = linalg.transpose ins(%111 : tensor<3x4x16x16xbf16>) outs(%112 : tensor<3x16x4x16xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_43 = linalg.transpose ins(%arg4 : tensor<64x64xbf16>) outs(%52 : tensor<64x64xbf16>) permutation = [1, 0] 
    %collapsed_44 = tensor.collapse_shape %transposed_42 [[0, 1], [2, 3]] : tensor<3x16x4x16xbf16> into tensor<48x64xbf16>
    %113 = linalg.matmul ins(%collapsed_44, %transposed_43 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%54 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %114 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%113 : tensor<48x64xf32>) outs(%56 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x64xbf16>
    %expanded_45 = tensor.expand_shape %114 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %115 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %expanded_45 : tensor<3x16x64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %116 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%115 : tensor<3x16x64xbf16>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %117 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%116 : tensor<3x16x64xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %118 = linalg.generic {indexing_maps = [#map1, #map12], iterator_types = ["parallel", "parallel", "reduction"]} ins(%117 : tensor<3x16x64xf32>) outs(%44 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %119 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%118 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.divf %in, %cst_8 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %120 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%119 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.truncf %cst_7 : f64 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x16x1xf32>
    %121 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.rsqrt %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %122 = linalg.generic {indexing_maps = [#map1, #map12, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%116, %121 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %123 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%122 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %124 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg9, %123 : tensor<64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %125 = tensor.empty() : tensor<64x96xbf16>
    %transposed_46 = linalg.transpose ins(%arg5 : tensor<96x64xbf16>) outs(%125 : tensor<64x96xbf16>) permutation = [1, 0] 
    %collapsed_47 = tensor.collapse_shape %124 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %126 = tensor.empty() : tensor<48x96xf32>
    %127 = linalg.fill ins(%cst : f32) outs(%126 : tensor<48x96xf32>) -> tensor<48x96xf32>
    %128 = linalg.matmul ins(%collapsed_47, %transposed_46 : tensor<48x64xbf16>, tensor<64x96xbf16>) outs(%127 : tensor<48x96xf32>) -> tensor<48x96xf32>
    %129 = tensor.empty() : tensor<48x96xbf16>
    %130 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%128 : tensor<48x96xf32>) outs(%129 : tensor<48x96xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x96xbf16>
    %expanded_48 = tensor.expand_shape %130 [[0, 1], [2]] output_shape [3, 16, 96] : tensor<48x96xbf16> into tensor<3x16x96xbf16>
    %131 = tensor.empty() : tensor<3x16x96xf32>
    %132 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_48 : tensor<3x16x96xbf16>) outs(%131 : tensor<3x16x96xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x96xf32>
    %133 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%132 : tensor<3x16x96xf32>) outs(%131 : tensor<3x16x96xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.negf %in : f32
      %226 = math.exp %225 : f32
      %227 = arith.addf %226, %cst_1 : f32
      %228 = arith.divf %cst_1, %227 : f32
      linalg.yield %228 : f32
    } -> tensor<3x16x96xf32>
    %134 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%132, %133 : tensor<3x16x96xf32>, tensor<3x16x96xf32>) outs(%131 : tensor<3x16x96xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x96xf32>
    %135 = tensor.empty() : tensor<3x16x96xbf16>
    %136 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%134 : tensor<3x16x96xf32>) outs(%135 : tensor<3x16x96xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x96xbf16>
    %transposed_49 = linalg.transpose ins(%arg6 : tensor<96x64xbf16>) outs(%125 : tensor<64x96xbf16>) permutation = [1, 0] 
    %137 = linalg.matmul ins(%collapsed_47, %transposed_49 : tensor<48x64xbf16>, tensor<64x96xbf16>) outs(%127 : tensor<48x96xf32>) -> tensor<48x96xf32>
    %138 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%137 : tensor<48x96xf32>) outs(%129 : tensor<48x96xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x96xbf16>
    %expanded_50 = tensor.expand_shape %138 [[0, 1], [2]] output_shape [3, 16, 96] : tensor<48x96xbf16> into tensor<3x16x96xbf16>
    %139 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%136, %expanded_50 : tensor<3x16x96xbf16>, tensor<3x16x96xbf16>) outs(%135 : tensor<3x16x96xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x96xbf16>
    %140 = tensor.empty() : tensor<96x64xbf16>
    %transposed_51 = linalg.transpose ins(%arg7 : tensor<64x96xbf16>) outs(%140 : tensor<96x64xbf16>) permutation = [1, 0] 
    %collapsed_52 = tensor.collapse_shape %139 [[0, 1], [2]] : tensor<3x16x96xbf16> into tensor<48x96xbf16>
    %141 = linalg.matmul ins(%collapsed_52, %transposed_51 : tensor<48x96xbf16>, tensor<96x64xbf16>) outs(%54 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %142 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%141 : tensor<48x64xf32>) outs(%56 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x64xbf16>
    %expanded_53 = tensor.expand_shape %142 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %143 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%115, %expanded_53 : tensor<3x16x64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %144 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%143 : tensor<3x16x64xbf16>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %145 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%144 : tensor<3x16x64xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %146 = linalg.generic {indexing_maps = [#map1, #map12], iterator_types = ["parallel", "parallel", "reduction"]} ins(%145 : tensor<3x16x64xf32>) outs(%44 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %147 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%146 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.divf %in, %cst_8 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %148 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%147 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.truncf %cst_7 : f64 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x16x1xf32>
    %149 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%148 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.rsqrt %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %150 = linalg.generic {indexing_maps = [#map1, #map12, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%144, %149 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %151 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%150 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %152 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg17, %151 : tensor<64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %transposed_54 = linalg.transpose ins(%arg10 : tensor<64x64xbf16>) outs(%52 : tensor<64x64xbf16>) permutation = [1, 0] 
    %collapsed_55 = tensor.collapse_shape %152 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %153 = linalg.matmul ins(%collapsed_55, %transposed_54 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%54 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %154 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%153 : tensor<48x64xf32>) outs(%56 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x64xbf16>
    %expanded_56 = tensor.expand_shape %154 [[0, 1], [2, 3]] output_shape [3, 16, 4, 16] : tensor<48x64xbf16> into tensor<3x16x4x16xbf16>
    %transposed_57 = linalg.transpose ins(%expanded_56 : tensor<3x16x4x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_58 = linalg.transpose ins(%arg11 : tensor<32x64xbf16>) outs(%59 : tensor<64x32xbf16>) permutation = [1, 0] 
    %155 = linalg.matmul ins(%collapsed_55, %transposed_58 : tensor<48x64xbf16>, tensor<64x32xbf16>) outs(%61 : tensor<48x32xf32>) -> tensor<48x32xf32>
    %156 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%155 : tensor<48x32xf32>) outs(%63 : tensor<48x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x32xbf16>
    %expanded_59 = tensor.expand_shape %156 [[0, 1], [2, 3]] output_shape [3, 16, 2, 16] : tensor<48x32xbf16> into tensor<3x16x2x16xbf16>
    %transposed_60 = linalg.transpose ins(%expanded_59 : tensor<3x16x2x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_61 = linalg.transpose ins(%arg12 : tensor<32x64xbf16>) outs(%59 : tensor<64x32xbf16>) permutation = [1, 0] 
    %157 = linalg.matmul ins(%collapsed_55, %transposed_61 : tensor<48x64xbf16>, tensor<64x32xbf16>) outs(%61 : tensor<48x32xf32>) -> tensor<48x32xf32>
    %158 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%157 : tensor<48x32xf32>) outs(%63 : tensor<48x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x32xbf16>
    %expanded_62 = tensor.expand_shape %158 [[0, 1], [2, 3]] output_shape [3, 16, 2, 16] : tensor<48x32xbf16> into tensor<3x16x2x16xbf16>
    %transposed_63 = linalg.transpose ins(%expanded_62 : tensor<3x16x2x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) permutation = [0, 2, 1, 3] 
    %159 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_57, %expanded_24 : tensor<3x4x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %extracted_slice_64 = tensor.extract_slice %transposed_57[0, 0, 0, 0] [3, 4, 16, 8] [1, 1, 1, 1] : tensor<3x4x16x16xbf16> to tensor<3x4x16x8xbf16>
    %extracted_slice_65 = tensor.extract_slice %transposed_57[0, 0, 0, 8] [3, 4, 16, 8] [1, 1, 1, 1] : tensor<3x4x16x16xbf16> to tensor<3x4x16x8xbf16>
    %160 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_65 : tensor<3x4x16x8xbf16>) outs(%69 : tensor<3x4x16x8xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %225 = arith.negf %in : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x8xbf16>
    %concat_66 = tensor.concat dim(3) %160, %extracted_slice_64 : (tensor<3x4x16x8xbf16>, tensor<3x4x16x8xbf16>) -> tensor<3x4x16x16xbf16>
    %161 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_66, %expanded_25 : tensor<3x4x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %162 = linalg.generic {indexing_maps = [#map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%159, %161 : tensor<3x4x16x16xbf16>, tensor<3x4x16x16xbf16>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %163 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_60, %expanded_24 : tensor<3x2x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x16xbf16>
    %extracted_slice_67 = tensor.extract_slice %transposed_60[0, 0, 0, 0] [3, 2, 16, 8] [1, 1, 1, 1] : tensor<3x2x16x16xbf16> to tensor<3x2x16x8xbf16>
    %extracted_slice_68 = tensor.extract_slice %transposed_60[0, 0, 0, 8] [3, 2, 16, 8] [1, 1, 1, 1] : tensor<3x2x16x16xbf16> to tensor<3x2x16x8xbf16>
    %164 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_68 : tensor<3x2x16x8xbf16>) outs(%74 : tensor<3x2x16x8xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %225 = arith.negf %in : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x8xbf16>
    %concat_69 = tensor.concat dim(3) %164, %extracted_slice_67 : (tensor<3x2x16x8xbf16>, tensor<3x2x16x8xbf16>) -> tensor<3x2x16x16xbf16>
    %165 = linalg.generic {indexing_maps = [#map7, #map14, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_69, %expanded_25 : tensor<3x2x16x16xbf16>, tensor<1x1x16x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x16xbf16>
    %166 = linalg.generic {indexing_maps = [#map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%163, %165 : tensor<3x2x16x16xbf16>, tensor<3x2x16x16xbf16>) outs(%65 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x2x16x16xbf16>
    %167 = linalg.generic {indexing_maps = [#map15, #map16], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%166 : tensor<3x2x16x16xbf16>) outs(%78 : tensor<3x2x2x16x16xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<3x2x2x16x16xbf16>
    %collapsed_70 = tensor.collapse_shape %167 [[0], [1, 2], [3], [4]] : tensor<3x2x2x16x16xbf16> into tensor<3x4x16x16xbf16>
    %168 = linalg.generic {indexing_maps = [#map15, #map16], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%transposed_63 : tensor<3x2x16x16xbf16>) outs(%78 : tensor<3x2x2x16x16xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<3x2x2x16x16xbf16>
    %collapsed_71 = tensor.collapse_shape %168 [[0], [1, 2], [3], [4]] : tensor<3x2x2x16x16xbf16> into tensor<3x4x16x16xbf16>
    %169 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%162 : tensor<3x4x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %170 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%collapsed_70 : tensor<3x4x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %171 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%collapsed_71 : tensor<3x4x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %172 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%169 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.mulf %in, %cst_9 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %transposed_72 = linalg.transpose ins(%170 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) permutation = [0, 1, 3, 2] 
    %173 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_72 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.mulf %in, %cst_9 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %collapsed_73 = tensor.collapse_shape %172 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_74 = tensor.collapse_shape %173 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %174 = linalg.batch_matmul ins(%collapsed_73, %collapsed_74 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%90 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_75 = tensor.expand_shape %174 [[0, 1], [2], [3]] output_shape [3, 4, 16, 16] : tensor<12x16x16xf32> into tensor<3x4x16x16xf32>
    %175 = linalg.generic {indexing_maps = [#map7, #map17, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_75, %82 : tensor<3x4x16x16xf32>, tensor<3x1x16x16xbf16>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %in_95: bf16, %out: f32):
      %225 = arith.extf %in_95 : bf16 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x4x16x16xf32>
    %176:2 = linalg.generic {indexing_maps = [#map7, #map18, #map18], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%175 : tensor<3x4x16x16xf32>) outs(%96, %94 : tensor<3x4x16xf32>, tensor<3x4x16xi64>) {
    ^bb0(%in: f32, %out: f32, %out_95: i64):
      %225 = linalg.index 3 : index
      %226 = arith.index_cast %225 : index to i64
      %227 = arith.maximumf %in, %out : f32
      %228 = arith.cmpf ogt, %in, %out : f32
      %229 = arith.select %228, %226, %out_95 : i64
      linalg.yield %227, %229 : f32, i64
    } -> (tensor<3x4x16xf32>, tensor<3x4x16xi64>)
    %expanded_76 = tensor.expand_shape %176#0 [[0], [1], [2, 3]] output_shape [3, 4, 16, 1] : tensor<3x4x16xf32> into tensor<3x4x16x1xf32>
    %177 = linalg.generic {indexing_maps = [#map7, #map10, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%175, %expanded_76 : tensor<3x4x16x16xf32>, tensor<3x4x16x1xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.subf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %178 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%177 : tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.exp %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %179 = linalg.generic {indexing_maps = [#map7, #map10], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%178 : tensor<3x4x16x16xf32>) outs(%101 : tensor<3x4x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x1xf32>
    %180 = linalg.generic {indexing_maps = [#map7, #map10, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%178, %179 : tensor<3x4x16x16xf32>, tensor<3x4x16x1xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.divf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %181 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%175 : tensor<3x4x16x16xf32>) outs(%104 : tensor<3x4x16x16xi1>) {
    ^bb0(%in: f32, %out: i1):
      %225 = arith.extf %in : f32 to f64
      %226 = arith.cmpf oeq, %225, %cst_6 : f64
      linalg.yield %226 : i1
    } -> tensor<3x4x16x16xi1>
    %182 = linalg.generic {indexing_maps = [#map7, #map10], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%181 : tensor<3x4x16x16xi1>) outs(%107 : tensor<3x4x16x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %225 = arith.andi %in, %out : i1
      linalg.yield %225 : i1
    } -> tensor<3x4x16x1xi1>
    %183 = linalg.generic {indexing_maps = [#map10, #map7, #map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%182, %cst_2, %180 : tensor<3x4x16x1xi1>, tensor<3x4x16x16xf32>, tensor<3x4x16x16xf32>) outs(%83 : tensor<3x4x16x16xf32>) {
    ^bb0(%in: i1, %in_95: f32, %in_96: f32, %out: f32):
      %225 = arith.select %in, %in_95, %in_96 : f32
      linalg.yield %225 : f32
    } -> tensor<3x4x16x16xf32>
    %collapsed_77 = tensor.collapse_shape %183 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %collapsed_78 = tensor.collapse_shape %171 [[0, 1], [2], [3]] : tensor<3x4x16x16xf32> into tensor<12x16x16xf32>
    %184 = linalg.batch_matmul ins(%collapsed_77, %collapsed_78 : tensor<12x16x16xf32>, tensor<12x16x16xf32>) outs(%90 : tensor<12x16x16xf32>) -> tensor<12x16x16xf32>
    %expanded_79 = tensor.expand_shape %184 [[0, 1], [2], [3]] output_shape [3, 4, 16, 16] : tensor<12x16x16xf32> into tensor<3x4x16x16xf32>
    %185 = linalg.generic {indexing_maps = [#map7, #map7], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_79 : tensor<3x4x16x16xf32>) outs(%58 : tensor<3x4x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x4x16x16xbf16>
    %transposed_80 = linalg.transpose ins(%185 : tensor<3x4x16x16xbf16>) outs(%112 : tensor<3x16x4x16xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_81 = linalg.transpose ins(%arg13 : tensor<64x64xbf16>) outs(%52 : tensor<64x64xbf16>) permutation = [1, 0] 
    %collapsed_82 = tensor.collapse_shape %transposed_80 [[0, 1], [2, 3]] : tensor<3x16x4x16xbf16> into tensor<48x64xbf16>
    %186 = linalg.matmul ins(%collapsed_82, %transposed_81 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%54 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %187 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%186 : tensor<48x64xf32>) outs(%56 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x64xbf16>
    %expanded_83 = tensor.expand_shape %187 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %188 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%143, %expanded_83 : tensor<3x16x64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %189 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%188 : tensor<3x16x64xbf16>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %190 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%189 : tensor<3x16x64xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %191 = linalg.generic {indexing_maps = [#map1, #map12], iterator_types = ["parallel", "parallel", "reduction"]} ins(%190 : tensor<3x16x64xf32>) outs(%44 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %192 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%191 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.divf %in, %cst_8 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %193 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%192 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.truncf %cst_7 : f64 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x16x1xf32>
    %194 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%193 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.rsqrt %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %195 = linalg.generic {indexing_maps = [#map1, #map12, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%189, %194 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %196 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%195 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %197 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg18, %196 : tensor<64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %transposed_84 = linalg.transpose ins(%arg14 : tensor<96x64xbf16>) outs(%125 : tensor<64x96xbf16>) permutation = [1, 0] 
    %collapsed_85 = tensor.collapse_shape %197 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %198 = linalg.matmul ins(%collapsed_85, %transposed_84 : tensor<48x64xbf16>, tensor<64x96xbf16>) outs(%127 : tensor<48x96xf32>) -> tensor<48x96xf32>
    %199 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%198 : tensor<48x96xf32>) outs(%129 : tensor<48x96xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x96xbf16>
    %expanded_86 = tensor.expand_shape %199 [[0, 1], [2]] output_shape [3, 16, 96] : tensor<48x96xbf16> into tensor<3x16x96xbf16>
    %200 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_86 : tensor<3x16x96xbf16>) outs(%131 : tensor<3x16x96xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x96xf32>
    %201 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%200 : tensor<3x16x96xf32>) outs(%131 : tensor<3x16x96xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.negf %in : f32
      %226 = math.exp %225 : f32
      %227 = arith.addf %226, %cst_1 : f32
      %228 = arith.divf %cst_1, %227 : f32
      linalg.yield %228 : f32
    } -> tensor<3x16x96xf32>
    %202 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%200, %201 : tensor<3x16x96xf32>, tensor<3x16x96xf32>) outs(%131 : tensor<3x16x96xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x96xf32>
    %203 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%202 : tensor<3x16x96xf32>) outs(%135 : tensor<3x16x96xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x96xbf16>
    %transposed_87 = linalg.transpose ins(%arg15 : tensor<96x64xbf16>) outs(%125 : tensor<64x96xbf16>) permutation = [1, 0] 
    %204 = linalg.matmul ins(%collapsed_85, %transposed_87 : tensor<48x64xbf16>, tensor<64x96xbf16>) outs(%127 : tensor<48x96xf32>) -> tensor<48x96xf32>
    %205 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%204 : tensor<48x96xf32>) outs(%129 : tensor<48x96xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x96xbf16>
    %expanded_88 = tensor.expand_shape %205 [[0, 1], [2]] output_shape [3, 16, 96] : tensor<48x96xbf16> into tensor<3x16x96xbf16>
    %206 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%203, %expanded_88 : tensor<3x16x96xbf16>, tensor<3x16x96xbf16>) outs(%135 : tensor<3x16x96xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x96xbf16>
    %transposed_89 = linalg.transpose ins(%arg16 : tensor<64x96xbf16>) outs(%140 : tensor<96x64xbf16>) permutation = [1, 0] 
    %collapsed_90 = tensor.collapse_shape %206 [[0, 1], [2]] : tensor<3x16x96xbf16> into tensor<48x96xbf16>
    %207 = linalg.matmul ins(%collapsed_90, %transposed_89 : tensor<48x96xbf16>, tensor<96x64xbf16>) outs(%54 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %208 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%207 : tensor<48x64xf32>) outs(%56 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x64xbf16>
    %expanded_91 = tensor.expand_shape %208 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %209 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%188, %expanded_91 : tensor<3x16x64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.addf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %210 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%209 : tensor<3x16x64xbf16>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %225 = arith.extf %in : bf16 to f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %211 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%210 : tensor<3x16x64xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %212 = linalg.generic {indexing_maps = [#map1, #map12], iterator_types = ["parallel", "parallel", "reduction"]} ins(%211 : tensor<3x16x64xf32>) outs(%44 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.addf %in, %out : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %213 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%212 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.divf %in, %cst_8 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %214 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%213 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = arith.truncf %cst_7 : f64 to f32
      %226 = arith.addf %in, %225 : f32
      linalg.yield %226 : f32
    } -> tensor<3x16x1xf32>
    %215 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%214 : tensor<3x16x1xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %225 = math.rsqrt %in : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x1xf32>
    %216 = linalg.generic {indexing_maps = [#map1, #map12, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%210, %215 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%40 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_95: f32, %out: f32):
      %225 = arith.mulf %in, %in_95 : f32
      linalg.yield %225 : f32
    } -> tensor<3x16x64xf32>
    %217 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%216 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %218 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg19, %217 : tensor<64xbf16>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xbf16>) {
    ^bb0(%in: bf16, %in_95: bf16, %out: bf16):
      %225 = arith.mulf %in, %in_95 : bf16
      linalg.yield %225 : bf16
    } -> tensor<3x16x64xbf16>
    %219 = tensor.empty() : tensor<64x128xbf16>
    %transposed_92 = linalg.transpose ins(%arg20 : tensor<128x64xbf16>) outs(%219 : tensor<64x128xbf16>) permutation = [1, 0] 
    %collapsed_93 = tensor.collapse_shape %218 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %220 = tensor.empty() : tensor<48x128xf32>
    %221 = linalg.fill ins(%cst : f32) outs(%220 : tensor<48x128xf32>) -> tensor<48x128xf32>
    %222 = linalg.matmul ins(%collapsed_93, %transposed_92 : tensor<48x64xbf16>, tensor<64x128xbf16>) outs(%221 : tensor<48x128xf32>) -> tensor<48x128xf32>
    %223 = tensor.empty() : tensor<48x128xbf16>
    %224 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel"]} ins(%222 : tensor<48x128xf32>) outs(%223 : tensor<48x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %225 = arith.truncf %in : f32 to bf16
      linalg.yield %225 : bf16
    } -> tensor<48x128xbf16>
    %expanded_94 = tensor.expand_shape %224 [[0, 1], [2]] output_shape [3, 16, 128] : tensor<48x128xbf16> into tensor<3x16x128xbf16>
    return %expanded_94 : tensor<3x16x128xbf16>
  }
}

