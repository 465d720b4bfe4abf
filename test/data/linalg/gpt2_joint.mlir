#map = affine_map<(d0, d1, d2) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0) -> (d0)>
#map3 = affine_map<(d0, d1, d2) -> (0, d1, d2)>
#map4 = affine_map<(d0, d1) -> (d1)>
#map5 = affine_map<(d0, d1) -> (d0, d1)>
#map6 = affine_map<(d0, d1, d2, d3) -> (d0, 0, 0, 0)>
#map7 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, 0)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map9 = affine_map<(d0, d1, d2, d3) -> (0, 0, 0, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> (d0, d1, 0, d3)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map12 = affine_map<(d0, d1, d2, d3) -> ()>
#map13 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map14 = affine_map<(d0, d1, d2) -> (d2)>
#map15 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map16 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map17 = affine_map<(d0, d1) -> (d0)>
#map18 = affine_map<(d0, d1) -> (d0, 0)>
#map19 = affine_map<(d0) -> ()>
#map20 = affine_map<() -> ()>
#map21 = affine_map<(d0, d1) -> ()>
#map22 = affine_map<(d0) -> (d0, 0)>
#map23 = affine_map<(d0, d1) -> (0, d1)>
#map24 = affine_map<(d0, d1, d2) -> ()>
module {
  func.func @main(%arg0: tensor<128x64xf32> {fp8.name = "params.transformer.wte.weight"}, %arg1: tensor<32x64xf32> {fp8.name = "params.transformer.wpe.weight"}, %arg2: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_1.weight"}, %arg3: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_1.bias"}, %arg4: tensor<64x192xf32> {fp8.name = "params.transformer.h.0.attn.c_attn.weight"}, %arg5: tensor<192xf32> {fp8.name = "params.transformer.h.0.attn.c_attn.bias"}, %arg6: tensor<64x64xf32> {fp8.name = "params.transformer.h.0.attn.c_proj.weight"}, %arg7: tensor<64xf32> {fp8.name = "params.transformer.h.0.attn.c_proj.bias"}, %arg8: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_2.weight"}, %arg9: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_2.bias"}, %arg10: tensor<64x256xf32> {fp8.name = "params.transformer.h.0.mlp.c_fc.weight"}, %arg11: tensor<256xf32> {fp8.name = "params.transformer.h.0.mlp.c_fc.bias"}, %arg12: tensor<256x64xf32> {fp8.name = "params.transformer.h.0.mlp.c_proj.weight"}, %arg13: tensor<64xf32> {fp8.name = "params.transformer.h.0.mlp.c_proj.bias"}, %arg14: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_1.weight"}, %arg15: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_1.bias"}, %arg16: tensor<64x192xf32> {fp8.name = "params.transformer.h.1.attn.c_attn.weight"}, %arg17: tensor<192xf32> {fp8.name = "params.transformer.h.1.attn.c_attn.bias"}, %arg18: tensor<64x64xf32> {fp8.name = "params.transformer.h.1.attn.c_proj.weight"}, %arg19: tensor<64xf32> {fp8.name = "params.transformer.h.1.attn.c_proj.bias"}, %arg20: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_2.weight"}, %arg21: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_2.bias"}, %arg22: tensor<64x256xf32> {fp8.name = "params.transformer.h.1.mlp.c_fc.weight"}, %arg23: tensor<256xf32> {fp8.name = "params.transformer.h.1.mlp.c_fc.bias"}, %arg24: tensor<256x64xf32> {fp8.name = "params.transformer.h.1.mlp.c_proj.weight"}, %arg25: tensor<64xf32> {fp8.name = "params.transformer.h.1.mlp.c_proj.bias"}, %arg26: tensor<64xf32> {fp8.name = "params.transformer.ln_f.weight"}, %arg27: tensor<64xf32> {fp8.name = "params.transformer.ln_f.bias"}, %arg28: tensor<3x16xi64> {fp8.name = "inputs.input_ids"}, %arg29: tensor<3x16xi64> {fp8.name = "inputs.labels"}) -> (tensor<f32> {fp8.name = "loss"}, tensor<128x64xf32> {fp8.name = "grads.transformer.wte.weight"}, tensor<32x64xf32> {fp8.name = "grads.transformer.wpe.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.0.ln_1.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.0.ln_1.bias"}, tensor<64x192xf32> {fp8.name = "grads.transformer.h.0.attn.c_attn.weight"}, tensor<192xf32> {fp8.name = "grads.transformer.h.0.attn.c_attn.bias"}, tensor<64x64xf32> {fp8.name = "grads.transformer.h.0.attn.c_proj.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.0.attn.c_proj.bias"}, tensor<64xf32> {fp8.name = "grads.transformer.h.0.ln_2.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.0.ln_2.bias"}, tensor<64x256xf32> {fp8.name = "grads.transformer.h.0.mlp.c_fc.weight"}, tensor<256xf32> {fp8.name = "grads.transformer.h.0.mlp.c_fc.bias"}, tensor<256x64xf32> {fp8.name = "grads.transformer.h.0.mlp.c_proj.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.0.mlp.c_proj.bias"}, tensor<64xf32> {fp8.name = "grads.transformer.h.1.ln_1.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.1.ln_1.bias"}, tensor<64x192xf32> {fp8.name = "grads.transformer.h.1.attn.c_attn.weight"}, tensor<192xf32> {fp8.name = "grads.transformer.h.1.attn.c_attn.bias"}, tensor<64x64xf32> {fp8.name = "grads.transformer.h.1.attn.c_proj.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.1.attn.c_proj.bias"}, tensor<64xf32> {fp8.name = "grads.transformer.h.1.ln_2.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.1.ln_2.bias"}, tensor<64x256xf32> {fp8.name = "grads.transformer.h.1.mlp.c_fc.weight"}, tensor<256xf32> {fp8.name = "grads.transformer.h.1.mlp.c_fc.bias"}, tensor<256x64xf32> {fp8.name = "grads.transformer.h.1.mlp.c_proj.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.h.1.mlp.c_proj.bias"}, tensor<64xf32> {fp8.name = "grads.transformer.ln_f.weight"}, tensor<64xf32> {fp8.name = "grads.transformer.ln_f.bias"}) {
    %cst = arith.constant dense<0.000000e+00> : tensor<48x128xf32>
    %c128 = arith.constant 128 : index
    %c32 = arith.constant 32 : index
    %cst_0 = arith.constant 0.000000e+00 : f64
    %cst_1 = arith.constant 0.000000e+00 : bf16
    %cst_2 = arith.constant 0xFF800000 : f32
    %true = arith.constant true
    %cst_3 = arith.constant 1.000000e-05 : f64
    %cst_4 = arith.constant 0xFFF0000000000000 : f64
    %cst_5 = arith.constant 0.42044820762685731 : f64
    %cst_6 = arith.constant 4.471500e-02 : f64
    %cst_7 = arith.constant 0.79788456080286541 : f64
    %cst_8 = arith.constant dense<true> : tensor<i1>
    %cst_9 = arith.constant dense<0xFF80> : tensor<bf16>
    %cst_10 = arith.constant dense<0.000000e+00> : tensor<bf16>
    %cst_11 = arith.constant dense<0.000000e+00> : tensor<3x2x16x16xbf16>
    %cst_12 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_13 = arith.constant dense<1.000000e+00> : tensor<f32>
    %cst_14 = arith.constant 6.400000e+01 : f64
    %cst_15 = arith.constant 6.400000e+01 : f32
    %cst_16 = arith.constant 5.000000e-01 : bf16
    %cst_17 = arith.constant 1.000000e+00 : bf16
    %cst_18 = arith.constant 3.000000e+00 : bf16
    %c127_i64 = arith.constant 127 : i64
    %c-128_i64 = arith.constant -128 : i64
    %c31_i64 = arith.constant 31 : i64
    %c-32_i64 = arith.constant -32 : i64
    %c-100_i64 = arith.constant -100 : i64
    %c128_i64 = arith.constant 128 : i64
    %c32_i64 = arith.constant 32 : i64
    %c2_i64 = arith.constant 2 : i64
    %c3_i64 = arith.constant 3 : i64
    %c1_i64 = arith.constant 1 : i64
    %c-1_i64 = arith.constant -1 : i64
    %c16_i64 = arith.constant 16 : i64
    %c0_i64 = arith.constant 0 : i64
    %c48 = arith.constant 48 : index
    %cst_19 = arith.constant 0.000000e+00 : f32
    %c0 = arith.constant 0 : index
    %cst_20 = arith.constant dense<0.000000e+00> : tensor<32x64xf32>
    %cst_21 = arith.constant dense<0.000000e+00> : tensor<128x64xf32>
    %cst_22 = arith.constant -1.000000e+00 : f32
    %cst_23 = arith.constant dense<1> : tensor<i64>
    %cst_24 = arith.constant dense<0> : tensor<i64>
    %0 = tensor.empty() : tensor<3x16x64xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg28 : tensor<3x16xi64>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %603 = arith.index_cast %in : i64 to index
      %604 = linalg.index 2 : index
      %605 = arith.cmpi slt, %603, %c128 : index
      cf.assert %605, "index must be smaller than dim size"
      %606 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %606, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg0[%603, %604] : tensor<128x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<3x16x64xf32>
    %2 = tensor.empty() : tensor<16xi64>
    %3 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%2 : tensor<16xi64>) {
    ^bb0(%out: i64):
      %603 = linalg.index 0 : index
      %604 = arith.index_cast %603 : index to i64
      linalg.yield %604 : i64
    } -> tensor<16xi64>
    %expanded = tensor.expand_shape %3 [[0, 1]] output_shape [1, 16] : tensor<16xi64> into tensor<1x16xi64>
    %4 = tensor.empty() : tensor<1x16x64xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<1x16xi64>) outs(%4 : tensor<1x16x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %603 = arith.index_cast %in : i64 to index
      %604 = linalg.index 2 : index
      %605 = arith.cmpi slt, %603, %c32 : index
      cf.assert %605, "index must be smaller than dim size"
      %606 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %606, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg1[%603, %604] : tensor<32x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x16x64xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map3, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %5 : tensor<3x16x64xf32>, tensor<1x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %7 = tensor.empty() : tensor<3x16xi64>
    %8 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel"]} ins(%3 : tensor<16xi64>) outs(%7 : tensor<3x16xi64>) {
    ^bb0(%in: i64, %out: i64):
      linalg.yield %in : i64
    } -> tensor<3x16xi64>
    %extracted_slice = tensor.extract_slice %8[0, 0] [3, 1] [1, 1] : tensor<3x16xi64> to tensor<3x1xi64>
    %9 = tensor.empty() : tensor<3x1xi64>
    %10 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice : tensor<3x1xi64>) outs(%9 : tensor<3x1xi64>) {
    ^bb0(%in: i64, %out: i64):
      %603 = arith.subi %in, %c1_i64 : i64
      linalg.yield %603 : i64
    } -> tensor<3x1xi64>
    %concat = tensor.concat dim(1) %10, %8 : (tensor<3x1xi64>, tensor<3x16xi64>) -> tensor<3x17xi64>
    %extracted_slice_25 = tensor.extract_slice %concat[0, 0] [3, 16] [1, 1] : tensor<3x17xi64> to tensor<3x16xi64>
    %extracted_slice_26 = tensor.extract_slice %concat[0, 1] [3, 16] [1, 1] : tensor<3x17xi64> to tensor<3x16xi64>
    %11 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_26, %extracted_slice_25 : tensor<3x16xi64>, tensor<3x16xi64>) outs(%7 : tensor<3x16xi64>) {
    ^bb0(%in: i64, %in_183: i64, %out: i64):
      %603 = arith.subi %in, %in_183 : i64
      linalg.yield %603 : i64
    } -> tensor<3x16xi64>
    %12 = tensor.empty() : tensor<3x16xi1>
    %13 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%11 : tensor<3x16xi64>) outs(%12 : tensor<3x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi ne, %in, %c1_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<3x16xi1>
    %14 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%13 : tensor<3x16xi1>) outs(%7 : tensor<3x16xi64>) {
    ^bb0(%in: i1, %out: i64):
      %603 = arith.extui %in : i1 to i64
      linalg.yield %603 : i64
    } -> tensor<3x16xi64>
    %15 = linalg.fill ins(%c0_i64 : i64) outs(%7 : tensor<3x16xi64>) -> tensor<3x16xi64>
    %16 = tensor.empty() : tensor<3xi64>
    %17 = linalg.fill ins(%c0_i64 : i64) outs(%16 : tensor<3xi64>) -> tensor<3xi64>
    %18:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%14 : tensor<3x16xi64>) outs(%15, %17 : tensor<3x16xi64>, tensor<3xi64>) {
    ^bb0(%arg30: i64, %arg31: i64):
      %603 = arith.addi %arg30, %arg31 : i64
      tm_tensor.yield %603 : i64
    } -> tensor<3x16xi64>, tensor<3xi64>
    %19 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%16 : tensor<3xi64>) {
    ^bb0(%out: i64):
      %603 = linalg.index 0 : index
      %604 = arith.index_cast %603 : index to i64
      linalg.yield %604 : i64
    } -> tensor<3xi64>
    %expanded_27 = tensor.expand_shape %19 [[0, 1, 2, 3]] output_shape [3, 1, 1, 1] : tensor<3xi64> into tensor<3x1x1x1xi64>
    %expanded_28 = tensor.expand_shape %3 [[0, 1, 2, 3]] output_shape [1, 1, 16, 1] : tensor<16xi64> into tensor<1x1x16x1xi64>
    %expanded_29 = tensor.expand_shape %3 [[0, 1, 2, 3]] output_shape [1, 1, 1, 16] : tensor<16xi64> into tensor<1x1x1x16xi64>
    %20 = tensor.empty() : tensor<3x1x16x1xi64>
    %21 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_27, %expanded_28 : tensor<3x1x1x1xi64>, tensor<1x1x16x1xi64>) outs(%20 : tensor<3x1x16x1xi64>) {
    ^bb0(%in: i64, %in_183: i64, %out: i64):
      %603 = arith.cmpi slt, %in, %c0_i64 : i64
      %604 = arith.addi %in, %c3_i64 : i64
      %605 = arith.select %603, %604, %in : i64
      %606 = arith.index_cast %605 : i64 to index
      %607 = arith.cmpi slt, %in_183, %c0_i64 : i64
      %608 = arith.addi %in_183, %c16_i64 : i64
      %609 = arith.select %607, %608, %in_183 : i64
      %610 = arith.index_cast %609 : i64 to index
      %extracted = tensor.extract %8[%606, %610] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x16x1xi64>
    %22 = tensor.empty() : tensor<3x1x1x16xi64>
    %23 = linalg.generic {indexing_maps = [#map6, #map9, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_27, %expanded_29 : tensor<3x1x1x1xi64>, tensor<1x1x1x16xi64>) outs(%22 : tensor<3x1x1x16xi64>) {
    ^bb0(%in: i64, %in_183: i64, %out: i64):
      %603 = arith.cmpi slt, %in, %c0_i64 : i64
      %604 = arith.addi %in, %c3_i64 : i64
      %605 = arith.select %603, %604, %in : i64
      %606 = arith.index_cast %605 : i64 to index
      %607 = arith.cmpi slt, %in_183, %c0_i64 : i64
      %608 = arith.addi %in_183, %c16_i64 : i64
      %609 = arith.select %607, %608, %in_183 : i64
      %610 = arith.index_cast %609 : i64 to index
      %extracted = tensor.extract %8[%606, %610] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x1x16xi64>
    %24 = tensor.empty() : tensor<3x1x16x16xi1>
    %25 = linalg.generic {indexing_maps = [#map10, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%23, %21 : tensor<3x1x1x16xi64>, tensor<3x1x16x1xi64>) outs(%24 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i64, %in_183: i64, %out: i1):
      %603 = arith.cmpi sle, %in, %in_183 : i64
      linalg.yield %603 : i1
    } -> tensor<3x1x16x16xi1>
    %26 = linalg.generic {indexing_maps = [#map12, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_8, %25 : tensor<i1>, tensor<3x1x16x16xi1>) outs(%24 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i1, %in_183: i1, %out: i1):
      %603 = arith.andi %in, %in_183 : i1
      linalg.yield %603 : i1
    } -> tensor<3x1x16x16xi1>
    %27 = linalg.generic {indexing_maps = [#map6, #map7, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_27, %expanded_28 : tensor<3x1x1x1xi64>, tensor<1x1x16x1xi64>) outs(%20 : tensor<3x1x16x1xi64>) {
    ^bb0(%in: i64, %in_183: i64, %out: i64):
      %603 = arith.cmpi slt, %in, %c0_i64 : i64
      %604 = arith.addi %in, %c3_i64 : i64
      %605 = arith.select %603, %604, %in : i64
      %606 = arith.index_cast %605 : i64 to index
      %607 = arith.cmpi slt, %in_183, %c0_i64 : i64
      %608 = arith.addi %in_183, %c16_i64 : i64
      %609 = arith.select %607, %608, %in_183 : i64
      %610 = arith.index_cast %609 : i64 to index
      %extracted = tensor.extract %18#0[%606, %610] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x16x1xi64>
    %28 = linalg.generic {indexing_maps = [#map6, #map9, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_27, %expanded_29 : tensor<3x1x1x1xi64>, tensor<1x1x1x16xi64>) outs(%22 : tensor<3x1x1x16xi64>) {
    ^bb0(%in: i64, %in_183: i64, %out: i64):
      %603 = arith.cmpi slt, %in, %c0_i64 : i64
      %604 = arith.addi %in, %c3_i64 : i64
      %605 = arith.select %603, %604, %in : i64
      %606 = arith.index_cast %605 : i64 to index
      %607 = arith.cmpi slt, %in_183, %c0_i64 : i64
      %608 = arith.addi %in_183, %c16_i64 : i64
      %609 = arith.select %607, %608, %in_183 : i64
      %610 = arith.index_cast %609 : i64 to index
      %extracted = tensor.extract %18#0[%606, %610] : tensor<3x16xi64>
      linalg.yield %extracted : i64
    } -> tensor<3x1x1x16xi64>
    %29 = linalg.generic {indexing_maps = [#map11, #map10, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%27, %28 : tensor<3x1x16x1xi64>, tensor<3x1x1x16xi64>) outs(%24 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i64, %in_183: i64, %out: i1):
      %603 = arith.cmpi eq, %in, %in_183 : i64
      linalg.yield %603 : i1
    } -> tensor<3x1x16x16xi1>
    %30 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%26, %29 : tensor<3x1x16x16xi1>, tensor<3x1x16x16xi1>) outs(%24 : tensor<3x1x16x16xi1>) {
    ^bb0(%in: i1, %in_183: i1, %out: i1):
      %603 = arith.andi %in, %in_183 : i1
      linalg.yield %603 : i1
    } -> tensor<3x1x16x16xi1>
    %31 = tensor.empty() : tensor<3x16x64xf64>
    %32 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<3x16x64xf32>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %603 = arith.extf %in : f32 to f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %33 = tensor.empty() : tensor<3x16x1xf64>
    %34 = linalg.fill ins(%cst_0 : f64) outs(%33 : tensor<3x16x1xf64>) -> tensor<3x16x1xf64>
    %35 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%32 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %36 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%35 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %37 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%32, %36 : tensor<3x16x64xf64>, tensor<3x16x1xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.subf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %38 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%37, %37 : tensor<3x16x64xf64>, tensor<3x16x64xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.mulf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %39 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%38 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %40 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%39 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %41 = tensor.empty() : tensor<3x16x1xf32>
    %42 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%40 : tensor<3x16x1xf64>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %603 = arith.truncf %in : f64 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %43 = linalg.fill ins(%cst_19 : f32) outs(%41 : tensor<3x16x1xf32>) -> tensor<3x16x1xf32>
    %44 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%6 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %45 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%44 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %46 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%42 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_3 : f64 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x1xf32>
    %47 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%46 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.rsqrt %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %48 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6, %45 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %49 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%48, %47 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %50 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%49, %arg2 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %51 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%50, %arg3 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %collapsed = tensor.collapse_shape %51 [[0, 1], [2]] : tensor<3x16x64xf32> into tensor<48x64xf32>
    %52 = tensor.empty() : tensor<64x192xbf16>
    %53 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg4 : tensor<64x192xf32>) outs(%52 : tensor<64x192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x192xbf16>
    %54 = tensor.empty() : tensor<48x64xbf16>
    %55 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%collapsed : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %56 = tensor.empty() : tensor<192xbf16>
    %57 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg5 : tensor<192xf32>) outs(%56 : tensor<192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<192xbf16>
    %58 = tensor.empty() : tensor<48x192xf32>
    %59 = linalg.fill ins(%cst_19 : f32) outs(%58 : tensor<48x192xf32>) -> tensor<48x192xf32>
    %60 = linalg.matmul ins(%55, %53 : tensor<48x64xbf16>, tensor<64x192xbf16>) outs(%59 : tensor<48x192xf32>) -> tensor<48x192xf32>
    %61 = tensor.empty() : tensor<48x192xbf16>
    %62 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%60 : tensor<48x192xf32>) outs(%61 : tensor<48x192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x192xbf16>
    %63 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%57, %62 : tensor<192xbf16>, tensor<48x192xbf16>) outs(%61 : tensor<48x192xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x192xbf16>
    %expanded_30 = tensor.expand_shape %63 [[0, 1], [2]] output_shape [3, 16, 192] : tensor<48x192xbf16> into tensor<3x16x192xbf16>
    %extracted_slice_31 = tensor.extract_slice %expanded_30[0, 0, 0] [3, 16, 64] [1, 1, 1] : tensor<3x16x192xbf16> to tensor<3x16x64xbf16>
    %extracted_slice_32 = tensor.extract_slice %expanded_30[0, 0, 64] [3, 16, 64] [1, 1, 1] : tensor<3x16x192xbf16> to tensor<3x16x64xbf16>
    %extracted_slice_33 = tensor.extract_slice %expanded_30[0, 0, 128] [3, 16, 64] [1, 1, 1] : tensor<3x16x192xbf16> to tensor<3x16x64xbf16>
    %expanded_34 = tensor.expand_shape %extracted_slice_32 [[0], [1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<3x16x64xbf16> into tensor<3x16x2x32xbf16>
    %64 = tensor.empty() : tensor<3x2x16x32xbf16>
    %transposed = linalg.transpose ins(%expanded_34 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_35 = tensor.expand_shape %extracted_slice_33 [[0], [1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<3x16x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_36 = linalg.transpose ins(%expanded_35 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_37 = tensor.expand_shape %extracted_slice_31 [[0], [1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<3x16x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_38 = linalg.transpose ins(%expanded_37 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %65 = tensor.empty() : tensor<3x1x16x16xbf16>
    %66 = linalg.generic {indexing_maps = [#map8, #map12, #map12, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%30, %cst_10, %cst_9 : tensor<3x1x16x16xi1>, tensor<bf16>, tensor<bf16>) outs(%65 : tensor<3x1x16x16xbf16>) {
    ^bb0(%in: i1, %in_183: bf16, %in_184: bf16, %out: bf16):
      %603 = arith.select %in, %in_183, %in_184 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x1x16x16xbf16>
    %67 = tensor.empty() : tensor<3x2x16x32xf32>
    %68 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_38 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %69 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %70 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_36 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %71 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%68 : tensor<3x2x16x32xf32>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x16x32xf32>
    %72 = tensor.empty() : tensor<3x2x32x16xf32>
    %transposed_39 = linalg.transpose ins(%69 : tensor<3x2x16x32xf32>) outs(%72 : tensor<3x2x32x16xf32>) permutation = [0, 1, 3, 2] 
    %73 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_39 : tensor<3x2x32x16xf32>) outs(%72 : tensor<3x2x32x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x32x16xf32>
    %collapsed_40 = tensor.collapse_shape %71 [[0, 1], [2], [3]] : tensor<3x2x16x32xf32> into tensor<6x16x32xf32>
    %collapsed_41 = tensor.collapse_shape %73 [[0, 1], [2], [3]] : tensor<3x2x32x16xf32> into tensor<6x32x16xf32>
    %74 = tensor.empty() : tensor<6x32x16xbf16>
    %75 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_41 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %76 = tensor.empty() : tensor<6x16x32xbf16>
    %77 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_40 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %78 = tensor.empty() : tensor<6x16x16xf32>
    %79 = linalg.fill ins(%cst_19 : f32) outs(%78 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
    %80 = linalg.batch_matmul ins(%77, %75 : tensor<6x16x32xbf16>, tensor<6x32x16xbf16>) outs(%79 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
    %81 = tensor.empty() : tensor<6x16x16xbf16>
    %82 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%80 : tensor<6x16x16xf32>) outs(%81 : tensor<6x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x16xbf16>
    %expanded_42 = tensor.expand_shape %82 [[0, 1], [2], [3]] output_shape [3, 2, 16, 16] : tensor<6x16x16xbf16> into tensor<3x2x16x16xbf16>
    %83 = tensor.empty() : tensor<3x2x16x16xbf16>
    %84 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_42, %66 : tensor<3x2x16x16xbf16>, tensor<3x1x16x16xbf16>) outs(%83 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x16xbf16>
    %85 = tensor.empty() : tensor<3x2x16x16xf32>
    %86 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%84 : tensor<3x2x16x16xbf16>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %87 = tensor.empty() : tensor<3x2x16xi64>
    %88 = linalg.fill ins(%c0_i64 : i64) outs(%87 : tensor<3x2x16xi64>) -> tensor<3x2x16xi64>
    %89 = tensor.empty() : tensor<3x2x16xf32>
    %90 = linalg.fill ins(%cst_2 : f32) outs(%89 : tensor<3x2x16xf32>) -> tensor<3x2x16xf32>
    %91:2 = linalg.generic {indexing_maps = [#map8, #map16, #map16], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%86 : tensor<3x2x16x16xf32>) outs(%90, %88 : tensor<3x2x16xf32>, tensor<3x2x16xi64>) {
    ^bb0(%in: f32, %out: f32, %out_183: i64):
      %603 = linalg.index 3 : index
      %604 = arith.index_cast %603 : index to i64
      %605 = arith.maximumf %in, %out : f32
      %606 = arith.cmpf ogt, %in, %out : f32
      %607 = arith.select %606, %604, %out_183 : i64
      linalg.yield %605, %607 : f32, i64
    } -> (tensor<3x2x16xf32>, tensor<3x2x16xi64>)
    %expanded_43 = tensor.expand_shape %91#0 [[0], [1], [2, 3]] output_shape [3, 2, 16, 1] : tensor<3x2x16xf32> into tensor<3x2x16x1xf32>
    %92 = linalg.generic {indexing_maps = [#map8, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%86, %expanded_43 : tensor<3x2x16x16xf32>, tensor<3x2x16x1xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %93 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%92 : tensor<3x2x16x16xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.exp %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %94 = tensor.empty() : tensor<3x2x16x1xf32>
    %95 = linalg.fill ins(%cst_19 : f32) outs(%94 : tensor<3x2x16x1xf32>) -> tensor<3x2x16x1xf32>
    %96 = linalg.generic {indexing_maps = [#map8, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%93 : tensor<3x2x16x16xf32>) outs(%95 : tensor<3x2x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x1xf32>
    %97 = linalg.generic {indexing_maps = [#map8, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%93, %96 : tensor<3x2x16x16xf32>, tensor<3x2x16x1xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.divf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %98 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%97 : tensor<3x2x16x16xf32>) outs(%83 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x16xbf16>
    %99 = tensor.empty() : tensor<3x2x16x16xi1>
    %100 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%84 : tensor<3x2x16x16xbf16>) outs(%99 : tensor<3x2x16x16xi1>) {
    ^bb0(%in: bf16, %out: i1):
      %603 = arith.extf %in : bf16 to f64
      %604 = arith.cmpf oeq, %603, %cst_4 : f64
      linalg.yield %604 : i1
    } -> tensor<3x2x16x16xi1>
    %101 = tensor.empty() : tensor<3x2x16x1xi1>
    %102 = linalg.fill ins(%true : i1) outs(%101 : tensor<3x2x16x1xi1>) -> tensor<3x2x16x1xi1>
    %103 = linalg.generic {indexing_maps = [#map8, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%100 : tensor<3x2x16x16xi1>) outs(%102 : tensor<3x2x16x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %603 = arith.andi %in, %out : i1
      linalg.yield %603 : i1
    } -> tensor<3x2x16x1xi1>
    %104 = linalg.generic {indexing_maps = [#map11, #map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%103, %cst_11, %98 : tensor<3x2x16x1xi1>, tensor<3x2x16x16xbf16>, tensor<3x2x16x16xbf16>) outs(%83 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: i1, %in_183: bf16, %in_184: bf16, %out: bf16):
      %603 = arith.select %in, %in_183, %in_184 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x16xbf16>
    %collapsed_44 = tensor.collapse_shape %104 [[0, 1], [2], [3]] : tensor<3x2x16x16xbf16> into tensor<6x16x16xbf16>
    %collapsed_45 = tensor.collapse_shape %70 [[0, 1], [2], [3]] : tensor<3x2x16x32xf32> into tensor<6x16x32xf32>
    %105 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_45 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %106 = tensor.empty() : tensor<6x16x32xf32>
    %107 = linalg.fill ins(%cst_19 : f32) outs(%106 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %108 = linalg.batch_matmul ins(%collapsed_44, %105 : tensor<6x16x16xbf16>, tensor<6x16x32xbf16>) outs(%107 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %109 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%108 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %expanded_46 = tensor.expand_shape %109 [[0, 1], [2], [3]] output_shape [3, 2, 16, 32] : tensor<6x16x32xbf16> into tensor<3x2x16x32xbf16>
    %110 = tensor.empty() : tensor<3x16x2x32xbf16>
    %transposed_47 = linalg.transpose ins(%expanded_46 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_48 = tensor.collapse_shape %transposed_47 [[0, 1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<48x64xbf16>
    %111 = tensor.empty() : tensor<64x64xbf16>
    %112 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg6 : tensor<64x64xf32>) outs(%111 : tensor<64x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x64xbf16>
    %113 = tensor.empty() : tensor<64xbf16>
    %114 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg7 : tensor<64xf32>) outs(%113 : tensor<64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64xbf16>
    %115 = tensor.empty() : tensor<48x64xf32>
    %116 = linalg.fill ins(%cst_19 : f32) outs(%115 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %117 = linalg.matmul ins(%collapsed_48, %112 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %118 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%117 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %119 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%114, %118 : tensor<64xbf16>, tensor<48x64xbf16>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %expanded_49 = tensor.expand_shape %119 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %120 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_49, %6 : tensor<3x16x64xbf16>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %in_183: f32, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      %604 = arith.addf %603, %in_183 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x64xf32>
    %121 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120 : tensor<3x16x64xf32>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %603 = arith.extf %in : f32 to f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %122 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%121 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %123 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%122 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %124 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%121, %123 : tensor<3x16x64xf64>, tensor<3x16x1xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.subf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %125 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%124, %124 : tensor<3x16x64xf64>, tensor<3x16x64xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.mulf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %126 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%125 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %127 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%126 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %128 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%127 : tensor<3x16x1xf64>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %603 = arith.truncf %in : f64 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %129 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%120 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %130 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%129 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %131 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%128 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_3 : f64 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x1xf32>
    %132 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%131 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.rsqrt %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %133 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120, %130 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %134 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%133, %132 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %135 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%134, %arg8 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %136 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%135, %arg9 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %collapsed_50 = tensor.collapse_shape %136 [[0, 1], [2]] : tensor<3x16x64xf32> into tensor<48x64xf32>
    %137 = tensor.empty() : tensor<64x256xbf16>
    %138 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg10 : tensor<64x256xf32>) outs(%137 : tensor<64x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x256xbf16>
    %139 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%collapsed_50 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %140 = tensor.empty() : tensor<256xbf16>
    %141 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg11 : tensor<256xf32>) outs(%140 : tensor<256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<256xbf16>
    %142 = tensor.empty() : tensor<48x256xf32>
    %143 = linalg.fill ins(%cst_19 : f32) outs(%142 : tensor<48x256xf32>) -> tensor<48x256xf32>
    %144 = linalg.matmul ins(%139, %138 : tensor<48x64xbf16>, tensor<64x256xbf16>) outs(%143 : tensor<48x256xf32>) -> tensor<48x256xf32>
    %145 = tensor.empty() : tensor<48x256xbf16>
    %146 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%144 : tensor<48x256xf32>) outs(%145 : tensor<48x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x256xbf16>
    %147 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%141, %146 : tensor<256xbf16>, tensor<48x256xbf16>) outs(%145 : tensor<48x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x256xbf16>
    %expanded_51 = tensor.expand_shape %147 [[0, 1], [2]] output_shape [3, 16, 256] : tensor<48x256xbf16> into tensor<3x16x256xbf16>
    %148 = tensor.empty() : tensor<3x16x256xbf16>
    %149 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_51 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.mulf %in, %cst_16 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %150 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_51 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = math.fpowi %in, %c3_i64 : bf16, i64
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %151 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%150 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_6 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %152 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_51, %151 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %153 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%152 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_7 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %154 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%153 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = math.tanh %in : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %155 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%154 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %cst_17 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %156 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%149, %155 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %collapsed_52 = tensor.collapse_shape %156 [[0, 1], [2]] : tensor<3x16x256xbf16> into tensor<48x256xbf16>
    %157 = tensor.empty() : tensor<256x64xbf16>
    %158 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg12 : tensor<256x64xf32>) outs(%157 : tensor<256x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<256x64xbf16>
    %159 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg13 : tensor<64xf32>) outs(%113 : tensor<64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64xbf16>
    %160 = linalg.matmul ins(%collapsed_52, %158 : tensor<48x256xbf16>, tensor<256x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %161 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%160 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %162 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%159, %161 : tensor<64xbf16>, tensor<48x64xbf16>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %expanded_53 = tensor.expand_shape %162 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %163 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%120, %expanded_53 : tensor<3x16x64xf32>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: bf16, %out: f32):
      %603 = arith.extf %in_183 : bf16 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x64xf32>
    %164 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%163 : tensor<3x16x64xf32>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %603 = arith.extf %in : f32 to f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %165 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%164 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %166 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%165 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %167 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%164, %166 : tensor<3x16x64xf64>, tensor<3x16x1xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.subf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %168 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%167, %167 : tensor<3x16x64xf64>, tensor<3x16x64xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.mulf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %169 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%168 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %170 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%169 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %171 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%170 : tensor<3x16x1xf64>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %603 = arith.truncf %in : f64 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %172 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%163 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %173 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%172 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %174 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%171 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_3 : f64 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x1xf32>
    %175 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%174 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.rsqrt %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %176 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%163, %173 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %177 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%176, %175 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %178 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%177, %arg14 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %179 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%178, %arg15 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %collapsed_54 = tensor.collapse_shape %179 [[0, 1], [2]] : tensor<3x16x64xf32> into tensor<48x64xf32>
    %180 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg16 : tensor<64x192xf32>) outs(%52 : tensor<64x192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x192xbf16>
    %181 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%collapsed_54 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %182 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg17 : tensor<192xf32>) outs(%56 : tensor<192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<192xbf16>
    %183 = linalg.matmul ins(%181, %180 : tensor<48x64xbf16>, tensor<64x192xbf16>) outs(%59 : tensor<48x192xf32>) -> tensor<48x192xf32>
    %184 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%183 : tensor<48x192xf32>) outs(%61 : tensor<48x192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x192xbf16>
    %185 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%182, %184 : tensor<192xbf16>, tensor<48x192xbf16>) outs(%61 : tensor<48x192xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x192xbf16>
    %expanded_55 = tensor.expand_shape %185 [[0, 1], [2]] output_shape [3, 16, 192] : tensor<48x192xbf16> into tensor<3x16x192xbf16>
    %extracted_slice_56 = tensor.extract_slice %expanded_55[0, 0, 0] [3, 16, 64] [1, 1, 1] : tensor<3x16x192xbf16> to tensor<3x16x64xbf16>
    %extracted_slice_57 = tensor.extract_slice %expanded_55[0, 0, 64] [3, 16, 64] [1, 1, 1] : tensor<3x16x192xbf16> to tensor<3x16x64xbf16>
    %extracted_slice_58 = tensor.extract_slice %expanded_55[0, 0, 128] [3, 16, 64] [1, 1, 1] : tensor<3x16x192xbf16> to tensor<3x16x64xbf16>
    %expanded_59 = tensor.expand_shape %extracted_slice_57 [[0], [1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<3x16x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_60 = linalg.transpose ins(%expanded_59 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_61 = tensor.expand_shape %extracted_slice_58 [[0], [1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<3x16x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_62 = linalg.transpose ins(%expanded_61 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_63 = tensor.expand_shape %extracted_slice_56 [[0], [1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<3x16x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_64 = linalg.transpose ins(%expanded_63 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %186 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_64 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %187 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_60 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %188 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_62 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %189 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%186 : tensor<3x2x16x32xf32>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x16x32xf32>
    %transposed_65 = linalg.transpose ins(%187 : tensor<3x2x16x32xf32>) outs(%72 : tensor<3x2x32x16xf32>) permutation = [0, 1, 3, 2] 
    %190 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_65 : tensor<3x2x32x16xf32>) outs(%72 : tensor<3x2x32x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x32x16xf32>
    %collapsed_66 = tensor.collapse_shape %189 [[0, 1], [2], [3]] : tensor<3x2x16x32xf32> into tensor<6x16x32xf32>
    %collapsed_67 = tensor.collapse_shape %190 [[0, 1], [2], [3]] : tensor<3x2x32x16xf32> into tensor<6x32x16xf32>
    %191 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_67 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %192 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_66 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %193 = linalg.batch_matmul ins(%192, %191 : tensor<6x16x32xbf16>, tensor<6x32x16xbf16>) outs(%79 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
    %194 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%193 : tensor<6x16x16xf32>) outs(%81 : tensor<6x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x16xbf16>
    %expanded_68 = tensor.expand_shape %194 [[0, 1], [2], [3]] output_shape [3, 2, 16, 16] : tensor<6x16x16xbf16> into tensor<3x2x16x16xbf16>
    %195 = linalg.generic {indexing_maps = [#map8, #map15, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_68, %66 : tensor<3x2x16x16xbf16>, tensor<3x1x16x16xbf16>) outs(%83 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x16xbf16>
    %196 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%195 : tensor<3x2x16x16xbf16>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %197:2 = linalg.generic {indexing_maps = [#map8, #map16, #map16], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%196 : tensor<3x2x16x16xf32>) outs(%90, %88 : tensor<3x2x16xf32>, tensor<3x2x16xi64>) {
    ^bb0(%in: f32, %out: f32, %out_183: i64):
      %603 = linalg.index 3 : index
      %604 = arith.index_cast %603 : index to i64
      %605 = arith.maximumf %in, %out : f32
      %606 = arith.cmpf ogt, %in, %out : f32
      %607 = arith.select %606, %604, %out_183 : i64
      linalg.yield %605, %607 : f32, i64
    } -> (tensor<3x2x16xf32>, tensor<3x2x16xi64>)
    %expanded_69 = tensor.expand_shape %197#0 [[0], [1], [2, 3]] output_shape [3, 2, 16, 1] : tensor<3x2x16xf32> into tensor<3x2x16x1xf32>
    %198 = linalg.generic {indexing_maps = [#map8, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%196, %expanded_69 : tensor<3x2x16x16xf32>, tensor<3x2x16x1xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %199 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%198 : tensor<3x2x16x16xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.exp %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %200 = linalg.generic {indexing_maps = [#map8, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%199 : tensor<3x2x16x16xf32>) outs(%95 : tensor<3x2x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x1xf32>
    %201 = linalg.generic {indexing_maps = [#map8, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%199, %200 : tensor<3x2x16x16xf32>, tensor<3x2x16x1xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.divf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %202 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%201 : tensor<3x2x16x16xf32>) outs(%83 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x16xbf16>
    %203 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%195 : tensor<3x2x16x16xbf16>) outs(%99 : tensor<3x2x16x16xi1>) {
    ^bb0(%in: bf16, %out: i1):
      %603 = arith.extf %in : bf16 to f64
      %604 = arith.cmpf oeq, %603, %cst_4 : f64
      linalg.yield %604 : i1
    } -> tensor<3x2x16x16xi1>
    %204 = linalg.generic {indexing_maps = [#map8, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%203 : tensor<3x2x16x16xi1>) outs(%102 : tensor<3x2x16x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %603 = arith.andi %in, %out : i1
      linalg.yield %603 : i1
    } -> tensor<3x2x16x1xi1>
    %205 = linalg.generic {indexing_maps = [#map11, #map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%204, %cst_11, %202 : tensor<3x2x16x1xi1>, tensor<3x2x16x16xbf16>, tensor<3x2x16x16xbf16>) outs(%83 : tensor<3x2x16x16xbf16>) {
    ^bb0(%in: i1, %in_183: bf16, %in_184: bf16, %out: bf16):
      %603 = arith.select %in, %in_183, %in_184 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x16xbf16>
    %collapsed_70 = tensor.collapse_shape %205 [[0, 1], [2], [3]] : tensor<3x2x16x16xbf16> into tensor<6x16x16xbf16>
    %collapsed_71 = tensor.collapse_shape %188 [[0, 1], [2], [3]] : tensor<3x2x16x32xf32> into tensor<6x16x32xf32>
    %206 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_71 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %207 = linalg.batch_matmul ins(%collapsed_70, %206 : tensor<6x16x16xbf16>, tensor<6x16x32xbf16>) outs(%107 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %208 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%207 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %expanded_72 = tensor.expand_shape %208 [[0, 1], [2], [3]] output_shape [3, 2, 16, 32] : tensor<6x16x32xbf16> into tensor<3x2x16x32xbf16>
    %transposed_73 = linalg.transpose ins(%expanded_72 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_74 = tensor.collapse_shape %transposed_73 [[0, 1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<48x64xbf16>
    %209 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg18 : tensor<64x64xf32>) outs(%111 : tensor<64x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x64xbf16>
    %210 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg19 : tensor<64xf32>) outs(%113 : tensor<64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64xbf16>
    %211 = linalg.matmul ins(%collapsed_74, %209 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %212 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%211 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %213 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%210, %212 : tensor<64xbf16>, tensor<48x64xbf16>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %expanded_75 = tensor.expand_shape %213 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %214 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_75, %163 : tensor<3x16x64xbf16>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %in_183: f32, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      %604 = arith.addf %603, %in_183 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x64xf32>
    %215 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%214 : tensor<3x16x64xf32>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %603 = arith.extf %in : f32 to f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %216 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%215 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %217 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%216 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %218 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%215, %217 : tensor<3x16x64xf64>, tensor<3x16x1xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.subf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %219 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%218, %218 : tensor<3x16x64xf64>, tensor<3x16x64xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.mulf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %220 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%219 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %221 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%220 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %222 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%221 : tensor<3x16x1xf64>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %603 = arith.truncf %in : f64 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %223 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%214 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %224 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%223 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %225 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%222 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_3 : f64 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x1xf32>
    %226 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%225 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.rsqrt %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %227 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%214, %224 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %228 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%227, %226 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %229 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%228, %arg20 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %230 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%229, %arg21 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %collapsed_76 = tensor.collapse_shape %230 [[0, 1], [2]] : tensor<3x16x64xf32> into tensor<48x64xf32>
    %231 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg22 : tensor<64x256xf32>) outs(%137 : tensor<64x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x256xbf16>
    %232 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%collapsed_76 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %233 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg23 : tensor<256xf32>) outs(%140 : tensor<256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<256xbf16>
    %234 = linalg.matmul ins(%232, %231 : tensor<48x64xbf16>, tensor<64x256xbf16>) outs(%143 : tensor<48x256xf32>) -> tensor<48x256xf32>
    %235 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%234 : tensor<48x256xf32>) outs(%145 : tensor<48x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x256xbf16>
    %236 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%233, %235 : tensor<256xbf16>, tensor<48x256xbf16>) outs(%145 : tensor<48x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x256xbf16>
    %expanded_77 = tensor.expand_shape %236 [[0, 1], [2]] output_shape [3, 16, 256] : tensor<48x256xbf16> into tensor<3x16x256xbf16>
    %237 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_77 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.mulf %in, %cst_16 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %238 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_77 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = math.fpowi %in, %c3_i64 : bf16, i64
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %239 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%238 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_6 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %240 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_77, %239 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %241 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%240 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_7 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %242 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%241 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = math.tanh %in : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %243 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%242 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %cst_17 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %244 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%237, %243 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %collapsed_78 = tensor.collapse_shape %244 [[0, 1], [2]] : tensor<3x16x256xbf16> into tensor<48x256xbf16>
    %245 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg24 : tensor<256x64xf32>) outs(%157 : tensor<256x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<256x64xbf16>
    %246 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%arg25 : tensor<64xf32>) outs(%113 : tensor<64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64xbf16>
    %247 = linalg.matmul ins(%collapsed_78, %245 : tensor<48x256xbf16>, tensor<256x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %248 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%247 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %249 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%246, %248 : tensor<64xbf16>, tensor<48x64xbf16>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %expanded_79 = tensor.expand_shape %249 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %250 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%214, %expanded_79 : tensor<3x16x64xf32>, tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: bf16, %out: f32):
      %603 = arith.extf %in_183 : bf16 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x64xf32>
    %251 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%250 : tensor<3x16x64xf32>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %603 = arith.extf %in : f32 to f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %252 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%251 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %253 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%252 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %254 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%251, %253 : tensor<3x16x64xf64>, tensor<3x16x1xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.subf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %255 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%254, %254 : tensor<3x16x64xf64>, tensor<3x16x64xf64>) outs(%31 : tensor<3x16x64xf64>) {
    ^bb0(%in: f64, %in_183: f64, %out: f64):
      %603 = arith.mulf %in, %in_183 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x64xf64>
    %256 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%255 : tensor<3x16x64xf64>) outs(%34 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.addf %in, %out : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %257 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%256 : tensor<3x16x1xf64>) outs(%33 : tensor<3x16x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %603 = arith.divf %in, %cst_14 : f64
      linalg.yield %603 : f64
    } -> tensor<3x16x1xf64>
    %258 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%257 : tensor<3x16x1xf64>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %603 = arith.truncf %in : f64 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %259 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%250 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %260 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%259 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %261 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%258 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_3 : f64 to f32
      %604 = arith.addf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x1xf32>
    %262 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%261 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.rsqrt %in : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %263 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%250, %260 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %264 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%263, %262 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %265 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%264, %arg26 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %266 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%265, %arg27 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %267 = tensor.empty() : tensor<128x64xbf16>
    %268 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg0 : tensor<128x64xf32>) outs(%267 : tensor<128x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<128x64xbf16>
    %269 = tensor.empty() : tensor<3x16x64xbf16>
    %270 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%266 : tensor<3x16x64xf32>) outs(%269 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x64xbf16>
    %271 = tensor.empty() : tensor<64x128xbf16>
    %transposed_80 = linalg.transpose ins(%268 : tensor<128x64xbf16>) outs(%271 : tensor<64x128xbf16>) permutation = [1, 0] 
    %collapsed_81 = tensor.collapse_shape %270 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %272 = tensor.empty() : tensor<48x128xf32>
    %273 = linalg.fill ins(%cst_19 : f32) outs(%272 : tensor<48x128xf32>) -> tensor<48x128xf32>
    %274 = linalg.matmul ins(%collapsed_81, %transposed_80 : tensor<48x64xbf16>, tensor<64x128xbf16>) outs(%273 : tensor<48x128xf32>) -> tensor<48x128xf32>
    %275 = tensor.empty() : tensor<48x128xbf16>
    %276 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%274 : tensor<48x128xf32>) outs(%275 : tensor<48x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x128xbf16>
    %expanded_82 = tensor.expand_shape %276 [[0, 1], [2]] output_shape [3, 16, 128] : tensor<48x128xbf16> into tensor<3x16x128xbf16>
    %277 = tensor.empty() : tensor<3x16x128xf32>
    %278 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_82 : tensor<3x16x128xbf16>) outs(%277 : tensor<3x16x128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x128xf32>
    %padded = tensor.pad %arg29 low[0, 0] high[0, 1] {
    ^bb0(%arg30: index, %arg31: index):
      tensor.yield %c-100_i64 : i64
    } : tensor<3x16xi64> to tensor<3x17xi64>
    %extracted_slice_83 = tensor.extract_slice %padded[0, 1] [3, 16] [1, 1] : tensor<3x17xi64> to tensor<3x16xi64>
    %collapsed_84 = tensor.collapse_shape %278 [[0, 1], [2]] : tensor<3x16x128xf32> into tensor<48x128xf32>
    %collapsed_85 = tensor.collapse_shape %extracted_slice_83 [[0, 1]] : tensor<3x16xi64> into tensor<48xi64>
    %279 = tensor.empty() : tensor<48xi64>
    %280 = linalg.fill ins(%c0_i64 : i64) outs(%279 : tensor<48xi64>) -> tensor<48xi64>
    %281 = tensor.empty() : tensor<48xf32>
    %282 = linalg.fill ins(%cst_2 : f32) outs(%281 : tensor<48xf32>) -> tensor<48xf32>
    %283:2 = linalg.generic {indexing_maps = [#map5, #map17, #map17], iterator_types = ["parallel", "reduction"]} ins(%collapsed_84 : tensor<48x128xf32>) outs(%282, %280 : tensor<48xf32>, tensor<48xi64>) {
    ^bb0(%in: f32, %out: f32, %out_183: i64):
      %603 = linalg.index 1 : index
      %604 = arith.index_cast %603 : index to i64
      %605 = arith.maximumf %in, %out : f32
      %606 = arith.cmpf ogt, %in, %out : f32
      %607 = arith.select %606, %604, %out_183 : i64
      linalg.yield %605, %607 : f32, i64
    } -> (tensor<48xf32>, tensor<48xi64>)
    %expanded_86 = tensor.expand_shape %283#0 [[0, 1]] output_shape [48, 1] : tensor<48xf32> into tensor<48x1xf32>
    %284 = linalg.generic {indexing_maps = [#map5, #map18, #map5], iterator_types = ["parallel", "parallel"]} ins(%collapsed_84, %expanded_86 : tensor<48x128xf32>, tensor<48x1xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %285 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%284 : tensor<48x128xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.exp %in : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %286 = tensor.empty() : tensor<48x1xf32>
    %287 = linalg.fill ins(%cst_19 : f32) outs(%286 : tensor<48x1xf32>) -> tensor<48x1xf32>
    %288 = linalg.generic {indexing_maps = [#map5, #map18], iterator_types = ["parallel", "reduction"]} ins(%285 : tensor<48x128xf32>) outs(%287 : tensor<48x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<48x1xf32>
    %289 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%288 : tensor<48x1xf32>) outs(%286 : tensor<48x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.log %in : f32
      linalg.yield %603 : f32
    } -> tensor<48x1xf32>
    %290 = linalg.generic {indexing_maps = [#map5, #map18, #map5], iterator_types = ["parallel", "parallel"]} ins(%284, %289 : tensor<48x128xf32>, tensor<48x1xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %291 = tensor.empty() : tensor<48xi1>
    %292 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_85 : tensor<48xi64>) outs(%291 : tensor<48xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi ne, %in, %c-100_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<48xi1>
    %293 = linalg.generic {indexing_maps = [#map2, #map2, #map19, #map2], iterator_types = ["parallel"]} ins(%292, %collapsed_85, %cst_24 : tensor<48xi1>, tensor<48xi64>, tensor<i64>) outs(%279 : tensor<48xi64>) {
    ^bb0(%in: i1, %in_183: i64, %in_184: i64, %out: i64):
      %603 = arith.select %in, %in_183, %in_184 : i64
      linalg.yield %603 : i64
    } -> tensor<48xi64>
    %expanded_87 = tensor.expand_shape %293 [[0, 1]] output_shape [48, 1] : tensor<48xi64> into tensor<48x1xi64>
    %294 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%expanded_87 : tensor<48x1xi64>) outs(%287 : tensor<48x1xf32>) {
    ^bb0(%in: i64, %out: f32):
      %603 = linalg.index 0 : index
      %604 = arith.index_cast %in : i64 to index
      %605 = arith.cmpi slt, %604, %c128 : index
      cf.assert %605, "index must be smaller than dim size"
      %606 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %606, "index must be larger or equal to 0"
      %extracted = tensor.extract %290[%603, %604] : tensor<48x128xf32>
      linalg.yield %extracted : f32
    } -> tensor<48x1xf32>
    %collapsed_88 = tensor.collapse_shape %294 [[0, 1]] : tensor<48x1xf32> into tensor<48xf32>
    %295 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_88 : tensor<48xf32>) outs(%281 : tensor<48xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.negf %in : f32
      linalg.yield %603 : f32
    } -> tensor<48xf32>
    %296 = linalg.generic {indexing_maps = [#map2, #map2, #map19, #map2], iterator_types = ["parallel"]} ins(%292, %295, %cst_12 : tensor<48xi1>, tensor<48xf32>, tensor<f32>) outs(%281 : tensor<48xf32>) {
    ^bb0(%in: i1, %in_183: f32, %in_184: f32, %out: f32):
      %603 = arith.select %in, %in_183, %in_184 : f32
      linalg.yield %603 : f32
    } -> tensor<48xf32>
    %297 = tensor.empty() : tensor<i64>
    %298 = linalg.fill ins(%c0_i64 : i64) outs(%297 : tensor<i64>) -> tensor<i64>
    %299 = linalg.generic {indexing_maps = [#map2, #map19], iterator_types = ["reduction"]} ins(%292 : tensor<48xi1>) outs(%298 : tensor<i64>) {
    ^bb0(%in: i1, %out: i64):
      %603 = arith.extui %in : i1 to i64
      %604 = arith.addi %603, %out : i64
      linalg.yield %604 : i64
    } -> tensor<i64>
    %300 = tensor.empty() : tensor<f32>
    %301 = linalg.generic {indexing_maps = [#map20, #map20], iterator_types = []} ins(%299 : tensor<i64>) outs(%300 : tensor<f32>) {
    ^bb0(%in: i64, %out: f32):
      %603 = arith.sitofp %in : i64 to f32
      linalg.yield %603 : f32
    } -> tensor<f32>
    %302 = linalg.fill ins(%cst_19 : f32) outs(%300 : tensor<f32>) -> tensor<f32>
    %303 = linalg.generic {indexing_maps = [#map2, #map19], iterator_types = ["reduction"]} ins(%296 : tensor<48xf32>) outs(%302 : tensor<f32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<f32>
    %304 = linalg.generic {indexing_maps = [#map20, #map20, #map20], iterator_types = []} ins(%303, %301 : tensor<f32>, tensor<f32>) outs(%300 : tensor<f32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.divf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<f32>
    %305 = linalg.generic {indexing_maps = [#map20, #map20, #map20], iterator_types = []} ins(%cst_13, %301 : tensor<f32>, tensor<f32>) outs(%300 : tensor<f32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.divf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<f32>
    %expanded_89 = tensor.expand_shape %collapsed_85 [[0, 1]] output_shape [48, 1] : tensor<48xi64> into tensor<48x1xi64>
    %306 = tensor.empty() : tensor<48x1xi1>
    %307 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%expanded_89 : tensor<48x1xi64>) outs(%306 : tensor<48x1xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi ne, %in, %c-100_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<48x1xi1>
    %308 = tensor.empty() : tensor<48x1xi64>
    %309 = linalg.generic {indexing_maps = [#map5, #map5, #map21, #map5], iterator_types = ["parallel", "parallel"]} ins(%307, %expanded_89, %cst_24 : tensor<48x1xi1>, tensor<48x1xi64>, tensor<i64>) outs(%308 : tensor<48x1xi64>) {
    ^bb0(%in: i1, %in_183: i64, %in_184: i64, %out: i64):
      %603 = arith.select %in, %in_183, %in_184 : i64
      linalg.yield %603 : i64
    } -> tensor<48x1xi64>
    %310 = linalg.fill ins(%c0_i64 : i64) outs(%308 : tensor<48x1xi64>) -> tensor<48x1xi64>
    %311 = linalg.fill ins(%cst_19 : f32) outs(%281 : tensor<48xf32>) -> tensor<48xf32>
    %312:3 = linalg.generic {indexing_maps = [#map22, #map22, #map2], iterator_types = ["parallel"]} outs(%310, %310, %311 : tensor<48x1xi64>, tensor<48x1xi64>, tensor<48xf32>) {
    ^bb0(%out: i64, %out_183: i64, %out_184: f32):
      %603 = linalg.index 0 : index
      %604 = arith.remsi %603, %c48 : index
      %extracted = tensor.extract %309[%604, %c0] : tensor<48x1xi64>
      %605 = arith.index_cast %604 : index to i64
      linalg.yield %605, %extracted, %cst_22 : i64, i64, f32
    } -> (tensor<48x1xi64>, tensor<48x1xi64>, tensor<48xf32>)
    %313 = tensor.empty() : tensor<48x2xi64>
    %314 = linalg.fill ins(%c0_i64 : i64) outs(%313 : tensor<48x2xi64>) -> tensor<48x2xi64>
    %inserted_slice = tensor.insert_slice %312#0 into %314[0, 0] [48, 1] [1, 1] : tensor<48x1xi64> into tensor<48x2xi64>
    %inserted_slice_90 = tensor.insert_slice %312#1 into %inserted_slice[0, 1] [48, 1] [1, 1] : tensor<48x1xi64> into tensor<48x2xi64>
    %315 = tm_tensor.scatter {dimension_map = array<i64: 0, 1>} unique_indices(false) ins(%312#2, %inserted_slice_90 : tensor<48xf32>, tensor<48x2xi64>) outs(%cst : tensor<48x128xf32>) {
    ^bb0(%arg30: f32, %arg31: f32):
      tm_tensor.yield %arg30 : f32
    } -> tensor<48x128xf32>
    %316 = linalg.generic {indexing_maps = [#map5, #map21, #map21, #map5], iterator_types = ["parallel", "parallel"]} ins(%307, %305, %cst_12 : tensor<48x1xi1>, tensor<f32>, tensor<f32>) outs(%286 : tensor<48x1xf32>) {
    ^bb0(%in: i1, %in_183: f32, %in_184: f32, %out: f32):
      %603 = arith.select %in, %in_183, %in_184 : f32
      linalg.yield %603 : f32
    } -> tensor<48x1xf32>
    %317 = linalg.generic {indexing_maps = [#map5, #map18, #map5], iterator_types = ["parallel", "parallel"]} ins(%315, %316 : tensor<48x128xf32>, tensor<48x1xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %318 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%290 : tensor<48x128xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = math.exp %in : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %319 = linalg.generic {indexing_maps = [#map5, #map18], iterator_types = ["parallel", "reduction"]} ins(%317 : tensor<48x128xf32>) outs(%287 : tensor<48x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<48x1xf32>
    %320 = linalg.generic {indexing_maps = [#map5, #map18, #map5], iterator_types = ["parallel", "parallel"]} ins(%318, %319 : tensor<48x128xf32>, tensor<48x1xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %321 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%317, %320 : tensor<48x128xf32>, tensor<48x128xf32>) outs(%272 : tensor<48x128xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<48x128xf32>
    %expanded_91 = tensor.expand_shape %321 [[0, 1], [2]] output_shape [3, 16, 128] : tensor<48x128xf32> into tensor<3x16x128xf32>
    %322 = tensor.empty() : tensor<3x16x128xbf16>
    %323 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_91 : tensor<3x16x128xf32>) outs(%322 : tensor<3x16x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x128xbf16>
    %collapsed_92 = tensor.collapse_shape %323 [[0, 1], [2]] : tensor<3x16x128xbf16> into tensor<48x128xbf16>
    %324 = tensor.empty() : tensor<128x48xbf16>
    %transposed_93 = linalg.transpose ins(%collapsed_92 : tensor<48x128xbf16>) outs(%324 : tensor<128x48xbf16>) permutation = [1, 0] 
    %325 = tensor.empty() : tensor<128x64xf32>
    %326 = linalg.fill ins(%cst_19 : f32) outs(%325 : tensor<128x64xf32>) -> tensor<128x64xf32>
    %327 = linalg.matmul ins(%transposed_93, %collapsed_81 : tensor<128x48xbf16>, tensor<48x64xbf16>) outs(%326 : tensor<128x64xf32>) -> tensor<128x64xf32>
    %328 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%327 : tensor<128x64xf32>) outs(%267 : tensor<128x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<128x64xbf16>
    %329 = linalg.matmul ins(%collapsed_92, %268 : tensor<48x128xbf16>, tensor<128x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %330 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%329 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %expanded_94 = tensor.expand_shape %330 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xbf16> into tensor<3x16x64xbf16>
    %331 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_94 : tensor<3x16x64xbf16>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %332 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%328 : tensor<128x64xbf16>) outs(%325 : tensor<128x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<128x64xf32>
    %333 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%331, %arg26 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %334 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%333 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.mulf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %335 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%333 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %336 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%333, %264 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %337 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%336 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %338 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%264, %337 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %339 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%334, %335 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %340 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%339, %338 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %341 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%262 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %342 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%341, %340 : tensor<3x16x1xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %343 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%331, %264 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %344 = tensor.empty() : tensor<64xf32>
    %345 = linalg.fill ins(%cst_19 : f32) outs(%344 : tensor<64xf32>) -> tensor<64xf32>
    %346 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%343 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %347 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%331 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %348 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%342 : tensor<3x16x64xf32>) outs(%269 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x64xbf16>
    %collapsed_95 = tensor.collapse_shape %348 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %transposed_96 = linalg.transpose ins(%245 : tensor<256x64xbf16>) outs(%137 : tensor<64x256xbf16>) permutation = [1, 0] 
    %349 = linalg.matmul ins(%collapsed_95, %transposed_96 : tensor<48x64xbf16>, tensor<64x256xbf16>) outs(%143 : tensor<48x256xf32>) -> tensor<48x256xf32>
    %350 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%349 : tensor<48x256xf32>) outs(%145 : tensor<48x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x256xbf16>
    %351 = tensor.empty() : tensor<256x48xbf16>
    %transposed_97 = linalg.transpose ins(%collapsed_78 : tensor<48x256xbf16>) outs(%351 : tensor<256x48xbf16>) permutation = [1, 0] 
    %352 = tensor.empty() : tensor<256x64xf32>
    %353 = linalg.fill ins(%cst_19 : f32) outs(%352 : tensor<256x64xf32>) -> tensor<256x64xf32>
    %354 = linalg.matmul ins(%transposed_97, %collapsed_95 : tensor<256x48xbf16>, tensor<48x64xbf16>) outs(%353 : tensor<256x64xf32>) -> tensor<256x64xf32>
    %355 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%354 : tensor<256x64xf32>) outs(%157 : tensor<256x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<256x64xbf16>
    %356 = tensor.empty() : tensor<1x64xbf16>
    %357 = linalg.fill ins(%cst_1 : bf16) outs(%356 : tensor<1x64xbf16>) -> tensor<1x64xbf16>
    %358 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_95 : tensor<48x64xbf16>) outs(%357 : tensor<1x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x64xbf16>
    %collapsed_98 = tensor.collapse_shape %358 [[0, 1]] : tensor<1x64xbf16> into tensor<64xbf16>
    %359 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_98 : tensor<64xbf16>) outs(%344 : tensor<64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %360 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%355 : tensor<256x64xbf16>) outs(%352 : tensor<256x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<256x64xf32>
    %expanded_99 = tensor.expand_shape %350 [[0, 1], [2]] output_shape [3, 16, 256] : tensor<48x256xbf16> into tensor<3x16x256xbf16>
    %361 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_99, %237 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %362 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_99, %243 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %363 = tensor.empty() : tensor<3x16x256xf32>
    %364 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%361 : tensor<3x16x256xbf16>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %365 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%242 : tensor<3x16x256xbf16>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %366 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%365, %365 : tensor<3x16x256xf32>, tensor<3x16x256xf32>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %367 = linalg.generic {indexing_maps = [#map24, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_23, %366 : tensor<i64>, tensor<3x16x256xf32>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: i64, %in_183: f32, %out: f32):
      %603 = arith.sitofp %in : i64 to f32
      %604 = arith.subf %603, %in_183 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x256xf32>
    %368 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%364, %367 : tensor<3x16x256xf32>, tensor<3x16x256xf32>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %369 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%368 : tensor<3x16x256xf32>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %370 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%369 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_7 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %371 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%370 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_6 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %372 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_77 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = math.fpowi %in, %c2_i64 : bf16, i64
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %373 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%372 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.mulf %in, %cst_18 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %374 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%371, %373 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %375 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%370, %374 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %376 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%362 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.mulf %in, %cst_16 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %377 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%375, %376 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %collapsed_100 = tensor.collapse_shape %377 [[0, 1], [2]] : tensor<3x16x256xbf16> into tensor<48x256xbf16>
    %transposed_101 = linalg.transpose ins(%231 : tensor<64x256xbf16>) outs(%157 : tensor<256x64xbf16>) permutation = [1, 0] 
    %378 = linalg.matmul ins(%collapsed_100, %transposed_101 : tensor<48x256xbf16>, tensor<256x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %379 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%378 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %380 = tensor.empty() : tensor<64x48xbf16>
    %transposed_102 = linalg.transpose ins(%232 : tensor<48x64xbf16>) outs(%380 : tensor<64x48xbf16>) permutation = [1, 0] 
    %381 = tensor.empty() : tensor<64x256xf32>
    %382 = linalg.fill ins(%cst_19 : f32) outs(%381 : tensor<64x256xf32>) -> tensor<64x256xf32>
    %383 = linalg.matmul ins(%transposed_102, %collapsed_100 : tensor<64x48xbf16>, tensor<48x256xbf16>) outs(%382 : tensor<64x256xf32>) -> tensor<64x256xf32>
    %384 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%383 : tensor<64x256xf32>) outs(%137 : tensor<64x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x256xbf16>
    %385 = tensor.empty() : tensor<1x256xbf16>
    %386 = linalg.fill ins(%cst_1 : bf16) outs(%385 : tensor<1x256xbf16>) -> tensor<1x256xbf16>
    %387 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_100 : tensor<48x256xbf16>) outs(%386 : tensor<1x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x256xbf16>
    %collapsed_103 = tensor.collapse_shape %387 [[0, 1]] : tensor<1x256xbf16> into tensor<256xbf16>
    %388 = tensor.empty() : tensor<256xf32>
    %389 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_103 : tensor<256xbf16>) outs(%388 : tensor<256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<256xf32>
    %390 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%379 : tensor<48x64xbf16>) outs(%115 : tensor<48x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<48x64xf32>
    %391 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%384 : tensor<64x256xbf16>) outs(%381 : tensor<64x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64x256xf32>
    %expanded_104 = tensor.expand_shape %390 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xf32> into tensor<3x16x64xf32>
    %392 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_104, %arg20 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %393 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%392 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.mulf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %394 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%392 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %395 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%392, %228 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %396 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%395 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %397 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%228, %396 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %398 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%393, %394 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %399 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%398, %397 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %400 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%226 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %401 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%400, %399 : tensor<3x16x1xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %402 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_104, %228 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %403 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%402 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %404 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%expanded_104 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %405 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%342, %401 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %406 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%405 : tensor<3x16x64xf32>) outs(%269 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x64xbf16>
    %collapsed_105 = tensor.collapse_shape %406 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %transposed_106 = linalg.transpose ins(%209 : tensor<64x64xbf16>) outs(%111 : tensor<64x64xbf16>) permutation = [1, 0] 
    %407 = linalg.matmul ins(%collapsed_105, %transposed_106 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %408 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%407 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %transposed_107 = linalg.transpose ins(%collapsed_74 : tensor<48x64xbf16>) outs(%380 : tensor<64x48xbf16>) permutation = [1, 0] 
    %409 = tensor.empty() : tensor<64x64xf32>
    %410 = linalg.fill ins(%cst_19 : f32) outs(%409 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %411 = linalg.matmul ins(%transposed_107, %collapsed_105 : tensor<64x48xbf16>, tensor<48x64xbf16>) outs(%410 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %412 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%411 : tensor<64x64xf32>) outs(%111 : tensor<64x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x64xbf16>
    %413 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_105 : tensor<48x64xbf16>) outs(%357 : tensor<1x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x64xbf16>
    %collapsed_108 = tensor.collapse_shape %413 [[0, 1]] : tensor<1x64xbf16> into tensor<64xbf16>
    %414 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_108 : tensor<64xbf16>) outs(%344 : tensor<64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %415 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%412 : tensor<64x64xbf16>) outs(%409 : tensor<64x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64x64xf32>
    %expanded_109 = tensor.expand_shape %408 [[0, 1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<48x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_110 = linalg.transpose ins(%expanded_109 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %416 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_110 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %collapsed_111 = tensor.collapse_shape %416 [[0, 1], [2], [3]] : tensor<3x2x16x32xf32> into tensor<6x16x32xf32>
    %transposed_112 = linalg.transpose ins(%collapsed_70 : tensor<6x16x16xbf16>) outs(%81 : tensor<6x16x16xbf16>) permutation = [0, 2, 1] 
    %417 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_111 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %418 = linalg.batch_matmul ins(%transposed_112, %417 : tensor<6x16x16xbf16>, tensor<6x16x32xbf16>) outs(%107 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %419 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%418 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %420 = tensor.empty() : tensor<6x32x16xf32>
    %transposed_113 = linalg.transpose ins(%collapsed_71 : tensor<6x16x32xf32>) outs(%420 : tensor<6x32x16xf32>) permutation = [0, 2, 1] 
    %421 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_113 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %422 = linalg.batch_matmul ins(%417, %421 : tensor<6x16x32xbf16>, tensor<6x32x16xbf16>) outs(%79 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
    %423 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%422 : tensor<6x16x16xf32>) outs(%81 : tensor<6x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x16xbf16>
    %424 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%423 : tensor<6x16x16xbf16>) outs(%78 : tensor<6x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x16x16xf32>
    %425 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%419 : tensor<6x16x32xbf16>) outs(%106 : tensor<6x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x16x32xf32>
    %expanded_114 = tensor.expand_shape %425 [[0, 1], [2], [3]] output_shape [3, 2, 16, 32] : tensor<6x16x32xf32> into tensor<3x2x16x32xf32>
    %expanded_115 = tensor.expand_shape %424 [[0, 1], [2], [3]] output_shape [3, 2, 16, 16] : tensor<6x16x16xf32> into tensor<3x2x16x16xf32>
    %426 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%205 : tensor<3x2x16x16xbf16>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %427 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_115, %426 : tensor<3x2x16x16xf32>, tensor<3x2x16x16xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %428 = linalg.generic {indexing_maps = [#map8, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%427 : tensor<3x2x16x16xf32>) outs(%95 : tensor<3x2x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x1xf32>
    %429 = linalg.generic {indexing_maps = [#map8, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%426, %428 : tensor<3x2x16x16xf32>, tensor<3x2x16x1xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %430 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%427, %429 : tensor<3x2x16x16xf32>, tensor<3x2x16x16xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %collapsed_116 = tensor.collapse_shape %430 [[0, 1], [2], [3]] : tensor<3x2x16x16xf32> into tensor<6x16x16xf32>
    %transposed_117 = linalg.transpose ins(%collapsed_66 : tensor<6x16x32xf32>) outs(%420 : tensor<6x32x16xf32>) permutation = [0, 2, 1] 
    %431 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_116 : tensor<6x16x16xf32>) outs(%81 : tensor<6x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x16xbf16>
    %432 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_117 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %433 = linalg.fill ins(%cst_19 : f32) outs(%420 : tensor<6x32x16xf32>) -> tensor<6x32x16xf32>
    %434 = linalg.batch_matmul ins(%432, %431 : tensor<6x32x16xbf16>, tensor<6x16x16xbf16>) outs(%433 : tensor<6x32x16xf32>) -> tensor<6x32x16xf32>
    %435 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%434 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %transposed_118 = linalg.transpose ins(%collapsed_67 : tensor<6x32x16xf32>) outs(%106 : tensor<6x16x32xf32>) permutation = [0, 2, 1] 
    %436 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_118 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %437 = linalg.batch_matmul ins(%431, %436 : tensor<6x16x16xbf16>, tensor<6x16x32xbf16>) outs(%107 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %438 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%437 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %439 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%438 : tensor<6x16x32xbf16>) outs(%106 : tensor<6x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x16x32xf32>
    %440 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%435 : tensor<6x32x16xbf16>) outs(%420 : tensor<6x32x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x32x16xf32>
    %expanded_119 = tensor.expand_shape %440 [[0, 1], [2], [3]] output_shape [3, 2, 32, 16] : tensor<6x32x16xf32> into tensor<3x2x32x16xf32>
    %expanded_120 = tensor.expand_shape %439 [[0, 1], [2], [3]] output_shape [3, 2, 16, 32] : tensor<6x16x32xf32> into tensor<3x2x16x32xf32>
    %441 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_119 : tensor<3x2x32x16xf32>) outs(%72 : tensor<3x2x32x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x32x16xf32>
    %transposed_121 = linalg.transpose ins(%441 : tensor<3x2x32x16xf32>) outs(%67 : tensor<3x2x16x32xf32>) permutation = [0, 1, 3, 2] 
    %442 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_120 : tensor<3x2x16x32xf32>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x16x32xf32>
    %443 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_114 : tensor<3x2x16x32xf32>) outs(%64 : tensor<3x2x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x32xbf16>
    %444 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_121 : tensor<3x2x16x32xf32>) outs(%64 : tensor<3x2x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x32xbf16>
    %445 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%442 : tensor<3x2x16x32xf32>) outs(%64 : tensor<3x2x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x32xbf16>
    %transposed_122 = linalg.transpose ins(%445 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_123 = tensor.collapse_shape %transposed_122 [[0], [1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<3x16x64xbf16>
    %transposed_124 = linalg.transpose ins(%443 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_125 = tensor.collapse_shape %transposed_124 [[0], [1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<3x16x64xbf16>
    %transposed_126 = linalg.transpose ins(%444 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_127 = tensor.collapse_shape %transposed_126 [[0], [1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<3x16x64xbf16>
    %concat_128 = tensor.concat dim(2) %collapsed_123, %collapsed_127, %collapsed_125 : (tensor<3x16x64xbf16>, tensor<3x16x64xbf16>, tensor<3x16x64xbf16>) -> tensor<3x16x192xbf16>
    %collapsed_129 = tensor.collapse_shape %concat_128 [[0, 1], [2]] : tensor<3x16x192xbf16> into tensor<48x192xbf16>
    %446 = tensor.empty() : tensor<192x64xbf16>
    %transposed_130 = linalg.transpose ins(%180 : tensor<64x192xbf16>) outs(%446 : tensor<192x64xbf16>) permutation = [1, 0] 
    %447 = linalg.matmul ins(%collapsed_129, %transposed_130 : tensor<48x192xbf16>, tensor<192x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %448 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%447 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %transposed_131 = linalg.transpose ins(%181 : tensor<48x64xbf16>) outs(%380 : tensor<64x48xbf16>) permutation = [1, 0] 
    %449 = tensor.empty() : tensor<64x192xf32>
    %450 = linalg.fill ins(%cst_19 : f32) outs(%449 : tensor<64x192xf32>) -> tensor<64x192xf32>
    %451 = linalg.matmul ins(%transposed_131, %collapsed_129 : tensor<64x48xbf16>, tensor<48x192xbf16>) outs(%450 : tensor<64x192xf32>) -> tensor<64x192xf32>
    %452 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%451 : tensor<64x192xf32>) outs(%52 : tensor<64x192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x192xbf16>
    %453 = tensor.empty() : tensor<1x192xbf16>
    %454 = linalg.fill ins(%cst_1 : bf16) outs(%453 : tensor<1x192xbf16>) -> tensor<1x192xbf16>
    %455 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_129 : tensor<48x192xbf16>) outs(%454 : tensor<1x192xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x192xbf16>
    %collapsed_132 = tensor.collapse_shape %455 [[0, 1]] : tensor<1x192xbf16> into tensor<192xbf16>
    %456 = tensor.empty() : tensor<192xf32>
    %457 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_132 : tensor<192xbf16>) outs(%456 : tensor<192xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<192xf32>
    %458 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%448 : tensor<48x64xbf16>) outs(%115 : tensor<48x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<48x64xf32>
    %459 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%452 : tensor<64x192xbf16>) outs(%449 : tensor<64x192xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64x192xf32>
    %expanded_133 = tensor.expand_shape %458 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xf32> into tensor<3x16x64xf32>
    %460 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_133, %arg14 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %461 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%460 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.mulf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %462 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%460 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %463 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%460, %177 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %464 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%463 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %465 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%177, %464 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %466 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%461, %462 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %467 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%466, %465 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %468 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%175 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %469 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%468, %467 : tensor<3x16x1xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %470 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_133, %177 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %471 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%470 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %472 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%expanded_133 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %473 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%405, %469 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %474 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%473 : tensor<3x16x64xf32>) outs(%269 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x64xbf16>
    %collapsed_134 = tensor.collapse_shape %474 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %transposed_135 = linalg.transpose ins(%158 : tensor<256x64xbf16>) outs(%137 : tensor<64x256xbf16>) permutation = [1, 0] 
    %475 = linalg.matmul ins(%collapsed_134, %transposed_135 : tensor<48x64xbf16>, tensor<64x256xbf16>) outs(%143 : tensor<48x256xf32>) -> tensor<48x256xf32>
    %476 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%475 : tensor<48x256xf32>) outs(%145 : tensor<48x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x256xbf16>
    %transposed_136 = linalg.transpose ins(%collapsed_52 : tensor<48x256xbf16>) outs(%351 : tensor<256x48xbf16>) permutation = [1, 0] 
    %477 = linalg.matmul ins(%transposed_136, %collapsed_134 : tensor<256x48xbf16>, tensor<48x64xbf16>) outs(%353 : tensor<256x64xf32>) -> tensor<256x64xf32>
    %478 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%477 : tensor<256x64xf32>) outs(%157 : tensor<256x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<256x64xbf16>
    %479 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_134 : tensor<48x64xbf16>) outs(%357 : tensor<1x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x64xbf16>
    %collapsed_137 = tensor.collapse_shape %479 [[0, 1]] : tensor<1x64xbf16> into tensor<64xbf16>
    %480 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_137 : tensor<64xbf16>) outs(%344 : tensor<64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %481 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%478 : tensor<256x64xbf16>) outs(%352 : tensor<256x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<256x64xf32>
    %expanded_138 = tensor.expand_shape %476 [[0, 1], [2]] output_shape [3, 16, 256] : tensor<48x256xbf16> into tensor<3x16x256xbf16>
    %482 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_138, %149 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %483 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_138, %155 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %484 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%482 : tensor<3x16x256xbf16>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %485 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%154 : tensor<3x16x256xbf16>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %486 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%485, %485 : tensor<3x16x256xf32>, tensor<3x16x256xf32>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %487 = linalg.generic {indexing_maps = [#map24, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cst_23, %486 : tensor<i64>, tensor<3x16x256xf32>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: i64, %in_183: f32, %out: f32):
      %603 = arith.sitofp %in : i64 to f32
      %604 = arith.subf %603, %in_183 : f32
      linalg.yield %604 : f32
    } -> tensor<3x16x256xf32>
    %488 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%484, %487 : tensor<3x16x256xf32>, tensor<3x16x256xf32>) outs(%363 : tensor<3x16x256xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x256xf32>
    %489 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%488 : tensor<3x16x256xf32>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %490 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%489 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_7 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %491 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%490 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.truncf %cst_6 : f64 to bf16
      %604 = arith.mulf %in, %603 : bf16
      linalg.yield %604 : bf16
    } -> tensor<3x16x256xbf16>
    %492 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_51 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = math.fpowi %in, %c2_i64 : bf16, i64
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %493 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%492 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.mulf %in, %cst_18 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %494 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%491, %493 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.mulf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %495 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%490, %494 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %496 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%483 : tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.mulf %in, %cst_16 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %497 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%495, %496 : tensor<3x16x256xbf16>, tensor<3x16x256xbf16>) outs(%148 : tensor<3x16x256xbf16>) {
    ^bb0(%in: bf16, %in_183: bf16, %out: bf16):
      %603 = arith.addf %in, %in_183 : bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x256xbf16>
    %collapsed_139 = tensor.collapse_shape %497 [[0, 1], [2]] : tensor<3x16x256xbf16> into tensor<48x256xbf16>
    %transposed_140 = linalg.transpose ins(%138 : tensor<64x256xbf16>) outs(%157 : tensor<256x64xbf16>) permutation = [1, 0] 
    %498 = linalg.matmul ins(%collapsed_139, %transposed_140 : tensor<48x256xbf16>, tensor<256x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %499 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%498 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %transposed_141 = linalg.transpose ins(%139 : tensor<48x64xbf16>) outs(%380 : tensor<64x48xbf16>) permutation = [1, 0] 
    %500 = linalg.matmul ins(%transposed_141, %collapsed_139 : tensor<64x48xbf16>, tensor<48x256xbf16>) outs(%382 : tensor<64x256xf32>) -> tensor<64x256xf32>
    %501 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%500 : tensor<64x256xf32>) outs(%137 : tensor<64x256xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x256xbf16>
    %502 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_139 : tensor<48x256xbf16>) outs(%386 : tensor<1x256xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x256xbf16>
    %collapsed_142 = tensor.collapse_shape %502 [[0, 1]] : tensor<1x256xbf16> into tensor<256xbf16>
    %503 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_142 : tensor<256xbf16>) outs(%388 : tensor<256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<256xf32>
    %504 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%499 : tensor<48x64xbf16>) outs(%115 : tensor<48x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<48x64xf32>
    %505 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%501 : tensor<64x256xbf16>) outs(%381 : tensor<64x256xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64x256xf32>
    %expanded_143 = tensor.expand_shape %504 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xf32> into tensor<3x16x64xf32>
    %506 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_143, %arg8 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %507 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%506 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.mulf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %508 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%506 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %509 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%506, %134 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %510 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%509 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %511 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%134, %510 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %512 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%507, %508 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %513 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%512, %511 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %514 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%132 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %515 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%514, %513 : tensor<3x16x1xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %516 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_143, %134 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %517 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%516 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %518 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%expanded_143 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %519 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%473, %515 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %520 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%519 : tensor<3x16x64xf32>) outs(%269 : tensor<3x16x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x16x64xbf16>
    %collapsed_144 = tensor.collapse_shape %520 [[0, 1], [2]] : tensor<3x16x64xbf16> into tensor<48x64xbf16>
    %transposed_145 = linalg.transpose ins(%112 : tensor<64x64xbf16>) outs(%111 : tensor<64x64xbf16>) permutation = [1, 0] 
    %521 = linalg.matmul ins(%collapsed_144, %transposed_145 : tensor<48x64xbf16>, tensor<64x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %522 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%521 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %transposed_146 = linalg.transpose ins(%collapsed_48 : tensor<48x64xbf16>) outs(%380 : tensor<64x48xbf16>) permutation = [1, 0] 
    %523 = linalg.matmul ins(%transposed_146, %collapsed_144 : tensor<64x48xbf16>, tensor<48x64xbf16>) outs(%410 : tensor<64x64xf32>) -> tensor<64x64xf32>
    %524 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%523 : tensor<64x64xf32>) outs(%111 : tensor<64x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x64xbf16>
    %525 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_144 : tensor<48x64xbf16>) outs(%357 : tensor<1x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x64xbf16>
    %collapsed_147 = tensor.collapse_shape %525 [[0, 1]] : tensor<1x64xbf16> into tensor<64xbf16>
    %526 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_147 : tensor<64xbf16>) outs(%344 : tensor<64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %527 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%524 : tensor<64x64xbf16>) outs(%409 : tensor<64x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64x64xf32>
    %expanded_148 = tensor.expand_shape %522 [[0, 1], [2, 3]] output_shape [3, 16, 2, 32] : tensor<48x64xbf16> into tensor<3x16x2x32xbf16>
    %transposed_149 = linalg.transpose ins(%expanded_148 : tensor<3x16x2x32xbf16>) outs(%64 : tensor<3x2x16x32xbf16>) permutation = [0, 2, 1, 3] 
    %528 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_149 : tensor<3x2x16x32xbf16>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x32xf32>
    %collapsed_150 = tensor.collapse_shape %528 [[0, 1], [2], [3]] : tensor<3x2x16x32xf32> into tensor<6x16x32xf32>
    %transposed_151 = linalg.transpose ins(%collapsed_44 : tensor<6x16x16xbf16>) outs(%81 : tensor<6x16x16xbf16>) permutation = [0, 2, 1] 
    %529 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_150 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %530 = linalg.batch_matmul ins(%transposed_151, %529 : tensor<6x16x16xbf16>, tensor<6x16x32xbf16>) outs(%107 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %531 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%530 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %transposed_152 = linalg.transpose ins(%collapsed_45 : tensor<6x16x32xf32>) outs(%420 : tensor<6x32x16xf32>) permutation = [0, 2, 1] 
    %532 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_152 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %533 = linalg.batch_matmul ins(%529, %532 : tensor<6x16x32xbf16>, tensor<6x32x16xbf16>) outs(%79 : tensor<6x16x16xf32>) -> tensor<6x16x16xf32>
    %534 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%533 : tensor<6x16x16xf32>) outs(%81 : tensor<6x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x16xbf16>
    %535 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%534 : tensor<6x16x16xbf16>) outs(%78 : tensor<6x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x16x16xf32>
    %536 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%531 : tensor<6x16x32xbf16>) outs(%106 : tensor<6x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x16x32xf32>
    %expanded_153 = tensor.expand_shape %536 [[0, 1], [2], [3]] output_shape [3, 2, 16, 32] : tensor<6x16x32xf32> into tensor<3x2x16x32xf32>
    %expanded_154 = tensor.expand_shape %535 [[0, 1], [2], [3]] output_shape [3, 2, 16, 16] : tensor<6x16x16xf32> into tensor<3x2x16x16xf32>
    %537 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%104 : tensor<3x2x16x16xbf16>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %538 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_154, %537 : tensor<3x2x16x16xf32>, tensor<3x2x16x16xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %539 = linalg.generic {indexing_maps = [#map8, #map11], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%538 : tensor<3x2x16x16xf32>) outs(%95 : tensor<3x2x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x1xf32>
    %540 = linalg.generic {indexing_maps = [#map8, #map11, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%537, %539 : tensor<3x2x16x16xf32>, tensor<3x2x16x1xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %541 = linalg.generic {indexing_maps = [#map8, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%538, %540 : tensor<3x2x16x16xf32>, tensor<3x2x16x16xf32>) outs(%85 : tensor<3x2x16x16xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x2x16x16xf32>
    %collapsed_155 = tensor.collapse_shape %541 [[0, 1], [2], [3]] : tensor<3x2x16x16xf32> into tensor<6x16x16xf32>
    %transposed_156 = linalg.transpose ins(%collapsed_40 : tensor<6x16x32xf32>) outs(%420 : tensor<6x32x16xf32>) permutation = [0, 2, 1] 
    %542 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%collapsed_155 : tensor<6x16x16xf32>) outs(%81 : tensor<6x16x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x16xbf16>
    %543 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_156 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %544 = linalg.batch_matmul ins(%543, %542 : tensor<6x32x16xbf16>, tensor<6x16x16xbf16>) outs(%433 : tensor<6x32x16xf32>) -> tensor<6x32x16xf32>
    %545 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%544 : tensor<6x32x16xf32>) outs(%74 : tensor<6x32x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x32x16xbf16>
    %transposed_157 = linalg.transpose ins(%collapsed_41 : tensor<6x32x16xf32>) outs(%106 : tensor<6x16x32xf32>) permutation = [0, 2, 1] 
    %546 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_157 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %547 = linalg.batch_matmul ins(%542, %546 : tensor<6x16x16xbf16>, tensor<6x16x32xbf16>) outs(%107 : tensor<6x16x32xf32>) -> tensor<6x16x32xf32>
    %548 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%547 : tensor<6x16x32xf32>) outs(%76 : tensor<6x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<6x16x32xbf16>
    %549 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%548 : tensor<6x16x32xbf16>) outs(%106 : tensor<6x16x32xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x16x32xf32>
    %550 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%545 : tensor<6x32x16xbf16>) outs(%420 : tensor<6x32x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<6x32x16xf32>
    %expanded_158 = tensor.expand_shape %550 [[0, 1], [2], [3]] output_shape [3, 2, 32, 16] : tensor<6x32x16xf32> into tensor<3x2x32x16xf32>
    %expanded_159 = tensor.expand_shape %549 [[0, 1], [2], [3]] output_shape [3, 2, 16, 32] : tensor<6x16x32xf32> into tensor<3x2x16x32xf32>
    %551 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_158 : tensor<3x2x32x16xf32>) outs(%72 : tensor<3x2x32x16xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x32x16xf32>
    %transposed_160 = linalg.transpose ins(%551 : tensor<3x2x32x16xf32>) outs(%67 : tensor<3x2x16x32xf32>) permutation = [0, 1, 3, 2] 
    %552 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_159 : tensor<3x2x16x32xf32>) outs(%67 : tensor<3x2x16x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.truncf %cst_5 : f64 to f32
      %604 = arith.mulf %in, %603 : f32
      linalg.yield %604 : f32
    } -> tensor<3x2x16x32xf32>
    %553 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_153 : tensor<3x2x16x32xf32>) outs(%64 : tensor<3x2x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x32xbf16>
    %554 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_160 : tensor<3x2x16x32xf32>) outs(%64 : tensor<3x2x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x32xbf16>
    %555 = linalg.generic {indexing_maps = [#map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%552 : tensor<3x2x16x32xf32>) outs(%64 : tensor<3x2x16x32xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<3x2x16x32xbf16>
    %transposed_161 = linalg.transpose ins(%555 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_162 = tensor.collapse_shape %transposed_161 [[0], [1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<3x16x64xbf16>
    %transposed_163 = linalg.transpose ins(%553 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_164 = tensor.collapse_shape %transposed_163 [[0], [1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<3x16x64xbf16>
    %transposed_165 = linalg.transpose ins(%554 : tensor<3x2x16x32xbf16>) outs(%110 : tensor<3x16x2x32xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_166 = tensor.collapse_shape %transposed_165 [[0], [1], [2, 3]] : tensor<3x16x2x32xbf16> into tensor<3x16x64xbf16>
    %concat_167 = tensor.concat dim(2) %collapsed_162, %collapsed_166, %collapsed_164 : (tensor<3x16x64xbf16>, tensor<3x16x64xbf16>, tensor<3x16x64xbf16>) -> tensor<3x16x192xbf16>
    %collapsed_168 = tensor.collapse_shape %concat_167 [[0, 1], [2]] : tensor<3x16x192xbf16> into tensor<48x192xbf16>
    %transposed_169 = linalg.transpose ins(%53 : tensor<64x192xbf16>) outs(%446 : tensor<192x64xbf16>) permutation = [1, 0] 
    %556 = linalg.matmul ins(%collapsed_168, %transposed_169 : tensor<48x192xbf16>, tensor<192x64xbf16>) outs(%116 : tensor<48x64xf32>) -> tensor<48x64xf32>
    %557 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%556 : tensor<48x64xf32>) outs(%54 : tensor<48x64xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<48x64xbf16>
    %transposed_170 = linalg.transpose ins(%55 : tensor<48x64xbf16>) outs(%380 : tensor<64x48xbf16>) permutation = [1, 0] 
    %558 = linalg.matmul ins(%transposed_170, %collapsed_168 : tensor<64x48xbf16>, tensor<48x192xbf16>) outs(%450 : tensor<64x192xf32>) -> tensor<64x192xf32>
    %559 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%558 : tensor<64x192xf32>) outs(%52 : tensor<64x192xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %603 = arith.truncf %in : f32 to bf16
      linalg.yield %603 : bf16
    } -> tensor<64x192xbf16>
    %560 = linalg.generic {indexing_maps = [#map5, #map23], iterator_types = ["reduction", "parallel"]} ins(%collapsed_168 : tensor<48x192xbf16>) outs(%454 : tensor<1x192xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %603 = arith.addf %in, %out : bf16
      linalg.yield %603 : bf16
    } -> tensor<1x192xbf16>
    %collapsed_171 = tensor.collapse_shape %560 [[0, 1]] : tensor<1x192xbf16> into tensor<192xbf16>
    %561 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%collapsed_171 : tensor<192xbf16>) outs(%456 : tensor<192xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<192xf32>
    %562 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%557 : tensor<48x64xbf16>) outs(%115 : tensor<48x64xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<48x64xf32>
    %563 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%559 : tensor<64x192xbf16>) outs(%449 : tensor<64x192xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %603 = arith.extf %in : bf16 to f32
      linalg.yield %603 : f32
    } -> tensor<64x192xf32>
    %expanded_172 = tensor.expand_shape %562 [[0, 1], [2]] output_shape [3, 16, 64] : tensor<48x64xf32> into tensor<3x16x64xf32>
    %564 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_172, %arg2 : tensor<3x16x64xf32>, tensor<64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %565 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%564 : tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.mulf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %566 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%564 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %567 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%564, %49 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %568 = linalg.generic {indexing_maps = [#map1, #map13], iterator_types = ["parallel", "parallel", "reduction"]} ins(%567 : tensor<3x16x64xf32>) outs(%43 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %569 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%49, %568 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %570 = linalg.generic {indexing_maps = [#map1, #map13, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%565, %566 : tensor<3x16x64xf32>, tensor<3x16x1xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %571 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%570, %569 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.subf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %572 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%47 : tensor<3x16x1xf32>) outs(%41 : tensor<3x16x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.divf %in, %cst_15 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x1xf32>
    %573 = linalg.generic {indexing_maps = [#map13, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%572, %571 : tensor<3x16x1xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %574 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_172, %49 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.mulf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %575 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%574 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %576 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["reduction", "reduction", "parallel"]} ins(%expanded_172 : tensor<3x16x64xf32>) outs(%345 : tensor<64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<64xf32>
    %577 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%519, %573 : tensor<3x16x64xf32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %578 = linalg.fill ins(%cst_19 : f32) outs(%4 : tensor<1x16x64xf32>) -> tensor<1x16x64xf32>
    %579 = linalg.generic {indexing_maps = [#map1, #map3], iterator_types = ["reduction", "parallel", "parallel"]} ins(%577 : tensor<3x16x64xf32>) outs(%578 : tensor<1x16x64xf32>) {
    ^bb0(%in: f32, %out: f32):
      %603 = arith.addf %in, %out : f32
      linalg.yield %603 : f32
    } -> tensor<1x16x64xf32>
    %580 = tensor.empty() : tensor<1x16xi1>
    %581 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%expanded : tensor<1x16xi64>) outs(%580 : tensor<1x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi sge, %in, %c0_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<1x16xi1>
    %582 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%expanded : tensor<1x16xi64>) outs(%580 : tensor<1x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi slt, %in, %c32_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<1x16xi1>
    %583 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%581, %582 : tensor<1x16xi1>, tensor<1x16xi1>) outs(%580 : tensor<1x16xi1>) {
    ^bb0(%in: i1, %in_183: i1, %out: i1):
      %603 = arith.andi %in, %in_183 : i1
      linalg.yield %603 : i1
    } -> tensor<1x16xi1>
    %584 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%expanded : tensor<1x16xi64>) outs(%580 : tensor<1x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi ne, %in, %c-1_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<1x16xi1>
    %585 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%583, %584 : tensor<1x16xi1>, tensor<1x16xi1>) outs(%580 : tensor<1x16xi1>) {
    ^bb0(%in: i1, %in_183: i1, %out: i1):
      %603 = arith.andi %in, %in_183 : i1
      linalg.yield %603 : i1
    } -> tensor<1x16xi1>
    %expanded_173 = tensor.expand_shape %585 [[0], [1, 2]] output_shape [1, 16, 1] : tensor<1x16xi1> into tensor<1x16x1xi1>
    %586 = tensor.empty() : tensor<1x16xi64>
    %587 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%expanded : tensor<1x16xi64>) outs(%586 : tensor<1x16xi64>) {
    ^bb0(%in: i64, %out: i64):
      %603 = arith.maxsi %in, %c-32_i64 : i64
      %604 = arith.minsi %603, %c31_i64 : i64
      linalg.yield %604 : i64
    } -> tensor<1x16xi64>
    %588 = tensor.empty() : tensor<1x16x1xi1>
    %589 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_173 : tensor<1x16x1xi1>) outs(%588 : tensor<1x16x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %603 = arith.xori %in, %true : i1
      linalg.yield %603 : i1
    } -> tensor<1x16x1xi1>
    %590 = linalg.generic {indexing_maps = [#map13, #map24, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%589, %cst_12, %579 : tensor<1x16x1xi1>, tensor<f32>, tensor<1x16x64xf32>) outs(%4 : tensor<1x16x64xf32>) {
    ^bb0(%in: i1, %in_183: f32, %in_184: f32, %out: f32):
      %603 = arith.select %in, %in_183, %in_184 : f32
      linalg.yield %603 : f32
    } -> tensor<1x16x64xf32>
    %collapsed_174 = tensor.collapse_shape %587 [[0, 1]] : tensor<1x16xi64> into tensor<16xi64>
    %expanded_175 = tensor.expand_shape %collapsed_174 [[0, 1]] output_shape [16, 1] : tensor<16xi64> into tensor<16x1xi64>
    %collapsed_176 = tensor.collapse_shape %590 [[0, 1], [2]] : tensor<1x16x64xf32> into tensor<16x64xf32>
    %expanded_177 = tensor.expand_shape %collapsed_176 [[0], [1, 2]] output_shape [16, 1, 64] : tensor<16x64xf32> into tensor<16x1x64xf32>
    %591 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false) ins(%expanded_177, %expanded_175 : tensor<16x1x64xf32>, tensor<16x1xi64>) outs(%cst_20 : tensor<32x64xf32>) {
    ^bb0(%arg30: f32, %arg31: f32):
      %603 = arith.addf %arg31, %arg30 : f32
      tm_tensor.yield %603 : f32
    } -> tensor<32x64xf32>
    %592 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg28 : tensor<3x16xi64>) outs(%12 : tensor<3x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi sge, %in, %c0_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<3x16xi1>
    %593 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg28 : tensor<3x16xi64>) outs(%12 : tensor<3x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi slt, %in, %c128_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<3x16xi1>
    %594 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%592, %593 : tensor<3x16xi1>, tensor<3x16xi1>) outs(%12 : tensor<3x16xi1>) {
    ^bb0(%in: i1, %in_183: i1, %out: i1):
      %603 = arith.andi %in, %in_183 : i1
      linalg.yield %603 : i1
    } -> tensor<3x16xi1>
    %595 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg28 : tensor<3x16xi64>) outs(%12 : tensor<3x16xi1>) {
    ^bb0(%in: i64, %out: i1):
      %603 = arith.cmpi ne, %in, %c-1_i64 : i64
      linalg.yield %603 : i1
    } -> tensor<3x16xi1>
    %596 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%594, %595 : tensor<3x16xi1>, tensor<3x16xi1>) outs(%12 : tensor<3x16xi1>) {
    ^bb0(%in: i1, %in_183: i1, %out: i1):
      %603 = arith.andi %in, %in_183 : i1
      linalg.yield %603 : i1
    } -> tensor<3x16xi1>
    %expanded_178 = tensor.expand_shape %596 [[0], [1, 2]] output_shape [3, 16, 1] : tensor<3x16xi1> into tensor<3x16x1xi1>
    %597 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg28 : tensor<3x16xi64>) outs(%7 : tensor<3x16xi64>) {
    ^bb0(%in: i64, %out: i64):
      %603 = arith.maxsi %in, %c-128_i64 : i64
      %604 = arith.minsi %603, %c127_i64 : i64
      linalg.yield %604 : i64
    } -> tensor<3x16xi64>
    %598 = tensor.empty() : tensor<3x16x1xi1>
    %599 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_178 : tensor<3x16x1xi1>) outs(%598 : tensor<3x16x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %603 = arith.xori %in, %true : i1
      linalg.yield %603 : i1
    } -> tensor<3x16x1xi1>
    %600 = linalg.generic {indexing_maps = [#map13, #map24, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%599, %cst_12, %577 : tensor<3x16x1xi1>, tensor<f32>, tensor<3x16x64xf32>) outs(%0 : tensor<3x16x64xf32>) {
    ^bb0(%in: i1, %in_183: f32, %in_184: f32, %out: f32):
      %603 = arith.select %in, %in_183, %in_184 : f32
      linalg.yield %603 : f32
    } -> tensor<3x16x64xf32>
    %collapsed_179 = tensor.collapse_shape %597 [[0, 1]] : tensor<3x16xi64> into tensor<48xi64>
    %expanded_180 = tensor.expand_shape %collapsed_179 [[0, 1]] output_shape [48, 1] : tensor<48xi64> into tensor<48x1xi64>
    %collapsed_181 = tensor.collapse_shape %600 [[0, 1], [2]] : tensor<3x16x64xf32> into tensor<48x64xf32>
    %expanded_182 = tensor.expand_shape %collapsed_181 [[0], [1, 2]] output_shape [48, 1, 64] : tensor<48x64xf32> into tensor<48x1x64xf32>
    %601 = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false) ins(%expanded_182, %expanded_180 : tensor<48x1x64xf32>, tensor<48x1xi64>) outs(%cst_21 : tensor<128x64xf32>) {
    ^bb0(%arg30: f32, %arg31: f32):
      %603 = arith.addf %arg31, %arg30 : f32
      tm_tensor.yield %603 : f32
    } -> tensor<128x64xf32>
    %602 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%332, %601 : tensor<128x64xf32>, tensor<128x64xf32>) outs(%325 : tensor<128x64xf32>) {
    ^bb0(%in: f32, %in_183: f32, %out: f32):
      %603 = arith.addf %in, %in_183 : f32
      linalg.yield %603 : f32
    } -> tensor<128x64xf32>
    return %304, %602, %591, %575, %576, %563, %561, %527, %526, %517, %518, %505, %503, %481, %480, %471, %472, %459, %457, %415, %414, %403, %404, %391, %389, %360, %359, %346, %347 : tensor<f32>, tensor<128x64xf32>, tensor<32x64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64x192xf32>, tensor<192xf32>, tensor<64x64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64x256xf32>, tensor<256xf32>, tensor<256x64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64x192xf32>, tensor<192xf32>, tensor<64x64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64x256xf32>, tensor<256xf32>, tensor<256x64xf32>, tensor<64xf32>, tensor<64xf32>, tensor<64xf32>
  }
}

