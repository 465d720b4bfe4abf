#map = affine_map<(d0, d1, d2) -> (d0, d1)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map2 = affine_map<(d0) -> (d0)>
#map3 = affine_map<(d0, d1, d2) -> (0, d1, d2)>
#map4 = affine_map<(d0, d1) -> (d1)>
#map5 = affine_map<(d0, d1) -> (d0, d1)>
#map6 = affine_map<()[s0] -> (s0 + 1)>
#map7 = affine_map<(d0, d1, d2, d3) -> (d0, 0, 0, 0)>
#map8 = affine_map<(d0, d1, d2, d3) -> (0, 0, d2, 0)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map10 = affine_map<(d0, d1, d2, d3) -> (0, 0, 0, d3)>
#map11 = affine_map<(d0, d1, d2, d3) -> (d0, d1, 0, d3)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map13 = affine_map<(d0, d1, d2, d3) -> ()>
#map14 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map15 = affine_map<(d0, d1, d2) -> (d2)>
#map16 = affine_map<(d0, d1, d2, d3) -> (d0, 0, d2, d3)>
#map17 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<128x64xf32> {fp8.name = "params.transformer.wte.weight"}, %arg1: tensor<32x64xf32> {fp8.name = "params.transformer.wpe.weight"}, %arg2: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_1.weight"}, %arg3: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_1.bias"}, %arg4: tensor<64x192xf32> {fp8.name = "params.transformer.h.0.attn.c_attn.weight"}, %arg5: tensor<192xf32> {fp8.name = "params.transformer.h.0.attn.c_attn.bias"}, %arg6: tensor<64x64xf32> {fp8.name = "params.transformer.h.0.attn.c_proj.weight"}, %arg7: tensor<64xf32> {fp8.name = "params.transformer.h.0.attn.c_proj.bias"}, %arg8: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_2.weight"}, %arg9: tensor<64xf32> {fp8.name = "params.transformer.h.0.ln_2.bias"}, %arg10: tensor<64x256xf32> {fp8.name = "params.transformer.h.0.mlp.c_fc.weight"}, %arg11: tensor<256xf32> {fp8.name = "params.transformer.h.0.mlp.c_fc.bias"}, %arg12: tensor<256x64xf32> {fp8.name = "params.transformer.h.0.mlp.c_proj.weight"}, %arg13: tensor<64xf32> {fp8.name = "params.transformer.h.0.mlp.c_proj.bias"}, %arg14: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_1.weight"}, %arg15: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_1.bias"}, %arg16: tensor<64x192xf32> {fp8.name = "params.transformer.h.1.attn.c_attn.weight"}, %arg17: tensor<192xf32> {fp8.name = "params.transformer.h.1.attn.c_attn.bias"}, %arg18: tensor<64x64xf32> {fp8.name = "params.transformer.h.1.attn.c_proj.weight"}, %arg19: tensor<64xf32> {fp8.name = "params.transformer.h.1.attn.c_proj.bias"}, %arg20: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_2.weight"}, %arg21: tensor<64xf32> {fp8.name = "params.transformer.h.1.ln_2.bias"}, %arg22: tensor<64x256xf32> {fp8.name = "params.transformer.h.1.mlp.c_fc.weight"}, %arg23: tensor<256xf32> {fp8.name = "params.transformer.h.1.mlp.c_fc.bias"}, %arg24: tensor<256x64xf32> {fp8.name = "params.transformer.h.1.mlp.c_proj.weight"}, %arg25: tensor<64xf32> {fp8.name = "params.transformer.h.1.mlp.c_proj.bias"}, %arg26: tensor<64xf32> {fp8.name = "params.transformer.ln_f.weight"}, %arg27: tensor<64xf32> {fp8.name = "params.transformer.ln_f.bias"}, %arg28: tensor<?x?xi64> {fp8.name = "inputs.0"}) -> (tensor<?x?x128xf32> {fp8.name = "outputs.logits"}) {
    %c0_i64 = arith.constant 0 : i64
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %c128_i64 = arith.constant 128 : i64
    %c192_i64 = arith.constant 192 : i64
    %c64_i64 = arith.constant 64 : i64
    %c3_i64 = arith.constant 3 : i64
    %c2_i64 = arith.constant 2 : i64
    %c1_i64 = arith.constant 1 : i64
    %c128 = arith.constant 128 : index
    %c32 = arith.constant 32 : index
    %c2 = arith.constant 2 : index
    %c-1 = arith.constant -1 : index
    %c3 = arith.constant 3 : index
    %cst = arith.constant 0.000000e+00 : f64
    %cst_0 = arith.constant 0.000000e+00 : f32
    %c32_i64 = arith.constant 32 : i64
    %cst_1 = arith.constant 0xFF800000 : f32
    %true = arith.constant true
    %c256_i64 = arith.constant 256 : i64
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_3 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_4 = arith.constant dense<true> : tensor<i1>
    %cst_5 = arith.constant 0.79788456080286541 : f64
    %cst_6 = arith.constant 4.471500e-02 : f64
    %cst_7 = arith.constant 0.42044820762685731 : f64
    %cst_8 = arith.constant 0xFFF0000000000000 : f64
    %cst_9 = arith.constant 1.000000e-05 : f64
    %cst_10 = arith.constant 6.400000e+01 : f64
    %cst_11 = arith.constant 6.400000e+01 : f32
    %cst_12 = arith.constant 5.000000e-01 : f32
    %cst_13 = arith.constant 1.000000e+00 : f32
    %dim = tensor.dim %arg28, %c1 : tensor<?x?xi64>
    %0 = arith.index_cast %dim : index to i64
    %1 = arith.cmpi slt, %0, %c0_i64 : i64
    %2 = arith.select %1, %c1_i64, %0 : i64
    %3 = arith.select %1, %c2_i64, %c1_i64 : i64
    %4 = arith.cmpi sle, %3, %c1_i64 : i64
    cf.assert %4, "must have at most one inferred (negative) dimension"
    %dim_14 = tensor.dim %arg28, %c0 : tensor<?x?xi64>
    %5 = arith.index_cast %dim_14 : index to i64
    %6 = arith.muli %5, %0 : i64
    %7 = arith.divsi %6, %2 : i64
    %8 = arith.select %1, %7, %0 : i64
    %from_elements = tensor.from_elements %7, %8 : tensor<2xi64>
    %reshape = tensor.reshape %arg28(%from_elements) : (tensor<?x?xi64>, tensor<2xi64>) -> tensor<?x?xi64>
    %9 = arith.index_cast %7 : i64 to index
    %10 = arith.index_cast %8 : i64 to index
    %11 = tensor.empty(%9, %10) : tensor<?x?x64xf32>
    %12 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%reshape : tensor<?x?xi64>) outs(%11 : tensor<?x?x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %630 = arith.index_cast %in : i64 to index
      %631 = linalg.index 2 : index
      %632 = arith.cmpi slt, %630, %c128 : index
      cf.assert %632, "index must be smaller than dim size"
      %633 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %633, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg0[%630, %631] : tensor<128x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x?x64xf32>
    %13 = tensor.empty(%dim) : tensor<?xi64>
    %14 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%13 : tensor<?xi64>) {
    ^bb0(%out: i64):
      %630 = linalg.index 0 : index
      %631 = arith.index_cast %630 : index to i64
      linalg.yield %631 : i64
    } -> tensor<?xi64>
    %expanded = tensor.expand_shape %14 [[0, 1]] output_shape [1, %dim] : tensor<?xi64> into tensor<1x?xi64>
    %15 = tensor.empty(%dim) : tensor<1x?x64xf32>
    %16 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded : tensor<1x?xi64>) outs(%15 : tensor<1x?x64xf32>) {
    ^bb0(%in: i64, %out: f32):
      %630 = arith.index_cast %in : i64 to index
      %631 = linalg.index 2 : index
      %632 = arith.cmpi slt, %630, %c32 : index
      cf.assert %632, "index must be smaller than dim size"
      %633 = arith.cmpi sge, %in, %c0_i64 : i64
      cf.assert %633, "index must be larger or equal to 0"
      %extracted = tensor.extract %arg1[%630, %631] : tensor<32x64xf32>
      linalg.yield %extracted : f32
    } -> tensor<1x?x64xf32>
    %17 = arith.cmpi eq, %10, %dim : index
    cf.assert %17, "mismatched size for broadcast"
    %18 = linalg.generic {indexing_maps = [#map1, #map3, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%12, %16 : tensor<?x?x64xf32>, tensor<1x?x64xf32>) outs(%11 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %19 = arith.cmpi slt, %5, %c0_i64 : i64
    %20 = arith.select %19, %c1, %dim_14 : index
    %21 = tensor.empty(%20, %dim) : tensor<?x?xi64>
    %22 = linalg.generic {indexing_maps = [#map4, #map5], iterator_types = ["parallel", "parallel"]} ins(%14 : tensor<?xi64>) outs(%21 : tensor<?x?xi64>) {
    ^bb0(%in: i64, %out: i64):
      linalg.yield %in : i64
    } -> tensor<?x?xi64>
    %23 = arith.minsi %0, %c0_i64 : i64
    %24 = arith.index_cast %23 : i64 to index
    %extracted_slice = tensor.extract_slice %22[0, %24] [%20, 1] [1, 1] : tensor<?x?xi64> to tensor<?x1xi64>
    %25 = tensor.empty(%20) : tensor<?x1xi64>
    %26 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice : tensor<?x1xi64>) outs(%25 : tensor<?x1xi64>) {
    ^bb0(%in: i64, %out: i64):
      %630 = arith.subi %in, %c1_i64 : i64
      linalg.yield %630 : i64
    } -> tensor<?x1xi64>
    %concat = tensor.concat dim(1) %26, %22 : (tensor<?x1xi64>, tensor<?x?xi64>) -> tensor<?x?xi64>
    %dim_15 = tensor.dim %22, %c1 : tensor<?x?xi64>
    %27 = affine.apply #map6()[%dim_15]
    %28 = arith.index_cast %27 : index to i64
    %29 = arith.subi %28, %c1_i64 : i64
    %30 = arith.minsi %28, %c0_i64 : i64
    %31 = arith.index_cast %30 : i64 to index
    %32 = arith.index_cast %29 : i64 to index
    %33 = arith.cmpi slt, %32, %c0 : index
    %34 = arith.addi %32, %27 : index
    %35 = arith.select %33, %34, %32 : index
    %36 = arith.cmpi slt, %35, %c0 : index
    %37 = arith.select %36, %c-1, %35 : index
    %38 = arith.minsi %37, %27 : index
    %dim_16 = tensor.dim %26, %c0 : tensor<?x1xi64>
    %39 = arith.subi %38, %31 : index
    %40 = arith.maxsi %39, %c0 : index
    %extracted_slice_17 = tensor.extract_slice %concat[0, %31] [%dim_16, %40] [1, 1] : tensor<?x?xi64> to tensor<?x?xi64>
    %41 = arith.minsi %28, %c1_i64 : i64
    %42 = arith.index_cast %41 : i64 to index
    %43 = arith.cmpi slt, %27, %c0 : index
    %44 = arith.addi %27, %27 : index
    %45 = arith.select %43, %44, %27 : index
    %46 = arith.cmpi slt, %45, %c0 : index
    %47 = arith.select %46, %c-1, %45 : index
    %48 = arith.minsi %47, %27 : index
    %49 = arith.subi %48, %42 : index
    %50 = arith.maxsi %49, %c0 : index
    %extracted_slice_18 = tensor.extract_slice %concat[0, %42] [%dim_16, %50] [1, 1] : tensor<?x?xi64> to tensor<?x?xi64>
    %51 = arith.cmpi eq, %50, %40 : index
    cf.assert %51, "mismatched size for broadcast"
    %52 = tensor.empty(%dim_16, %50) : tensor<?x?xi64>
    %53 = linalg.generic {indexing_maps = [#map5, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%extracted_slice_18, %extracted_slice_17 : tensor<?x?xi64>, tensor<?x?xi64>) outs(%52 : tensor<?x?xi64>) {
    ^bb0(%in: i64, %in_109: i64, %out: i64):
      %630 = arith.subi %in, %in_109 : i64
      linalg.yield %630 : i64
    } -> tensor<?x?xi64>
    %54 = tensor.empty(%dim_16, %50) : tensor<?x?xi1>
    %55 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%53 : tensor<?x?xi64>) outs(%54 : tensor<?x?xi1>) {
    ^bb0(%in: i64, %out: i1):
      %630 = arith.cmpi ne, %in, %c1_i64 : i64
      linalg.yield %630 : i1
    } -> tensor<?x?xi1>
    %56 = linalg.generic {indexing_maps = [#map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%55 : tensor<?x?xi1>) outs(%52 : tensor<?x?xi64>) {
    ^bb0(%in: i1, %out: i64):
      %630 = arith.extui %in : i1 to i64
      linalg.yield %630 : i64
    } -> tensor<?x?xi64>
    %dim_19 = tensor.dim %56, %c0 : tensor<?x?xi64>
    %dim_20 = tensor.dim %56, %c1 : tensor<?x?xi64>
    %57 = tensor.empty(%dim_19, %dim_20) : tensor<?x?xi64>
    %58 = linalg.fill ins(%c0_i64 : i64) outs(%57 : tensor<?x?xi64>) -> tensor<?x?xi64>
    %59 = tensor.empty(%dim_19) : tensor<?xi64>
    %60 = linalg.fill ins(%c0_i64 : i64) outs(%59 : tensor<?xi64>) -> tensor<?xi64>
    %61:2 = tm_tensor.scan dimension(1) inclusive(true) ins(%56 : tensor<?x?xi64>) outs(%58, %60 : tensor<?x?xi64>, tensor<?xi64>) {
    ^bb0(%arg29: i64, %arg30: i64):
      %630 = arith.addi %arg29, %arg30 : i64
      tm_tensor.yield %630 : i64
    } -> tensor<?x?xi64>, tensor<?xi64>
    %62 = tensor.empty(%dim_14) : tensor<?xi64>
    %63 = linalg.generic {indexing_maps = [#map2], iterator_types = ["parallel"]} outs(%62 : tensor<?xi64>) {
    ^bb0(%out: i64):
      %630 = linalg.index 0 : index
      %631 = arith.index_cast %630 : index to i64
      linalg.yield %631 : i64
    } -> tensor<?xi64>
    %expanded_21 = tensor.expand_shape %63 [[0, 1, 2, 3]] output_shape [%dim_14, 1, 1, 1] : tensor<?xi64> into tensor<?x1x1x1xi64>
    %expanded_22 = tensor.expand_shape %14 [[0, 1, 2, 3]] output_shape [1, 1, %dim, 1] : tensor<?xi64> into tensor<1x1x?x1xi64>
    %expanded_23 = tensor.expand_shape %14 [[0, 1, 2, 3]] output_shape [1, 1, 1, %dim] : tensor<?xi64> into tensor<1x1x1x?xi64>
    %dim_24 = tensor.dim %expanded_21, %c0 : tensor<?x1x1x1xi64>
    %dim_25 = tensor.dim %expanded_22, %c2 : tensor<1x1x?x1xi64>
    %64 = tensor.empty(%dim_24, %dim_25) : tensor<?x1x?x1xi64>
    %65 = linalg.generic {indexing_maps = [#map7, #map8, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_21, %expanded_22 : tensor<?x1x1x1xi64>, tensor<1x1x?x1xi64>) outs(%64 : tensor<?x1x?x1xi64>) {
    ^bb0(%in: i64, %in_109: i64, %out: i64):
      %630 = arith.cmpi slt, %in, %c0_i64 : i64
      %631 = arith.index_cast %20 : index to i64
      %632 = arith.addi %in, %631 : i64
      %633 = arith.select %630, %632, %in : i64
      %634 = arith.index_cast %633 : i64 to index
      %635 = arith.cmpi slt, %in_109, %c0_i64 : i64
      %636 = arith.addi %in_109, %0 : i64
      %637 = arith.select %635, %636, %in_109 : i64
      %638 = arith.index_cast %637 : i64 to index
      %extracted = tensor.extract %22[%634, %638] : tensor<?x?xi64>
      linalg.yield %extracted : i64
    } -> tensor<?x1x?x1xi64>
    %dim_26 = tensor.dim %expanded_23, %c3 : tensor<1x1x1x?xi64>
    %66 = tensor.empty(%dim_24, %dim_26) : tensor<?x1x1x?xi64>
    %67 = linalg.generic {indexing_maps = [#map7, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_21, %expanded_23 : tensor<?x1x1x1xi64>, tensor<1x1x1x?xi64>) outs(%66 : tensor<?x1x1x?xi64>) {
    ^bb0(%in: i64, %in_109: i64, %out: i64):
      %630 = arith.cmpi slt, %in, %c0_i64 : i64
      %631 = arith.index_cast %20 : index to i64
      %632 = arith.addi %in, %631 : i64
      %633 = arith.select %630, %632, %in : i64
      %634 = arith.index_cast %633 : i64 to index
      %635 = arith.cmpi slt, %in_109, %c0_i64 : i64
      %636 = arith.addi %in_109, %0 : i64
      %637 = arith.select %635, %636, %in_109 : i64
      %638 = arith.index_cast %637 : i64 to index
      %extracted = tensor.extract %22[%634, %638] : tensor<?x?xi64>
      linalg.yield %extracted : i64
    } -> tensor<?x1x1x?xi64>
    %68 = tensor.empty(%dim_24, %dim_25, %dim_26) : tensor<?x1x?x?xi1>
    %69 = linalg.generic {indexing_maps = [#map11, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%67, %65 : tensor<?x1x1x?xi64>, tensor<?x1x?x1xi64>) outs(%68 : tensor<?x1x?x?xi1>) {
    ^bb0(%in: i64, %in_109: i64, %out: i1):
      %630 = arith.cmpi sle, %in, %in_109 : i64
      linalg.yield %630 : i1
    } -> tensor<?x1x?x?xi1>
    %70 = linalg.generic {indexing_maps = [#map13, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_4, %69 : tensor<i1>, tensor<?x1x?x?xi1>) outs(%68 : tensor<?x1x?x?xi1>) {
    ^bb0(%in: i1, %in_109: i1, %out: i1):
      %630 = arith.andi %in, %in_109 : i1
      linalg.yield %630 : i1
    } -> tensor<?x1x?x?xi1>
    %71 = linalg.generic {indexing_maps = [#map7, #map8, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_21, %expanded_22 : tensor<?x1x1x1xi64>, tensor<1x1x?x1xi64>) outs(%64 : tensor<?x1x?x1xi64>) {
    ^bb0(%in: i64, %in_109: i64, %out: i64):
      %630 = arith.cmpi slt, %in, %c0_i64 : i64
      %dim_110 = tensor.dim %61#0, %c0 : tensor<?x?xi64>
      %631 = arith.index_cast %dim_110 : index to i64
      %632 = arith.addi %in, %631 : i64
      %633 = arith.select %630, %632, %in : i64
      %634 = arith.index_cast %633 : i64 to index
      %635 = arith.cmpi slt, %in_109, %c0_i64 : i64
      %dim_111 = tensor.dim %61#0, %c1 : tensor<?x?xi64>
      %636 = arith.index_cast %dim_111 : index to i64
      %637 = arith.addi %in_109, %636 : i64
      %638 = arith.select %635, %637, %in_109 : i64
      %639 = arith.index_cast %638 : i64 to index
      %extracted = tensor.extract %61#0[%634, %639] : tensor<?x?xi64>
      linalg.yield %extracted : i64
    } -> tensor<?x1x?x1xi64>
    %72 = linalg.generic {indexing_maps = [#map7, #map10, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_21, %expanded_23 : tensor<?x1x1x1xi64>, tensor<1x1x1x?xi64>) outs(%66 : tensor<?x1x1x?xi64>) {
    ^bb0(%in: i64, %in_109: i64, %out: i64):
      %630 = arith.cmpi slt, %in, %c0_i64 : i64
      %dim_110 = tensor.dim %61#0, %c0 : tensor<?x?xi64>
      %631 = arith.index_cast %dim_110 : index to i64
      %632 = arith.addi %in, %631 : i64
      %633 = arith.select %630, %632, %in : i64
      %634 = arith.index_cast %633 : i64 to index
      %635 = arith.cmpi slt, %in_109, %c0_i64 : i64
      %dim_111 = tensor.dim %61#0, %c1 : tensor<?x?xi64>
      %636 = arith.index_cast %dim_111 : index to i64
      %637 = arith.addi %in_109, %636 : i64
      %638 = arith.select %635, %637, %in_109 : i64
      %639 = arith.index_cast %638 : i64 to index
      %extracted = tensor.extract %61#0[%634, %639] : tensor<?x?xi64>
      linalg.yield %extracted : i64
    } -> tensor<?x1x1x?xi64>
    %73 = linalg.generic {indexing_maps = [#map12, #map11, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%71, %72 : tensor<?x1x?x1xi64>, tensor<?x1x1x?xi64>) outs(%68 : tensor<?x1x?x?xi1>) {
    ^bb0(%in: i64, %in_109: i64, %out: i1):
      %630 = arith.cmpi eq, %in, %in_109 : i64
      linalg.yield %630 : i1
    } -> tensor<?x1x?x?xi1>
    %74 = linalg.generic {indexing_maps = [#map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%70, %73 : tensor<?x1x?x?xi1>, tensor<?x1x?x?xi1>) outs(%68 : tensor<?x1x?x?xi1>) {
    ^bb0(%in: i1, %in_109: i1, %out: i1):
      %630 = arith.andi %in, %in_109 : i1
      linalg.yield %630 : i1
    } -> tensor<?x1x?x?xi1>
    %75 = arith.cmpi sge, %5, %c0_i64 : i64
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    %76 = arith.cmpi sge, %0, %c0_i64 : i64
    cf.assert %76, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %76, "unimplemented: dynamic negative broadcast sizes"
    %77 = tensor.empty(%dim_14, %dim, %dim) : tensor<?x1x?x?xi1>
    %78 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%77 : tensor<?x1x?x?xi1>) {
    ^bb0(%out: i1):
      %630 = linalg.index 0 : index
      %631 = linalg.index 2 : index
      %632 = linalg.index 3 : index
      %633 = arith.cmpi eq, %dim_24, %c1 : index
      %634 = arith.select %633, %c0, %630 : index
      %635 = arith.cmpi eq, %dim_25, %c1 : index
      %636 = arith.select %635, %c0, %631 : index
      %637 = arith.cmpi eq, %dim_26, %c1 : index
      %638 = arith.select %637, %c0, %632 : index
      %extracted = tensor.extract %74[%634, %c0, %636, %638] : tensor<?x1x?x?xi1>
      linalg.yield %extracted : i1
    } -> tensor<?x1x?x?xi1>
    %79 = tensor.empty(%9, %10) : tensor<?x?x64xf64>
    %80 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18 : tensor<?x?x64xf32>) outs(%79 : tensor<?x?x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %630 = arith.extf %in : f32 to f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %81 = tensor.empty(%9, %10) : tensor<?x?x1xf64>
    %82 = linalg.fill ins(%cst : f64) outs(%81 : tensor<?x?x1xf64>) -> tensor<?x?x1xf64>
    %83 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%80 : tensor<?x?x64xf64>) outs(%82 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %84 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%83 : tensor<?x?x1xf64>) outs(%81 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %85 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%80, %84 : tensor<?x?x64xf64>, tensor<?x?x1xf64>) outs(%79 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.subf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %86 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%85, %85 : tensor<?x?x64xf64>, tensor<?x?x64xf64>) outs(%79 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.mulf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %87 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%86 : tensor<?x?x64xf64>) outs(%82 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %88 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%87 : tensor<?x?x1xf64>) outs(%81 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %89 = tensor.empty(%9, %10) : tensor<?x?x1xf32>
    %90 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%88 : tensor<?x?x1xf64>) outs(%89 : tensor<?x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %630 = arith.truncf %in : f64 to f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %91 = linalg.fill ins(%cst_0 : f32) outs(%89 : tensor<?x?x1xf32>) -> tensor<?x?x1xf32>
    %92 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%18 : tensor<?x?x64xf32>) outs(%91 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %93 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92 : tensor<?x?x1xf32>) outs(%89 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.divf %in, %cst_11 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %94 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%90 : tensor<?x?x1xf32>) outs(%89 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_9 : f64 to f32
      %631 = arith.addf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x?x1xf32>
    %95 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%94 : tensor<?x?x1xf32>) outs(%89 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.rsqrt %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %96 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%18, %93 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%11 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %97 = tensor.empty(%9) : tensor<?x1x64xf32>
    %98 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96, %95 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%97 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %99 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%98, %arg2 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%97 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %100 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%99, %arg3 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%97 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %collapsed = tensor.collapse_shape %100 [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %101 = arith.index_cast %7 : i64 to index
    %102 = tensor.empty(%101) : tensor<?x192xf32>
    %103 = linalg.fill ins(%cst_0 : f32) outs(%102 : tensor<?x192xf32>) -> tensor<?x192xf32>
    %104 = linalg.matmul ins(%collapsed, %arg4 : tensor<?x64xf32>, tensor<64x192xf32>) outs(%103 : tensor<?x192xf32>) -> tensor<?x192xf32>
    %105 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg5, %104 : tensor<192xf32>, tensor<?x192xf32>) outs(%102 : tensor<?x192xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x192xf32>
    %106 = arith.select %19, %c1_i64, %5 : i64
    %107 = arith.extui %19 : i1 to i64
    %108 = arith.muli %106, %0 : i64
    %109 = arith.addi %107, %c1_i64 : i64
    %110 = arith.select %1, %106, %108 : i64
    %111 = arith.select %1, %109, %107 : i64
    %112 = arith.muli %110, %c192_i64 : i64
    %113 = arith.cmpi sle, %111, %c1_i64 : i64
    cf.assert %113, "must have at most one inferred (negative) dimension"
    %114 = arith.muli %7, %c192_i64 : i64
    %115 = arith.divsi %114, %112 : i64
    %116 = arith.select %19, %115, %5 : i64
    %117 = arith.select %1, %115, %0 : i64
    %from_elements_27 = tensor.from_elements %116, %117, %c192_i64 : tensor<3xi64>
    %reshape_28 = tensor.reshape %105(%from_elements_27) : (tensor<?x192xf32>, tensor<3xi64>) -> tensor<?x?x192xf32>
    %118 = arith.index_cast %116 : i64 to index
    %119 = arith.index_cast %117 : i64 to index
    %extracted_slice_29 = tensor.extract_slice %reshape_28[0, 0, 0] [%118, %119, 64] [1, 1, 1] : tensor<?x?x192xf32> to tensor<?x?x64xf32>
    %extracted_slice_30 = tensor.extract_slice %reshape_28[0, 0, 64] [%118, %119, 64] [1, 1, 1] : tensor<?x?x192xf32> to tensor<?x?x64xf32>
    %extracted_slice_31 = tensor.extract_slice %reshape_28[0, 0, 128] [%118, %119, 64] [1, 1, 1] : tensor<?x?x192xf32> to tensor<?x?x64xf32>
    %120 = arith.muli %106, %117 : i64
    %121 = arith.cmpi slt, %117, %c0_i64 : i64
    %122 = arith.select %121, %106, %120 : i64
    %123 = arith.select %121, %109, %107 : i64
    %124 = arith.addi %123, %c1_i64 : i64
    %125 = arith.muli %122, %c32_i64 : i64
    %126 = arith.cmpi sle, %124, %c1_i64 : i64
    cf.assert %126, "must have at most one inferred (negative) dimension"
    %127 = arith.muli %116, %117 : i64
    %128 = arith.muli %127, %c64_i64 : i64
    %129 = arith.divsi %128, %125 : i64
    %130 = arith.select %19, %129, %5 : i64
    %131 = arith.select %121, %129, %117 : i64
    %from_elements_32 = tensor.from_elements %130, %131, %129, %c32_i64 : tensor<4xi64>
    %reshape_33 = tensor.reshape %extracted_slice_30(%from_elements_32) : (tensor<?x?x64xf32>, tensor<4xi64>) -> tensor<?x?x2x32xf32>
    %132 = arith.index_cast %130 : i64 to index
    %133 = arith.index_cast %131 : i64 to index
    cf.assert %126, "must have at most one inferred (negative) dimension"
    %reshape_34 = tensor.reshape %extracted_slice_31(%from_elements_32) : (tensor<?x?x64xf32>, tensor<4xi64>) -> tensor<?x?x2x32xf32>
    %134 = tensor.empty(%132, %133) : tensor<?x2x?x32xf32>
    %transposed = linalg.transpose ins(%reshape_34 : tensor<?x?x2x32xf32>) outs(%134 : tensor<?x2x?x32xf32>) permutation = [0, 2, 1, 3] 
    cf.assert %126, "must have at most one inferred (negative) dimension"
    %reshape_35 = tensor.reshape %extracted_slice_29(%from_elements_32) : (tensor<?x?x64xf32>, tensor<4xi64>) -> tensor<?x?x2x32xf32>
    %transposed_36 = linalg.transpose ins(%reshape_35 : tensor<?x?x2x32xf32>) outs(%134 : tensor<?x2x?x32xf32>) permutation = [0, 2, 1, 3] 
    %135 = tensor.empty(%dim_14, %dim, %dim) : tensor<?x1x?x?xf32>
    %136 = linalg.generic {indexing_maps = [#map9, #map13, #map13, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%78, %cst_2, %cst_3 : tensor<?x1x?x?xi1>, tensor<f32>, tensor<f32>) outs(%135 : tensor<?x1x?x?xf32>) {
    ^bb0(%in: i1, %in_109: f32, %in_110: f32, %out: f32):
      %630 = arith.select %in, %in_109, %in_110 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x?x?xf32>
    %137 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_36 : tensor<?x2x?x32xf32>) outs(%134 : tensor<?x2x?x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_7 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x2x?x32xf32>
    %138 = tensor.empty(%132, %133) : tensor<?x2x32x?xf32>
    %transposed_37 = linalg.transpose ins(%reshape_33 : tensor<?x?x2x32xf32>) outs(%138 : tensor<?x2x32x?xf32>) permutation = [0, 2, 3, 1] 
    %139 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_37 : tensor<?x2x32x?xf32>) outs(%138 : tensor<?x2x32x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_7 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x2x32x?xf32>
    %140 = arith.muli %5, %c2_i64 : i64
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    %141 = arith.index_cast %117 : i64 to index
    %142 = arith.cmpi sge, %117, %c0_i64 : i64
    cf.assert %142, "unimplemented: dynamic negative broadcast sizes"
    %143 = tensor.empty(%dim_14, %141) : tensor<?x2x?x32xf32>
    %144 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%143 : tensor<?x2x?x32xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %132, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %133, %c1 : index
      %637 = arith.select %636, %c0, %632 : index
      %extracted = tensor.extract %137[%635, %631, %637, %633] : tensor<?x2x?x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x?x32xf32>
    %145 = arith.cmpi slt, %140, %c0_i64 : i64
    %146 = arith.select %145, %c1_i64, %140 : i64
    %147 = arith.extui %145 : i1 to i64
    %148 = arith.muli %146, %117 : i64
    %149 = arith.addi %147, %c1_i64 : i64
    %150 = arith.select %121, %146, %148 : i64
    %151 = arith.select %121, %149, %147 : i64
    %152 = arith.muli %150, %c32_i64 : i64
    %153 = arith.cmpi sle, %151, %c1_i64 : i64
    cf.assert %153, "must have at most one inferred (negative) dimension"
    %154 = arith.muli %140, %117 : i64
    %155 = arith.muli %154, %c32_i64 : i64
    %156 = arith.divsi %155, %152 : i64
    %157 = arith.select %145, %156, %140 : i64
    %158 = arith.select %121, %156, %117 : i64
    %from_elements_38 = tensor.from_elements %157, %158, %c32_i64 : tensor<3xi64>
    %reshape_39 = tensor.reshape %144(%from_elements_38) : (tensor<?x2x?x32xf32>, tensor<3xi64>) -> tensor<?x?x32xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %142, "unimplemented: dynamic negative broadcast sizes"
    %159 = tensor.empty(%dim_14, %141) : tensor<?x2x32x?xf32>
    %160 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%159 : tensor<?x2x32x?xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %132, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %133, %c1 : index
      %637 = arith.select %636, %c0, %633 : index
      %extracted = tensor.extract %139[%635, %631, %632, %637] : tensor<?x2x32x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x32x?xf32>
    %161 = arith.muli %146, %c32_i64 : i64
    %162 = arith.muli %161, %117 : i64
    %163 = arith.select %121, %161, %162 : i64
    cf.assert %153, "must have at most one inferred (negative) dimension"
    %164 = arith.muli %5, %c64_i64 : i64
    %165 = arith.muli %164, %117 : i64
    %166 = arith.divsi %165, %163 : i64
    %167 = arith.select %145, %166, %140 : i64
    %168 = arith.select %121, %166, %117 : i64
    %from_elements_40 = tensor.from_elements %167, %c32_i64, %168 : tensor<3xi64>
    %reshape_41 = tensor.reshape %160(%from_elements_40) : (tensor<?x2x32x?xf32>, tensor<3xi64>) -> tensor<?x32x?xf32>
    %169 = arith.index_cast %157 : i64 to index
    %170 = arith.index_cast %158 : i64 to index
    %171 = arith.index_cast %168 : i64 to index
    %172 = arith.cmpi eq, %157, %167 : i64
    cf.assert %172, "mismatching contracting dimension"
    %173 = tensor.empty(%169, %170, %171) : tensor<?x?x?xf32>
    %174 = linalg.fill ins(%cst_0 : f32) outs(%173 : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
    %175 = linalg.batch_matmul ins(%reshape_39, %reshape_41 : tensor<?x?x32xf32>, tensor<?x32x?xf32>) outs(%174 : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
    %176 = arith.muli %106, %c2_i64 : i64
    %177 = arith.muli %176, %117 : i64
    %178 = arith.select %121, %176, %177 : i64
    %179 = arith.muli %178, %117 : i64
    %180 = arith.select %121, %176, %179 : i64
    %181 = arith.select %121, %124, %107 : i64
    %182 = arith.cmpi sle, %181, %c1_i64 : i64
    cf.assert %182, "must have at most one inferred (negative) dimension"
    %183 = arith.muli %157, %158 : i64
    %184 = arith.muli %183, %168 : i64
    %185 = arith.divsi %184, %180 : i64
    %186 = arith.select %19, %185, %5 : i64
    %187 = arith.select %121, %185, %117 : i64
    %from_elements_42 = tensor.from_elements %186, %c2_i64, %187, %187 : tensor<4xi64>
    %reshape_43 = tensor.reshape %175(%from_elements_42) : (tensor<?x?x?xf32>, tensor<4xi64>) -> tensor<?x2x?x?xf32>
    %188 = arith.index_cast %186 : i64 to index
    %189 = arith.index_cast %187 : i64 to index
    %190 = arith.cmpi eq, %188, %dim_14 : index
    cf.assert %190, "mismatched size for broadcast"
    %191 = arith.cmpi eq, %189, %dim : index
    cf.assert %191, "mismatched size for broadcast"
    cf.assert %191, "mismatched size for broadcast"
    %192 = tensor.empty(%188, %189, %189) : tensor<?x2x?x?xf32>
    %193 = linalg.generic {indexing_maps = [#map9, #map16, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%reshape_43, %136 : tensor<?x2x?x?xf32>, tensor<?x1x?x?xf32>) outs(%192 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %194 = tensor.empty(%188, %189) : tensor<?x2x?xi64>
    %195 = linalg.fill ins(%c0_i64 : i64) outs(%194 : tensor<?x2x?xi64>) -> tensor<?x2x?xi64>
    %196 = tensor.empty(%188, %189) : tensor<?x2x?xf32>
    %197 = linalg.fill ins(%cst_1 : f32) outs(%196 : tensor<?x2x?xf32>) -> tensor<?x2x?xf32>
    %198:2 = linalg.generic {indexing_maps = [#map9, #map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%193 : tensor<?x2x?x?xf32>) outs(%197, %195 : tensor<?x2x?xf32>, tensor<?x2x?xi64>) {
    ^bb0(%in: f32, %out: f32, %out_109: i64):
      %630 = linalg.index 3 : index
      %631 = arith.index_cast %630 : index to i64
      %632 = arith.maximumf %in, %out : f32
      %633 = arith.cmpf ogt, %in, %out : f32
      %634 = arith.select %633, %631, %out_109 : i64
      linalg.yield %632, %634 : f32, i64
    } -> (tensor<?x2x?xf32>, tensor<?x2x?xi64>)
    %expanded_44 = tensor.expand_shape %198#0 [[0], [1], [2, 3]] output_shape [%188, 2, %189, 1] : tensor<?x2x?xf32> into tensor<?x2x?x1xf32>
    %199 = linalg.generic {indexing_maps = [#map9, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%193, %expanded_44 : tensor<?x2x?x?xf32>, tensor<?x2x?x1xf32>) outs(%192 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %200 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%199 : tensor<?x2x?x?xf32>) outs(%192 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.exp %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %201 = tensor.empty(%188, %189) : tensor<?x2x?x1xf32>
    %202 = linalg.fill ins(%cst_0 : f32) outs(%201 : tensor<?x2x?x1xf32>) -> tensor<?x2x?x1xf32>
    %203 = linalg.generic {indexing_maps = [#map9, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%200 : tensor<?x2x?x?xf32>) outs(%202 : tensor<?x2x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x1xf32>
    %204 = linalg.generic {indexing_maps = [#map9, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%200, %203 : tensor<?x2x?x?xf32>, tensor<?x2x?x1xf32>) outs(%192 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.divf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %205 = tensor.empty(%188, %189, %189) : tensor<?x2x?x?xi1>
    %206 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%193 : tensor<?x2x?x?xf32>) outs(%205 : tensor<?x2x?x?xi1>) {
    ^bb0(%in: f32, %out: i1):
      %630 = arith.extf %in : f32 to f64
      %631 = arith.cmpf oeq, %630, %cst_8 : f64
      linalg.yield %631 : i1
    } -> tensor<?x2x?x?xi1>
    %207 = tensor.empty(%188, %189) : tensor<?x2x?x1xi1>
    %208 = linalg.fill ins(%true : i1) outs(%207 : tensor<?x2x?x1xi1>) -> tensor<?x2x?x1xi1>
    %209 = linalg.generic {indexing_maps = [#map9, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%206 : tensor<?x2x?x?xi1>) outs(%208 : tensor<?x2x?x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %630 = arith.andi %in, %out : i1
      linalg.yield %630 : i1
    } -> tensor<?x2x?x1xi1>
    %210 = arith.cmpi sge, %186, %c0_i64 : i64
    cf.assert %210, "negative values not allowed in new dimensions"
    %211 = arith.index_cast %186 : i64 to index
    %212 = arith.cmpi sge, %187, %c0_i64 : i64
    cf.assert %212, "negative values not allowed in new dimensions"
    %213 = arith.index_cast %187 : i64 to index
    cf.assert %212, "negative values not allowed in new dimensions"
    %214 = tensor.empty(%211, %213, %213) : tensor<?x2x?x?xf32>
    %215 = linalg.generic {indexing_maps = [#map13, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%214 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x2x?x?xf32>
    %216 = arith.cmpi eq, %188, %211 : index
    cf.assert %216, "mismatched size for broadcast"
    %217 = arith.cmpi eq, %189, %213 : index
    cf.assert %217, "mismatched size for broadcast"
    %218 = arith.cmpi eq, %213, %189 : index
    cf.assert %218, "mismatched size for broadcast"
    %219 = tensor.empty(%188, %189, %213) : tensor<?x2x?x?xf32>
    %220 = linalg.generic {indexing_maps = [#map12, #map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%209, %215, %204 : tensor<?x2x?x1xi1>, tensor<?x2x?x?xf32>, tensor<?x2x?x?xf32>) outs(%219 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: i1, %in_109: f32, %in_110: f32, %out: f32):
      %630 = arith.select %in, %in_109, %in_110 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %142, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %142, "unimplemented: dynamic negative broadcast sizes"
    %221 = tensor.empty(%dim_14, %141, %141) : tensor<?x2x?x?xf32>
    %222 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%221 : tensor<?x2x?x?xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %188, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %189, %c1 : index
      %637 = arith.select %636, %c0, %632 : index
      %638 = arith.cmpi eq, %213, %c1 : index
      %639 = arith.select %638, %c0, %633 : index
      %extracted = tensor.extract %220[%635, %631, %637, %639] : tensor<?x2x?x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x?x?xf32>
    %223 = arith.muli %150, %117 : i64
    %224 = arith.addi %151, %c1_i64 : i64
    %225 = arith.select %121, %146, %223 : i64
    %226 = arith.select %121, %224, %147 : i64
    %227 = arith.cmpi sle, %226, %c1_i64 : i64
    cf.assert %227, "must have at most one inferred (negative) dimension"
    %228 = arith.muli %154, %117 : i64
    %229 = arith.divsi %228, %225 : i64
    %230 = arith.select %145, %229, %140 : i64
    %231 = arith.select %121, %229, %117 : i64
    %from_elements_45 = tensor.from_elements %230, %231, %231 : tensor<3xi64>
    %reshape_46 = tensor.reshape %222(%from_elements_45) : (tensor<?x2x?x?xf32>, tensor<3xi64>) -> tensor<?x?x?xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %142, "unimplemented: dynamic negative broadcast sizes"
    %232 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%143 : tensor<?x2x?x32xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %132, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %133, %c1 : index
      %637 = arith.select %636, %c0, %632 : index
      %extracted = tensor.extract %transposed[%635, %631, %637, %633] : tensor<?x2x?x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x?x32xf32>
    cf.assert %153, "must have at most one inferred (negative) dimension"
    %reshape_47 = tensor.reshape %232(%from_elements_38) : (tensor<?x2x?x32xf32>, tensor<3xi64>) -> tensor<?x?x32xf32>
    %233 = arith.index_cast %230 : i64 to index
    %234 = arith.index_cast %231 : i64 to index
    %235 = arith.cmpi eq, %230, %157 : i64
    cf.assert %235, "mismatching contracting dimension"
    %236 = arith.cmpi eq, %231, %158 : i64
    cf.assert %236, "mismatching contracting dimension"
    %237 = tensor.empty(%233, %234) : tensor<?x?x32xf32>
    %238 = linalg.fill ins(%cst_0 : f32) outs(%237 : tensor<?x?x32xf32>) -> tensor<?x?x32xf32>
    %239 = linalg.batch_matmul ins(%reshape_46, %reshape_47 : tensor<?x?x?xf32>, tensor<?x?x32xf32>) outs(%238 : tensor<?x?x32xf32>) -> tensor<?x?x32xf32>
    %240 = arith.muli %178, %c32_i64 : i64
    %241 = arith.cmpi sle, %123, %c1_i64 : i64
    cf.assert %241, "must have at most one inferred (negative) dimension"
    %242 = arith.muli %230, %231 : i64
    %243 = arith.muli %242, %c32_i64 : i64
    %244 = arith.divsi %243, %240 : i64
    %245 = arith.select %19, %244, %5 : i64
    %246 = arith.select %121, %244, %117 : i64
    %247 = arith.addi %107, %c2_i64 : i64
    %248 = arith.select %121, %247, %109 : i64
    %249 = arith.cmpi sle, %248, %c1_i64 : i64
    cf.assert %249, "must have at most one inferred (negative) dimension"
    %250 = arith.muli %245, %c2_i64 : i64
    %251 = arith.muli %250, %246 : i64
    %252 = arith.muli %251, %c32_i64 : i64
    %253 = arith.divsi %252, %125 : i64
    %254 = arith.select %19, %253, %5 : i64
    %255 = arith.select %121, %253, %117 : i64
    %from_elements_48 = tensor.from_elements %254, %253, %255, %c32_i64 : tensor<4xi64>
    %reshape_49 = tensor.reshape %239(%from_elements_48) : (tensor<?x?x32xf32>, tensor<4xi64>) -> tensor<?x2x?x32xf32>
    %256 = arith.index_cast %254 : i64 to index
    %257 = arith.index_cast %255 : i64 to index
    %258 = tensor.empty(%256, %257) : tensor<?x?x2x32xf32>
    %transposed_50 = linalg.transpose ins(%reshape_49 : tensor<?x2x?x32xf32>) outs(%258 : tensor<?x?x2x32xf32>) permutation = [0, 2, 1, 3] 
    cf.assert %126, "must have at most one inferred (negative) dimension"
    %259 = arith.muli %254, %255 : i64
    %260 = arith.muli %259, %c64_i64 : i64
    %261 = arith.divsi %260, %122 : i64
    %262 = arith.select %19, %261, %5 : i64
    %263 = arith.select %121, %261, %117 : i64
    %from_elements_51 = tensor.from_elements %262, %263, %261 : tensor<3xi64>
    %reshape_52 = tensor.reshape %transposed_50(%from_elements_51) : (tensor<?x?x2x32xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %cast = tensor.cast %reshape_52 : tensor<?x?x64xf32> to tensor<?x1x64xf32>
    %collapsed_53 = tensor.collapse_shape %cast [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %264 = arith.index_cast %262 : i64 to index
    %265 = tensor.empty(%264) : tensor<?x64xf32>
    %266 = linalg.fill ins(%cst_0 : f32) outs(%265 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %267 = linalg.matmul ins(%collapsed_53, %arg6 : tensor<?x64xf32>, tensor<64x64xf32>) outs(%266 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %268 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg7, %267 : tensor<64xf32>, tensor<?x64xf32>) outs(%265 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x64xf32>
    %269 = arith.muli %122, %c64_i64 : i64
    cf.assert %241, "must have at most one inferred (negative) dimension"
    %270 = arith.muli %262, %c64_i64 : i64
    %271 = arith.divsi %270, %269 : i64
    %272 = arith.select %19, %271, %5 : i64
    %273 = arith.select %121, %271, %117 : i64
    %from_elements_54 = tensor.from_elements %272, %273, %c64_i64 : tensor<3xi64>
    %reshape_55 = tensor.reshape %268(%from_elements_54) : (tensor<?x64xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %274 = arith.index_cast %272 : i64 to index
    %275 = arith.index_cast %273 : i64 to index
    %276 = arith.cmpi eq, %274, %9 : index
    cf.assert %276, "mismatched size for broadcast"
    %277 = arith.cmpi eq, %275, %10 : index
    cf.assert %277, "mismatched size for broadcast"
    %278 = tensor.empty(%274, %275) : tensor<?x?x64xf32>
    %279 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%reshape_55, %18 : tensor<?x?x64xf32>, tensor<?x?x64xf32>) outs(%278 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %280 = tensor.empty(%274, %275) : tensor<?x?x64xf64>
    %281 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%279 : tensor<?x?x64xf32>) outs(%280 : tensor<?x?x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %630 = arith.extf %in : f32 to f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %282 = tensor.empty(%274, %275) : tensor<?x?x1xf64>
    %283 = linalg.fill ins(%cst : f64) outs(%282 : tensor<?x?x1xf64>) -> tensor<?x?x1xf64>
    %284 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%281 : tensor<?x?x64xf64>) outs(%283 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %285 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%284 : tensor<?x?x1xf64>) outs(%282 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %286 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%281, %285 : tensor<?x?x64xf64>, tensor<?x?x1xf64>) outs(%280 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.subf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %287 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%286, %286 : tensor<?x?x64xf64>, tensor<?x?x64xf64>) outs(%280 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.mulf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %288 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%287 : tensor<?x?x64xf64>) outs(%283 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %289 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%288 : tensor<?x?x1xf64>) outs(%282 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %290 = tensor.empty(%274, %275) : tensor<?x?x1xf32>
    %291 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%289 : tensor<?x?x1xf64>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %630 = arith.truncf %in : f64 to f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %292 = linalg.fill ins(%cst_0 : f32) outs(%290 : tensor<?x?x1xf32>) -> tensor<?x?x1xf32>
    %293 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%279 : tensor<?x?x64xf32>) outs(%292 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %294 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%293 : tensor<?x?x1xf32>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.divf %in, %cst_11 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %295 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%291 : tensor<?x?x1xf32>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_9 : f64 to f32
      %631 = arith.addf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x?x1xf32>
    %296 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%295 : tensor<?x?x1xf32>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.rsqrt %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %297 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%279, %294 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%278 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %298 = tensor.empty(%274) : tensor<?x1x64xf32>
    %299 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%297, %296 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%298 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %300 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%299, %arg8 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%298 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %301 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%300, %arg9 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%298 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %collapsed_56 = tensor.collapse_shape %301 [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %302 = arith.index_cast %272 : i64 to index
    %303 = tensor.empty(%302) : tensor<?x256xf32>
    %304 = linalg.fill ins(%cst_0 : f32) outs(%303 : tensor<?x256xf32>) -> tensor<?x256xf32>
    %305 = linalg.matmul ins(%collapsed_56, %arg10 : tensor<?x64xf32>, tensor<64x256xf32>) outs(%304 : tensor<?x256xf32>) -> tensor<?x256xf32>
    %306 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg11, %305 : tensor<256xf32>, tensor<?x256xf32>) outs(%303 : tensor<?x256xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x256xf32>
    %307 = arith.muli %106, %273 : i64
    %308 = arith.cmpi slt, %273, %c0_i64 : i64
    %309 = arith.select %308, %106, %307 : i64
    %310 = arith.select %308, %109, %107 : i64
    %311 = arith.muli %309, %c256_i64 : i64
    %312 = arith.cmpi sle, %310, %c1_i64 : i64
    cf.assert %312, "must have at most one inferred (negative) dimension"
    %313 = arith.muli %272, %c256_i64 : i64
    %314 = arith.divsi %313, %311 : i64
    %315 = arith.select %19, %314, %5 : i64
    %316 = arith.select %308, %314, %273 : i64
    %from_elements_57 = tensor.from_elements %315, %316, %c256_i64 : tensor<3xi64>
    %reshape_58 = tensor.reshape %306(%from_elements_57) : (tensor<?x256xf32>, tensor<3xi64>) -> tensor<?x?x256xf32>
    %317 = arith.index_cast %315 : i64 to index
    %318 = tensor.empty(%317) : tensor<?x1x256xf32>
    %cast_59 = tensor.cast %reshape_58 : tensor<?x?x256xf32> to tensor<?x1x256xf32>
    %319 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cast_59 : tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.mulf %in, %cst_12 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %320 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cast_59 : tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.fpowi %in, %c3_i64 : f32, i64
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %321 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%320 : tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_6 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x1x256xf32>
    %322 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cast_59, %321 : tensor<?x1x256xf32>, tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %323 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%322 : tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_5 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x1x256xf32>
    %324 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%323 : tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.tanh %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %325 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%324 : tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %cst_13 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %326 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%319, %325 : tensor<?x1x256xf32>, tensor<?x1x256xf32>) outs(%318 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %collapsed_60 = tensor.collapse_shape %326 [[0], [1, 2]] : tensor<?x1x256xf32> into tensor<?x256xf32>
    %327 = arith.index_cast %315 : i64 to index
    %328 = tensor.empty(%327) : tensor<?x64xf32>
    %329 = linalg.fill ins(%cst_0 : f32) outs(%328 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %330 = linalg.matmul ins(%collapsed_60, %arg12 : tensor<?x256xf32>, tensor<256x64xf32>) outs(%329 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %331 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg13, %330 : tensor<64xf32>, tensor<?x64xf32>) outs(%328 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x64xf32>
    %332 = arith.muli %106, %316 : i64
    %333 = arith.cmpi slt, %316, %c0_i64 : i64
    %334 = arith.select %333, %106, %332 : i64
    %335 = arith.select %333, %109, %107 : i64
    %336 = arith.muli %334, %c64_i64 : i64
    %337 = arith.cmpi sle, %335, %c1_i64 : i64
    cf.assert %337, "must have at most one inferred (negative) dimension"
    %338 = arith.muli %315, %c64_i64 : i64
    %339 = arith.divsi %338, %336 : i64
    %340 = arith.select %19, %339, %5 : i64
    %341 = arith.select %333, %339, %316 : i64
    %from_elements_61 = tensor.from_elements %340, %341, %c64_i64 : tensor<3xi64>
    %reshape_62 = tensor.reshape %331(%from_elements_61) : (tensor<?x64xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %342 = arith.index_cast %340 : i64 to index
    %343 = arith.cmpi eq, %274, %342 : index
    cf.assert %343, "mismatched size for broadcast"
    %344 = arith.index_cast %341 : i64 to index
    %345 = arith.cmpi eq, %275, %344 : index
    cf.assert %345, "mismatched size for broadcast"
    %346 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%279, %reshape_62 : tensor<?x?x64xf32>, tensor<?x?x64xf32>) outs(%278 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %347 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%346 : tensor<?x?x64xf32>) outs(%280 : tensor<?x?x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %630 = arith.extf %in : f32 to f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %348 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%347 : tensor<?x?x64xf64>) outs(%283 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %349 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%348 : tensor<?x?x1xf64>) outs(%282 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %350 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%347, %349 : tensor<?x?x64xf64>, tensor<?x?x1xf64>) outs(%280 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.subf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %351 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%350, %350 : tensor<?x?x64xf64>, tensor<?x?x64xf64>) outs(%280 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.mulf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %352 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%351 : tensor<?x?x64xf64>) outs(%283 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %353 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%352 : tensor<?x?x1xf64>) outs(%282 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %354 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%353 : tensor<?x?x1xf64>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %630 = arith.truncf %in : f64 to f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %355 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%346 : tensor<?x?x64xf32>) outs(%292 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %356 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%355 : tensor<?x?x1xf32>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.divf %in, %cst_11 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %357 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%354 : tensor<?x?x1xf32>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_9 : f64 to f32
      %631 = arith.addf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x?x1xf32>
    %358 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%357 : tensor<?x?x1xf32>) outs(%290 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.rsqrt %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %359 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%346, %356 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%278 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %360 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%359, %358 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%298 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %361 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%360, %arg14 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%298 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %362 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%361, %arg15 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%298 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %collapsed_63 = tensor.collapse_shape %362 [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %363 = tensor.empty(%302) : tensor<?x192xf32>
    %364 = linalg.fill ins(%cst_0 : f32) outs(%363 : tensor<?x192xf32>) -> tensor<?x192xf32>
    %365 = linalg.matmul ins(%collapsed_63, %arg16 : tensor<?x64xf32>, tensor<64x192xf32>) outs(%364 : tensor<?x192xf32>) -> tensor<?x192xf32>
    %366 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg17, %365 : tensor<192xf32>, tensor<?x192xf32>) outs(%363 : tensor<?x192xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x192xf32>
    %367 = arith.muli %309, %c192_i64 : i64
    cf.assert %312, "must have at most one inferred (negative) dimension"
    %368 = arith.muli %272, %c192_i64 : i64
    %369 = arith.divsi %368, %367 : i64
    %370 = arith.select %19, %369, %5 : i64
    %371 = arith.select %308, %369, %273 : i64
    %from_elements_64 = tensor.from_elements %370, %371, %c192_i64 : tensor<3xi64>
    %reshape_65 = tensor.reshape %366(%from_elements_64) : (tensor<?x192xf32>, tensor<3xi64>) -> tensor<?x?x192xf32>
    %372 = arith.index_cast %370 : i64 to index
    %373 = arith.index_cast %371 : i64 to index
    %extracted_slice_66 = tensor.extract_slice %reshape_65[0, 0, 0] [%372, %373, 64] [1, 1, 1] : tensor<?x?x192xf32> to tensor<?x?x64xf32>
    %extracted_slice_67 = tensor.extract_slice %reshape_65[0, 0, 64] [%372, %373, 64] [1, 1, 1] : tensor<?x?x192xf32> to tensor<?x?x64xf32>
    %extracted_slice_68 = tensor.extract_slice %reshape_65[0, 0, 128] [%372, %373, 64] [1, 1, 1] : tensor<?x?x192xf32> to tensor<?x?x64xf32>
    %374 = arith.muli %106, %371 : i64
    %375 = arith.cmpi slt, %371, %c0_i64 : i64
    %376 = arith.select %375, %106, %374 : i64
    %377 = arith.select %375, %109, %107 : i64
    %378 = arith.addi %377, %c1_i64 : i64
    %379 = arith.muli %376, %c32_i64 : i64
    %380 = arith.cmpi sle, %378, %c1_i64 : i64
    cf.assert %380, "must have at most one inferred (negative) dimension"
    %381 = arith.muli %370, %371 : i64
    %382 = arith.muli %381, %c64_i64 : i64
    %383 = arith.divsi %382, %379 : i64
    %384 = arith.select %19, %383, %5 : i64
    %385 = arith.select %375, %383, %371 : i64
    %from_elements_69 = tensor.from_elements %384, %385, %383, %c32_i64 : tensor<4xi64>
    %reshape_70 = tensor.reshape %extracted_slice_67(%from_elements_69) : (tensor<?x?x64xf32>, tensor<4xi64>) -> tensor<?x?x2x32xf32>
    %386 = arith.index_cast %384 : i64 to index
    %387 = arith.index_cast %385 : i64 to index
    cf.assert %380, "must have at most one inferred (negative) dimension"
    %reshape_71 = tensor.reshape %extracted_slice_68(%from_elements_69) : (tensor<?x?x64xf32>, tensor<4xi64>) -> tensor<?x?x2x32xf32>
    %388 = tensor.empty(%386, %387) : tensor<?x2x?x32xf32>
    %transposed_72 = linalg.transpose ins(%reshape_71 : tensor<?x?x2x32xf32>) outs(%388 : tensor<?x2x?x32xf32>) permutation = [0, 2, 1, 3] 
    cf.assert %380, "must have at most one inferred (negative) dimension"
    %reshape_73 = tensor.reshape %extracted_slice_66(%from_elements_69) : (tensor<?x?x64xf32>, tensor<4xi64>) -> tensor<?x?x2x32xf32>
    %transposed_74 = linalg.transpose ins(%reshape_73 : tensor<?x?x2x32xf32>) outs(%388 : tensor<?x2x?x32xf32>) permutation = [0, 2, 1, 3] 
    %389 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_74 : tensor<?x2x?x32xf32>) outs(%388 : tensor<?x2x?x32xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_7 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x2x?x32xf32>
    %390 = tensor.empty(%386, %387) : tensor<?x2x32x?xf32>
    %transposed_75 = linalg.transpose ins(%reshape_70 : tensor<?x?x2x32xf32>) outs(%390 : tensor<?x2x32x?xf32>) permutation = [0, 2, 3, 1] 
    %391 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_75 : tensor<?x2x32x?xf32>) outs(%390 : tensor<?x2x32x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_7 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x2x32x?xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    %392 = arith.index_cast %371 : i64 to index
    %393 = arith.cmpi sge, %371, %c0_i64 : i64
    cf.assert %393, "unimplemented: dynamic negative broadcast sizes"
    %394 = tensor.empty(%dim_14, %392) : tensor<?x2x?x32xf32>
    %395 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%394 : tensor<?x2x?x32xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %386, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %387, %c1 : index
      %637 = arith.select %636, %c0, %632 : index
      %extracted = tensor.extract %389[%635, %631, %637, %633] : tensor<?x2x?x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x?x32xf32>
    %396 = arith.muli %146, %371 : i64
    %397 = arith.select %375, %146, %396 : i64
    %398 = arith.select %375, %149, %147 : i64
    %399 = arith.muli %397, %c32_i64 : i64
    %400 = arith.cmpi sle, %398, %c1_i64 : i64
    cf.assert %400, "must have at most one inferred (negative) dimension"
    %401 = arith.muli %140, %371 : i64
    %402 = arith.muli %401, %c32_i64 : i64
    %403 = arith.divsi %402, %399 : i64
    %404 = arith.select %145, %403, %140 : i64
    %405 = arith.select %375, %403, %371 : i64
    %from_elements_76 = tensor.from_elements %404, %405, %c32_i64 : tensor<3xi64>
    %reshape_77 = tensor.reshape %395(%from_elements_76) : (tensor<?x2x?x32xf32>, tensor<3xi64>) -> tensor<?x?x32xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %393, "unimplemented: dynamic negative broadcast sizes"
    %406 = tensor.empty(%dim_14, %392) : tensor<?x2x32x?xf32>
    %407 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%406 : tensor<?x2x32x?xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %386, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %387, %c1 : index
      %637 = arith.select %636, %c0, %633 : index
      %extracted = tensor.extract %391[%635, %631, %632, %637] : tensor<?x2x32x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x32x?xf32>
    %408 = arith.muli %161, %371 : i64
    %409 = arith.select %375, %161, %408 : i64
    cf.assert %400, "must have at most one inferred (negative) dimension"
    %410 = arith.muli %164, %371 : i64
    %411 = arith.divsi %410, %409 : i64
    %412 = arith.select %145, %411, %140 : i64
    %413 = arith.select %375, %411, %371 : i64
    %from_elements_78 = tensor.from_elements %412, %c32_i64, %413 : tensor<3xi64>
    %reshape_79 = tensor.reshape %407(%from_elements_78) : (tensor<?x2x32x?xf32>, tensor<3xi64>) -> tensor<?x32x?xf32>
    %414 = arith.index_cast %404 : i64 to index
    %415 = arith.index_cast %405 : i64 to index
    %416 = arith.index_cast %413 : i64 to index
    %417 = arith.cmpi eq, %404, %412 : i64
    cf.assert %417, "mismatching contracting dimension"
    %418 = tensor.empty(%414, %415, %416) : tensor<?x?x?xf32>
    %419 = linalg.fill ins(%cst_0 : f32) outs(%418 : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
    %420 = linalg.batch_matmul ins(%reshape_77, %reshape_79 : tensor<?x?x32xf32>, tensor<?x32x?xf32>) outs(%419 : tensor<?x?x?xf32>) -> tensor<?x?x?xf32>
    %421 = arith.muli %176, %371 : i64
    %422 = arith.select %375, %176, %421 : i64
    %423 = arith.muli %422, %371 : i64
    %424 = arith.select %375, %176, %423 : i64
    %425 = arith.select %375, %378, %107 : i64
    %426 = arith.cmpi sle, %425, %c1_i64 : i64
    cf.assert %426, "must have at most one inferred (negative) dimension"
    %427 = arith.muli %404, %405 : i64
    %428 = arith.muli %427, %413 : i64
    %429 = arith.divsi %428, %424 : i64
    %430 = arith.select %19, %429, %5 : i64
    %431 = arith.select %375, %429, %371 : i64
    %from_elements_80 = tensor.from_elements %430, %c2_i64, %431, %431 : tensor<4xi64>
    %reshape_81 = tensor.reshape %420(%from_elements_80) : (tensor<?x?x?xf32>, tensor<4xi64>) -> tensor<?x2x?x?xf32>
    %432 = arith.index_cast %430 : i64 to index
    %433 = arith.index_cast %431 : i64 to index
    %434 = arith.cmpi eq, %432, %dim_14 : index
    cf.assert %434, "mismatched size for broadcast"
    %435 = arith.cmpi eq, %433, %dim : index
    cf.assert %435, "mismatched size for broadcast"
    cf.assert %435, "mismatched size for broadcast"
    %436 = tensor.empty(%432, %433, %433) : tensor<?x2x?x?xf32>
    %437 = linalg.generic {indexing_maps = [#map9, #map16, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%reshape_81, %136 : tensor<?x2x?x?xf32>, tensor<?x1x?x?xf32>) outs(%436 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %438 = tensor.empty(%432, %433) : tensor<?x2x?xi64>
    %439 = linalg.fill ins(%c0_i64 : i64) outs(%438 : tensor<?x2x?xi64>) -> tensor<?x2x?xi64>
    %440 = tensor.empty(%432, %433) : tensor<?x2x?xf32>
    %441 = linalg.fill ins(%cst_1 : f32) outs(%440 : tensor<?x2x?xf32>) -> tensor<?x2x?xf32>
    %442:2 = linalg.generic {indexing_maps = [#map9, #map17, #map17], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%437 : tensor<?x2x?x?xf32>) outs(%441, %439 : tensor<?x2x?xf32>, tensor<?x2x?xi64>) {
    ^bb0(%in: f32, %out: f32, %out_109: i64):
      %630 = linalg.index 3 : index
      %631 = arith.index_cast %630 : index to i64
      %632 = arith.maximumf %in, %out : f32
      %633 = arith.cmpf ogt, %in, %out : f32
      %634 = arith.select %633, %631, %out_109 : i64
      linalg.yield %632, %634 : f32, i64
    } -> (tensor<?x2x?xf32>, tensor<?x2x?xi64>)
    %expanded_82 = tensor.expand_shape %442#0 [[0], [1], [2, 3]] output_shape [%432, 2, %433, 1] : tensor<?x2x?xf32> into tensor<?x2x?x1xf32>
    %443 = linalg.generic {indexing_maps = [#map9, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%437, %expanded_82 : tensor<?x2x?x?xf32>, tensor<?x2x?x1xf32>) outs(%436 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %444 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%443 : tensor<?x2x?x?xf32>) outs(%436 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.exp %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %445 = tensor.empty(%432, %433) : tensor<?x2x?x1xf32>
    %446 = linalg.fill ins(%cst_0 : f32) outs(%445 : tensor<?x2x?x1xf32>) -> tensor<?x2x?x1xf32>
    %447 = linalg.generic {indexing_maps = [#map9, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%444 : tensor<?x2x?x?xf32>) outs(%446 : tensor<?x2x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x1xf32>
    %448 = linalg.generic {indexing_maps = [#map9, #map12, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%444, %447 : tensor<?x2x?x?xf32>, tensor<?x2x?x1xf32>) outs(%436 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.divf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    %449 = tensor.empty(%432, %433, %433) : tensor<?x2x?x?xi1>
    %450 = linalg.generic {indexing_maps = [#map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%437 : tensor<?x2x?x?xf32>) outs(%449 : tensor<?x2x?x?xi1>) {
    ^bb0(%in: f32, %out: i1):
      %630 = arith.extf %in : f32 to f64
      %631 = arith.cmpf oeq, %630, %cst_8 : f64
      linalg.yield %631 : i1
    } -> tensor<?x2x?x?xi1>
    %451 = tensor.empty(%432, %433) : tensor<?x2x?x1xi1>
    %452 = linalg.fill ins(%true : i1) outs(%451 : tensor<?x2x?x1xi1>) -> tensor<?x2x?x1xi1>
    %453 = linalg.generic {indexing_maps = [#map9, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%450 : tensor<?x2x?x?xi1>) outs(%452 : tensor<?x2x?x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %630 = arith.andi %in, %out : i1
      linalg.yield %630 : i1
    } -> tensor<?x2x?x1xi1>
    %454 = arith.cmpi sge, %430, %c0_i64 : i64
    cf.assert %454, "negative values not allowed in new dimensions"
    %455 = arith.index_cast %430 : i64 to index
    %456 = arith.cmpi sge, %431, %c0_i64 : i64
    cf.assert %456, "negative values not allowed in new dimensions"
    %457 = arith.index_cast %431 : i64 to index
    cf.assert %456, "negative values not allowed in new dimensions"
    %458 = tensor.empty(%455, %457, %457) : tensor<?x2x?x?xf32>
    %459 = linalg.generic {indexing_maps = [#map13, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%cst_2 : tensor<f32>) outs(%458 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<?x2x?x?xf32>
    %460 = arith.cmpi eq, %432, %455 : index
    cf.assert %460, "mismatched size for broadcast"
    %461 = arith.cmpi eq, %433, %457 : index
    cf.assert %461, "mismatched size for broadcast"
    %462 = arith.cmpi eq, %457, %433 : index
    cf.assert %462, "mismatched size for broadcast"
    %463 = tensor.empty(%432, %433, %457) : tensor<?x2x?x?xf32>
    %464 = linalg.generic {indexing_maps = [#map12, #map9, #map9, #map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%453, %459, %448 : tensor<?x2x?x1xi1>, tensor<?x2x?x?xf32>, tensor<?x2x?x?xf32>) outs(%463 : tensor<?x2x?x?xf32>) {
    ^bb0(%in: i1, %in_109: f32, %in_110: f32, %out: f32):
      %630 = arith.select %in, %in_109, %in_110 : f32
      linalg.yield %630 : f32
    } -> tensor<?x2x?x?xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %393, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %393, "unimplemented: dynamic negative broadcast sizes"
    %465 = tensor.empty(%dim_14, %392, %392) : tensor<?x2x?x?xf32>
    %466 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%465 : tensor<?x2x?x?xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %432, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %433, %c1 : index
      %637 = arith.select %636, %c0, %632 : index
      %638 = arith.cmpi eq, %457, %c1 : index
      %639 = arith.select %638, %c0, %633 : index
      %extracted = tensor.extract %464[%635, %631, %637, %639] : tensor<?x2x?x?xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x?x?xf32>
    %467 = arith.muli %397, %371 : i64
    %468 = arith.addi %398, %c1_i64 : i64
    %469 = arith.select %375, %146, %467 : i64
    %470 = arith.select %375, %468, %147 : i64
    %471 = arith.cmpi sle, %470, %c1_i64 : i64
    cf.assert %471, "must have at most one inferred (negative) dimension"
    %472 = arith.muli %401, %371 : i64
    %473 = arith.divsi %472, %469 : i64
    %474 = arith.select %145, %473, %140 : i64
    %475 = arith.select %375, %473, %371 : i64
    %from_elements_83 = tensor.from_elements %474, %475, %475 : tensor<3xi64>
    %reshape_84 = tensor.reshape %466(%from_elements_83) : (tensor<?x2x?x?xf32>, tensor<3xi64>) -> tensor<?x?x?xf32>
    cf.assert %75, "unimplemented: dynamic negative broadcast sizes"
    cf.assert %393, "unimplemented: dynamic negative broadcast sizes"
    %476 = linalg.generic {indexing_maps = [#map9], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%394 : tensor<?x2x?x32xf32>) {
    ^bb0(%out: f32):
      %630 = linalg.index 0 : index
      %631 = linalg.index 1 : index
      %632 = linalg.index 2 : index
      %633 = linalg.index 3 : index
      %634 = arith.cmpi eq, %386, %c1 : index
      %635 = arith.select %634, %c0, %630 : index
      %636 = arith.cmpi eq, %387, %c1 : index
      %637 = arith.select %636, %c0, %632 : index
      %extracted = tensor.extract %transposed_72[%635, %631, %637, %633] : tensor<?x2x?x32xf32>
      linalg.yield %extracted : f32
    } -> tensor<?x2x?x32xf32>
    cf.assert %400, "must have at most one inferred (negative) dimension"
    %reshape_85 = tensor.reshape %476(%from_elements_76) : (tensor<?x2x?x32xf32>, tensor<3xi64>) -> tensor<?x?x32xf32>
    %477 = arith.index_cast %474 : i64 to index
    %478 = arith.index_cast %475 : i64 to index
    %479 = arith.cmpi eq, %474, %404 : i64
    cf.assert %479, "mismatching contracting dimension"
    %480 = arith.cmpi eq, %475, %405 : i64
    cf.assert %480, "mismatching contracting dimension"
    %481 = tensor.empty(%477, %478) : tensor<?x?x32xf32>
    %482 = linalg.fill ins(%cst_0 : f32) outs(%481 : tensor<?x?x32xf32>) -> tensor<?x?x32xf32>
    %483 = linalg.batch_matmul ins(%reshape_84, %reshape_85 : tensor<?x?x?xf32>, tensor<?x?x32xf32>) outs(%482 : tensor<?x?x32xf32>) -> tensor<?x?x32xf32>
    %484 = arith.muli %422, %c32_i64 : i64
    %485 = arith.cmpi sle, %377, %c1_i64 : i64
    cf.assert %485, "must have at most one inferred (negative) dimension"
    %486 = arith.muli %474, %475 : i64
    %487 = arith.muli %486, %c32_i64 : i64
    %488 = arith.divsi %487, %484 : i64
    %489 = arith.select %19, %488, %5 : i64
    %490 = arith.select %375, %488, %371 : i64
    %491 = arith.select %375, %247, %109 : i64
    %492 = arith.cmpi sle, %491, %c1_i64 : i64
    cf.assert %492, "must have at most one inferred (negative) dimension"
    %493 = arith.muli %489, %c2_i64 : i64
    %494 = arith.muli %493, %490 : i64
    %495 = arith.muli %494, %c32_i64 : i64
    %496 = arith.divsi %495, %379 : i64
    %497 = arith.select %19, %496, %5 : i64
    %498 = arith.select %375, %496, %371 : i64
    %from_elements_86 = tensor.from_elements %497, %496, %498, %c32_i64 : tensor<4xi64>
    %reshape_87 = tensor.reshape %483(%from_elements_86) : (tensor<?x?x32xf32>, tensor<4xi64>) -> tensor<?x2x?x32xf32>
    %499 = arith.index_cast %497 : i64 to index
    %500 = arith.index_cast %498 : i64 to index
    %501 = tensor.empty(%499, %500) : tensor<?x?x2x32xf32>
    %transposed_88 = linalg.transpose ins(%reshape_87 : tensor<?x2x?x32xf32>) outs(%501 : tensor<?x?x2x32xf32>) permutation = [0, 2, 1, 3] 
    cf.assert %380, "must have at most one inferred (negative) dimension"
    %502 = arith.muli %497, %498 : i64
    %503 = arith.muli %502, %c64_i64 : i64
    %504 = arith.divsi %503, %376 : i64
    %505 = arith.select %19, %504, %5 : i64
    %506 = arith.select %375, %504, %371 : i64
    %from_elements_89 = tensor.from_elements %505, %506, %504 : tensor<3xi64>
    %reshape_90 = tensor.reshape %transposed_88(%from_elements_89) : (tensor<?x?x2x32xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %cast_91 = tensor.cast %reshape_90 : tensor<?x?x64xf32> to tensor<?x1x64xf32>
    %collapsed_92 = tensor.collapse_shape %cast_91 [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %507 = arith.index_cast %505 : i64 to index
    %508 = tensor.empty(%507) : tensor<?x64xf32>
    %509 = linalg.fill ins(%cst_0 : f32) outs(%508 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %510 = linalg.matmul ins(%collapsed_92, %arg18 : tensor<?x64xf32>, tensor<64x64xf32>) outs(%509 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %511 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg19, %510 : tensor<64xf32>, tensor<?x64xf32>) outs(%508 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x64xf32>
    %512 = arith.muli %376, %c64_i64 : i64
    cf.assert %485, "must have at most one inferred (negative) dimension"
    %513 = arith.muli %505, %c64_i64 : i64
    %514 = arith.divsi %513, %512 : i64
    %515 = arith.select %19, %514, %5 : i64
    %516 = arith.select %375, %514, %371 : i64
    %from_elements_93 = tensor.from_elements %515, %516, %c64_i64 : tensor<3xi64>
    %reshape_94 = tensor.reshape %511(%from_elements_93) : (tensor<?x64xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %517 = arith.index_cast %515 : i64 to index
    %518 = arith.index_cast %516 : i64 to index
    %519 = arith.cmpi eq, %517, %274 : index
    cf.assert %519, "mismatched size for broadcast"
    %520 = arith.cmpi eq, %518, %275 : index
    cf.assert %520, "mismatched size for broadcast"
    %521 = tensor.empty(%517, %518) : tensor<?x?x64xf32>
    %522 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%reshape_94, %346 : tensor<?x?x64xf32>, tensor<?x?x64xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %523 = tensor.empty(%517, %518) : tensor<?x?x64xf64>
    %524 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%522 : tensor<?x?x64xf32>) outs(%523 : tensor<?x?x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %630 = arith.extf %in : f32 to f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %525 = tensor.empty(%517, %518) : tensor<?x?x1xf64>
    %526 = linalg.fill ins(%cst : f64) outs(%525 : tensor<?x?x1xf64>) -> tensor<?x?x1xf64>
    %527 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%524 : tensor<?x?x64xf64>) outs(%526 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %528 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%527 : tensor<?x?x1xf64>) outs(%525 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %529 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%524, %528 : tensor<?x?x64xf64>, tensor<?x?x1xf64>) outs(%523 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.subf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %530 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%529, %529 : tensor<?x?x64xf64>, tensor<?x?x64xf64>) outs(%523 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.mulf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %531 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%530 : tensor<?x?x64xf64>) outs(%526 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %532 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%531 : tensor<?x?x1xf64>) outs(%525 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %533 = tensor.empty(%517, %518) : tensor<?x?x1xf32>
    %534 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%532 : tensor<?x?x1xf64>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %630 = arith.truncf %in : f64 to f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %535 = linalg.fill ins(%cst_0 : f32) outs(%533 : tensor<?x?x1xf32>) -> tensor<?x?x1xf32>
    %536 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%522 : tensor<?x?x64xf32>) outs(%535 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %537 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%536 : tensor<?x?x1xf32>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.divf %in, %cst_11 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %538 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%534 : tensor<?x?x1xf32>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_9 : f64 to f32
      %631 = arith.addf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x?x1xf32>
    %539 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%538 : tensor<?x?x1xf32>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.rsqrt %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %540 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%522, %537 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %541 = tensor.empty(%517) : tensor<?x1x64xf32>
    %542 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%540, %539 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%541 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %543 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%542, %arg20 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%541 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %544 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%543, %arg21 : tensor<?x1x64xf32>, tensor<64xf32>) outs(%541 : tensor<?x1x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x64xf32>
    %collapsed_95 = tensor.collapse_shape %544 [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %545 = arith.index_cast %515 : i64 to index
    %546 = tensor.empty(%545) : tensor<?x256xf32>
    %547 = linalg.fill ins(%cst_0 : f32) outs(%546 : tensor<?x256xf32>) -> tensor<?x256xf32>
    %548 = linalg.matmul ins(%collapsed_95, %arg22 : tensor<?x64xf32>, tensor<64x256xf32>) outs(%547 : tensor<?x256xf32>) -> tensor<?x256xf32>
    %549 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg23, %548 : tensor<256xf32>, tensor<?x256xf32>) outs(%546 : tensor<?x256xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x256xf32>
    %550 = arith.muli %106, %516 : i64
    %551 = arith.cmpi slt, %516, %c0_i64 : i64
    %552 = arith.select %551, %106, %550 : i64
    %553 = arith.select %551, %109, %107 : i64
    %554 = arith.muli %552, %c256_i64 : i64
    %555 = arith.cmpi sle, %553, %c1_i64 : i64
    cf.assert %555, "must have at most one inferred (negative) dimension"
    %556 = arith.muli %515, %c256_i64 : i64
    %557 = arith.divsi %556, %554 : i64
    %558 = arith.select %19, %557, %5 : i64
    %559 = arith.select %551, %557, %516 : i64
    %from_elements_96 = tensor.from_elements %558, %559, %c256_i64 : tensor<3xi64>
    %reshape_97 = tensor.reshape %549(%from_elements_96) : (tensor<?x256xf32>, tensor<3xi64>) -> tensor<?x?x256xf32>
    %560 = arith.index_cast %558 : i64 to index
    %561 = tensor.empty(%560) : tensor<?x1x256xf32>
    %cast_98 = tensor.cast %reshape_97 : tensor<?x?x256xf32> to tensor<?x1x256xf32>
    %562 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cast_98 : tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.mulf %in, %cst_12 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %563 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cast_98 : tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.fpowi %in, %c3_i64 : f32, i64
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %564 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%563 : tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_6 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x1x256xf32>
    %565 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%cast_98, %564 : tensor<?x1x256xf32>, tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %566 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%565 : tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_5 : f64 to f32
      %631 = arith.mulf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x1x256xf32>
    %567 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%566 : tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.tanh %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %568 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%567 : tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %cst_13 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %569 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%562, %568 : tensor<?x1x256xf32>, tensor<?x1x256xf32>) outs(%561 : tensor<?x1x256xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x1x256xf32>
    %collapsed_99 = tensor.collapse_shape %569 [[0], [1, 2]] : tensor<?x1x256xf32> into tensor<?x256xf32>
    %570 = arith.index_cast %558 : i64 to index
    %571 = tensor.empty(%570) : tensor<?x64xf32>
    %572 = linalg.fill ins(%cst_0 : f32) outs(%571 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %573 = linalg.matmul ins(%collapsed_99, %arg24 : tensor<?x256xf32>, tensor<256x64xf32>) outs(%572 : tensor<?x64xf32>) -> tensor<?x64xf32>
    %574 = linalg.generic {indexing_maps = [#map4, #map5, #map5], iterator_types = ["parallel", "parallel"]} ins(%arg25, %573 : tensor<64xf32>, tensor<?x64xf32>) outs(%571 : tensor<?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x64xf32>
    %575 = arith.muli %106, %559 : i64
    %576 = arith.cmpi slt, %559, %c0_i64 : i64
    %577 = arith.select %576, %106, %575 : i64
    %578 = arith.select %576, %109, %107 : i64
    %579 = arith.muli %577, %c64_i64 : i64
    %580 = arith.cmpi sle, %578, %c1_i64 : i64
    cf.assert %580, "must have at most one inferred (negative) dimension"
    %581 = arith.muli %558, %c64_i64 : i64
    %582 = arith.divsi %581, %579 : i64
    %583 = arith.select %19, %582, %5 : i64
    %584 = arith.select %576, %582, %559 : i64
    %from_elements_100 = tensor.from_elements %583, %584, %c64_i64 : tensor<3xi64>
    %reshape_101 = tensor.reshape %574(%from_elements_100) : (tensor<?x64xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %585 = arith.index_cast %583 : i64 to index
    %586 = arith.cmpi eq, %517, %585 : index
    cf.assert %586, "mismatched size for broadcast"
    %587 = arith.index_cast %584 : i64 to index
    %588 = arith.cmpi eq, %518, %587 : index
    cf.assert %588, "mismatched size for broadcast"
    %589 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%522, %reshape_101 : tensor<?x?x64xf32>, tensor<?x?x64xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %590 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%589 : tensor<?x?x64xf32>) outs(%523 : tensor<?x?x64xf64>) {
    ^bb0(%in: f32, %out: f64):
      %630 = arith.extf %in : f32 to f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %591 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%590 : tensor<?x?x64xf64>) outs(%526 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %592 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%591 : tensor<?x?x1xf64>) outs(%525 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %593 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%590, %592 : tensor<?x?x64xf64>, tensor<?x?x1xf64>) outs(%523 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.subf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %594 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%593, %593 : tensor<?x?x64xf64>, tensor<?x?x64xf64>) outs(%523 : tensor<?x?x64xf64>) {
    ^bb0(%in: f64, %in_109: f64, %out: f64):
      %630 = arith.mulf %in, %in_109 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x64xf64>
    %595 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%594 : tensor<?x?x64xf64>) outs(%526 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.addf %in, %out : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %596 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%595 : tensor<?x?x1xf64>) outs(%525 : tensor<?x?x1xf64>) {
    ^bb0(%in: f64, %out: f64):
      %630 = arith.divf %in, %cst_10 : f64
      linalg.yield %630 : f64
    } -> tensor<?x?x1xf64>
    %597 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%596 : tensor<?x?x1xf64>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f64, %out: f32):
      %630 = arith.truncf %in : f64 to f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %598 = linalg.generic {indexing_maps = [#map1, #map14], iterator_types = ["parallel", "parallel", "reduction"]} ins(%589 : tensor<?x?x64xf32>) outs(%535 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.addf %in, %out : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %599 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%598 : tensor<?x?x1xf32>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.divf %in, %cst_11 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %600 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%597 : tensor<?x?x1xf32>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = arith.truncf %cst_9 : f64 to f32
      %631 = arith.addf %in, %630 : f32
      linalg.yield %631 : f32
    } -> tensor<?x?x1xf32>
    %601 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%600 : tensor<?x?x1xf32>) outs(%533 : tensor<?x?x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %630 = math.rsqrt %in : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x1xf32>
    %602 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%589, %599 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.subf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %603 = linalg.generic {indexing_maps = [#map1, #map14, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%602, %601 : tensor<?x?x64xf32>, tensor<?x?x1xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %604 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%603, %arg26 : tensor<?x?x64xf32>, tensor<64xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.mulf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %605 = linalg.generic {indexing_maps = [#map1, #map15, #map1], iterator_types = ["parallel", "parallel", "parallel"]} ins(%604, %arg27 : tensor<?x?x64xf32>, tensor<64xf32>) outs(%521 : tensor<?x?x64xf32>) {
    ^bb0(%in: f32, %in_109: f32, %out: f32):
      %630 = arith.addf %in, %in_109 : f32
      linalg.yield %630 : f32
    } -> tensor<?x?x64xf32>
    %606 = arith.muli %2, %c64_i64 : i64
    cf.assert %4, "must have at most one inferred (negative) dimension"
    %607 = arith.muli %515, %516 : i64
    %608 = arith.muli %607, %c64_i64 : i64
    %609 = arith.divsi %608, %606 : i64
    %610 = arith.select %1, %609, %0 : i64
    %from_elements_102 = tensor.from_elements %609, %610, %c64_i64 : tensor<3xi64>
    %reshape_103 = tensor.reshape %605(%from_elements_102) : (tensor<?x?x64xf32>, tensor<3xi64>) -> tensor<?x?x64xf32>
    %611 = tensor.empty() : tensor<64x128xf32>
    %transposed_104 = linalg.transpose ins(%arg0 : tensor<128x64xf32>) outs(%611 : tensor<64x128xf32>) permutation = [1, 0] 
    %cast_105 = tensor.cast %reshape_103 : tensor<?x?x64xf32> to tensor<?x1x64xf32>
    %collapsed_106 = tensor.collapse_shape %cast_105 [[0], [1, 2]] : tensor<?x1x64xf32> into tensor<?x64xf32>
    %612 = arith.index_cast %609 : i64 to index
    %613 = tensor.empty(%612) : tensor<?x128xf32>
    %614 = linalg.fill ins(%cst_0 : f32) outs(%613 : tensor<?x128xf32>) -> tensor<?x128xf32>
    %615 = linalg.matmul ins(%collapsed_106, %transposed_104 : tensor<?x64xf32>, tensor<64x128xf32>) outs(%614 : tensor<?x128xf32>) -> tensor<?x128xf32>
    %616 = arith.cmpi slt, %609, %c0_i64 : i64
    %617 = arith.select %616, %c1_i64, %609 : i64
    %618 = arith.extui %616 : i1 to i64
    %619 = arith.muli %617, %610 : i64
    %620 = arith.addi %618, %c1_i64 : i64
    %621 = arith.cmpi slt, %610, %c0_i64 : i64
    %622 = arith.select %621, %617, %619 : i64
    %623 = arith.select %621, %620, %618 : i64
    %624 = arith.muli %622, %c128_i64 : i64
    %625 = arith.cmpi sle, %623, %c1_i64 : i64
    cf.assert %625, "must have at most one inferred (negative) dimension"
    %626 = arith.muli %609, %c128_i64 : i64
    %627 = arith.divsi %626, %624 : i64
    %628 = arith.select %616, %627, %609 : i64
    %629 = arith.select %621, %627, %610 : i64
    %from_elements_107 = tensor.from_elements %628, %629, %c128_i64 : tensor<3xi64>
    %reshape_108 = tensor.reshape %615(%from_elements_107) : (tensor<?x128xf32>, tensor<3xi64>) -> tensor<?x?x128xf32>
    return %reshape_108 : tensor<?x?x128xf32>
  }
}

