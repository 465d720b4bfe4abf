#map = affine_map<(d0) -> (d0)>
#map1 = affine_map<(d0, d1) -> (d0, d1)>
#map2 = affine_map<(d0, d1) -> (d1)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map4 = affine_map<(d0, d1) -> (0, d1)>
#map5 = affine_map<(d0, d1) -> (d0, 0)>
#map6 = affine_map<(d0, d1) -> ()>
#map7 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map8 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map9 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
#map10 = affine_map<(d0, d1, d2) -> (d1, d2)>
#map11 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
module {
  func.func @main(%arg0: tensor<2x5x16xbf16>) -> tensor<2x5x16xbf16> {
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %true = arith.constant true
    %cst_1 = arith.constant dense<0.000000e+00> : tensor<2x2x5x5xf32>
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_3 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_4 = arith.constant dense<true> : tensor<5x5xi1>
    %cst_5 = arith.constant dense_resource<torch_tensor_16_16_torch.bfloat16> : tensor<16x16xbf16>
    %cst_6 = arith.constant 0xFFF0000000000000 : f64
    %cst_7 = arith.constant 0.59460355750136051 : f64
    %cst_8 = arith.constant dense_resource<torch_tensor_48_torch.bfloat16> : tensor<48xbf16>
    %cst_9 = arith.constant dense_resource<torch_tensor_48_16_torch.bfloat16> : tensor<48x16xbf16>
    %collapsed = tensor.collapse_shape %arg0 [[0, 1], [2]] : tensor<2x5x16xbf16> into tensor<10x16xbf16>
    %0 = tensor.empty() : tensor<16x48xbf16>
    %transposed = linalg.transpose ins(%cst_9 : tensor<48x16xbf16>) outs(%0 : tensor<16x48xbf16>) permutation = [1, 0] 
    %1 = tensor.empty() : tensor<48xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel"]} ins(%cst_8 : tensor<48xbf16>) outs(%1 : tensor<48xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %66 = arith.extf %in : bf16 to f32
      linalg.yield %66 : f32
    } -> tensor<48xf32>
    %3 = tensor.empty() : tensor<10x16xf32>
    %4 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%collapsed : tensor<10x16xbf16>) outs(%3 : tensor<10x16xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %66 = arith.extf %in : bf16 to f32
      linalg.yield %66 : f32
    } -> tensor<10x16xf32>
    %5 = tensor.empty() : tensor<16x48xf32>
    %6 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%transposed : tensor<16x48xbf16>) outs(%5 : tensor<16x48xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %66 = arith.extf %in : bf16 to f32
      linalg.yield %66 : f32
    } -> tensor<16x48xf32>
    %7 = tensor.empty() : tensor<10x48xf32>
    %8 = linalg.fill ins(%cst : f32) outs(%7 : tensor<10x48xf32>) -> tensor<10x48xf32>
    %9 = linalg.matmul ins(%4, %6 : tensor<10x16xf32>, tensor<16x48xf32>) outs(%8 : tensor<10x48xf32>) -> tensor<10x48xf32>
    %10 = linalg.generic {indexing_maps = [#map2, #map1], iterator_types = ["parallel", "parallel"]} ins(%2 : tensor<48xf32>) outs(%7 : tensor<10x48xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<10x48xf32>
    %11 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%9, %10 : tensor<10x48xf32>, tensor<10x48xf32>) outs(%7 : tensor<10x48xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %66 = arith.addf %in, %in_31 : f32
      linalg.yield %66 : f32
    } -> tensor<10x48xf32>
    %12 = tensor.empty() : tensor<10x48xbf16>
    %13 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%11 : tensor<10x48xf32>) outs(%12 : tensor<10x48xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %66 = arith.truncf %in : f32 to bf16
      linalg.yield %66 : bf16
    } -> tensor<10x48xbf16>
    %expanded = tensor.expand_shape %13 [[0, 1], [2]] output_shape [2, 5, 48] : tensor<10x48xbf16> into tensor<2x5x48xbf16>
    %extracted_slice = tensor.extract_slice %expanded[0, 0, 0] [2, 5, 16] [1, 1, 1] : tensor<2x5x48xbf16> to tensor<2x5x16xbf16>
    %extracted_slice_10 = tensor.extract_slice %expanded[0, 0, 16] [2, 5, 16] [1, 1, 1] : tensor<2x5x48xbf16> to tensor<2x5x16xbf16>
    %extracted_slice_11 = tensor.extract_slice %expanded[0, 0, 32] [2, 5, 16] [1, 1, 1] : tensor<2x5x48xbf16> to tensor<2x5x16xbf16>
    %expanded_12 = tensor.expand_shape %extracted_slice [[0], [1], [2, 3]] output_shape [2, 5, 2, 8] : tensor<2x5x16xbf16> into tensor<2x5x2x8xbf16>
    %14 = tensor.empty() : tensor<2x2x5x8xbf16>
    %transposed_13 = linalg.transpose ins(%expanded_12 : tensor<2x5x2x8xbf16>) outs(%14 : tensor<2x2x5x8xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_14 = tensor.expand_shape %extracted_slice_10 [[0], [1], [2, 3]] output_shape [2, 5, 2, 8] : tensor<2x5x16xbf16> into tensor<2x5x2x8xbf16>
    %transposed_15 = linalg.transpose ins(%expanded_14 : tensor<2x5x2x8xbf16>) outs(%14 : tensor<2x2x5x8xbf16>) permutation = [0, 2, 1, 3] 
    %expanded_16 = tensor.expand_shape %extracted_slice_11 [[0], [1], [2, 3]] output_shape [2, 5, 2, 8] : tensor<2x5x16xbf16> into tensor<2x5x2x8xbf16>
    %transposed_17 = linalg.transpose ins(%expanded_16 : tensor<2x5x2x8xbf16>) outs(%14 : tensor<2x2x5x8xbf16>) permutation = [0, 2, 1, 3] 
    %15 = tensor.empty() : tensor<2x2x5x8xf32>
    %16 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_13 : tensor<2x2x5x8xbf16>) outs(%15 : tensor<2x2x5x8xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %66 = arith.extf %in : bf16 to f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x8xf32>
    %17 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_15 : tensor<2x2x5x8xbf16>) outs(%15 : tensor<2x2x5x8xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %66 = arith.extf %in : bf16 to f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x8xf32>
    %18 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_17 : tensor<2x2x5x8xbf16>) outs(%15 : tensor<2x2x5x8xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %66 = arith.extf %in : bf16 to f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x8xf32>
    %19 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%16 : tensor<2x2x5x8xf32>) outs(%15 : tensor<2x2x5x8xf32>) {
    ^bb0(%in: f32, %out: f32):
      %66 = arith.truncf %cst_7 : f64 to f32
      %67 = arith.mulf %in, %66 : f32
      linalg.yield %67 : f32
    } -> tensor<2x2x5x8xf32>
    %20 = tensor.empty() : tensor<5xi64>
    %21 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel"]} outs(%20 : tensor<5xi64>) {
    ^bb0(%out: i64):
      %66 = linalg.index 0 : index
      %67 = arith.index_cast %66 : index to i64
      linalg.yield %67 : i64
    } -> tensor<5xi64>
    %expanded_18 = tensor.expand_shape %21 [[0, 1]] output_shape [1, 5] : tensor<5xi64> into tensor<1x5xi64>
    %expanded_19 = tensor.expand_shape %21 [[0, 1]] output_shape [5, 1] : tensor<5xi64> into tensor<5x1xi64>
    %22 = tensor.empty() : tensor<5x5xi64>
    %23 = linalg.generic {indexing_maps = [#map4, #map5, #map1], iterator_types = ["parallel", "parallel"]} ins(%expanded_18, %expanded_19 : tensor<1x5xi64>, tensor<5x1xi64>) outs(%22 : tensor<5x5xi64>) {
    ^bb0(%in: i64, %in_31: i64, %out: i64):
      %66 = arith.subi %in, %in_31 : i64
      linalg.yield %66 : i64
    } -> tensor<5x5xi64>
    %24 = tensor.empty() : tensor<5x5xi1>
    %25 = linalg.generic {indexing_maps = [#map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%23 : tensor<5x5xi64>) outs(%24 : tensor<5x5xi1>) {
    ^bb0(%in: i64, %out: i1):
      %66 = arith.cmpi sle, %in, %c0_i64 : i64
      linalg.yield %66 : i1
    } -> tensor<5x5xi1>
    %26 = linalg.generic {indexing_maps = [#map1, #map1, #map1], iterator_types = ["parallel", "parallel"]} ins(%25, %cst_4 : tensor<5x5xi1>, tensor<5x5xi1>) outs(%24 : tensor<5x5xi1>) {
    ^bb0(%in: i1, %in_31: i1, %out: i1):
      %66 = arith.andi %in, %in_31 : i1
      linalg.yield %66 : i1
    } -> tensor<5x5xi1>
    %27 = tensor.empty() : tensor<5x5xf32>
    %28 = linalg.generic {indexing_maps = [#map1, #map6, #map6, #map1], iterator_types = ["parallel", "parallel"]} ins(%26, %cst_2, %cst_3 : tensor<5x5xi1>, tensor<f32>, tensor<f32>) outs(%27 : tensor<5x5xf32>) {
    ^bb0(%in: i1, %in_31: f32, %in_32: f32, %out: f32):
      %66 = arith.select %in, %in_31, %in_32 : f32
      linalg.yield %66 : f32
    } -> tensor<5x5xf32>
    %29 = tensor.empty() : tensor<2x2x8x5xf32>
    %transposed_20 = linalg.transpose ins(%17 : tensor<2x2x5x8xf32>) outs(%29 : tensor<2x2x8x5xf32>) permutation = [0, 1, 3, 2] 
    %30 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_20 : tensor<2x2x8x5xf32>) outs(%29 : tensor<2x2x8x5xf32>) {
    ^bb0(%in: f32, %out: f32):
      %66 = arith.truncf %cst_7 : f64 to f32
      %67 = arith.mulf %in, %66 : f32
      linalg.yield %67 : f32
    } -> tensor<2x2x8x5xf32>
    %collapsed_21 = tensor.collapse_shape %19 [[0, 1], [2], [3]] : tensor<2x2x5x8xf32> into tensor<4x5x8xf32>
    %collapsed_22 = tensor.collapse_shape %30 [[0, 1], [2], [3]] : tensor<2x2x8x5xf32> into tensor<4x8x5xf32>
    %31 = tensor.empty() : tensor<4x5x5xf32>
    %32 = linalg.fill ins(%cst : f32) outs(%31 : tensor<4x5x5xf32>) -> tensor<4x5x5xf32>
    %33 = linalg.batch_matmul ins(%collapsed_21, %collapsed_22 : tensor<4x5x8xf32>, tensor<4x8x5xf32>) outs(%32 : tensor<4x5x5xf32>) -> tensor<4x5x5xf32>
    %expanded_23 = tensor.expand_shape %33 [[0, 1], [2], [3]] output_shape [2, 2, 5, 5] : tensor<4x5x5xf32> into tensor<2x2x5x5xf32>
    %34 = tensor.empty() : tensor<2x2x5x5xf32>
    %35 = linalg.generic {indexing_maps = [#map3, #map7, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_23, %28 : tensor<2x2x5x5xf32>, tensor<5x5xf32>) outs(%34 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %66 = arith.addf %in, %in_31 : f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x5xf32>
    %36 = tensor.empty() : tensor<2x2x5xi64>
    %37 = linalg.fill ins(%c0_i64 : i64) outs(%36 : tensor<2x2x5xi64>) -> tensor<2x2x5xi64>
    %38 = tensor.empty() : tensor<2x2x5xf32>
    %39 = linalg.fill ins(%cst_0 : f32) outs(%38 : tensor<2x2x5xf32>) -> tensor<2x2x5xf32>
    %40:2 = linalg.generic {indexing_maps = [#map3, #map8, #map8], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%35 : tensor<2x2x5x5xf32>) outs(%39, %37 : tensor<2x2x5xf32>, tensor<2x2x5xi64>) {
    ^bb0(%in: f32, %out: f32, %out_31: i64):
      %66 = linalg.index 3 : index
      %67 = arith.index_cast %66 : index to i64
      %68 = arith.maximumf %in, %out : f32
      %69 = arith.cmpf ogt, %in, %out : f32
      %70 = arith.select %69, %67, %out_31 : i64
      linalg.yield %68, %70 : f32, i64
    } -> (tensor<2x2x5xf32>, tensor<2x2x5xi64>)
    %expanded_24 = tensor.expand_shape %40#0 [[0], [1], [2, 3]] output_shape [2, 2, 5, 1] : tensor<2x2x5xf32> into tensor<2x2x5x1xf32>
    %41 = linalg.generic {indexing_maps = [#map3, #map9, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%35, %expanded_24 : tensor<2x2x5x5xf32>, tensor<2x2x5x1xf32>) outs(%34 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %66 = arith.subf %in, %in_31 : f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x5xf32>
    %42 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%41 : tensor<2x2x5x5xf32>) outs(%34 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %out: f32):
      %66 = math.exp %in : f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x5xf32>
    %43 = tensor.empty() : tensor<2x2x5x1xf32>
    %44 = linalg.fill ins(%cst : f32) outs(%43 : tensor<2x2x5x1xf32>) -> tensor<2x2x5x1xf32>
    %45 = linalg.generic {indexing_maps = [#map3, #map9], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%42 : tensor<2x2x5x5xf32>) outs(%44 : tensor<2x2x5x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %66 = arith.addf %in, %out : f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x1xf32>
    %46 = linalg.generic {indexing_maps = [#map3, #map9, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%42, %45 : tensor<2x2x5x5xf32>, tensor<2x2x5x1xf32>) outs(%34 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: f32, %in_31: f32, %out: f32):
      %66 = arith.divf %in, %in_31 : f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x5xf32>
    %47 = tensor.empty() : tensor<2x2x5x5xi1>
    %48 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%35 : tensor<2x2x5x5xf32>) outs(%47 : tensor<2x2x5x5xi1>) {
    ^bb0(%in: f32, %out: i1):
      %66 = arith.extf %in : f32 to f64
      %67 = arith.cmpf oeq, %66, %cst_6 : f64
      linalg.yield %67 : i1
    } -> tensor<2x2x5x5xi1>
    %49 = tensor.empty() : tensor<2x2x5x1xi1>
    %50 = linalg.fill ins(%true : i1) outs(%49 : tensor<2x2x5x1xi1>) -> tensor<2x2x5x1xi1>
    %51 = linalg.generic {indexing_maps = [#map3, #map9], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%48 : tensor<2x2x5x5xi1>) outs(%50 : tensor<2x2x5x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %66 = arith.andi %in, %out : i1
      linalg.yield %66 : i1
    } -> tensor<2x2x5x1xi1>
    %52 = linalg.generic {indexing_maps = [#map9, #map3, #map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%51, %cst_1, %46 : tensor<2x2x5x1xi1>, tensor<2x2x5x5xf32>, tensor<2x2x5x5xf32>) outs(%34 : tensor<2x2x5x5xf32>) {
    ^bb0(%in: i1, %in_31: f32, %in_32: f32, %out: f32):
      %66 = arith.select %in, %in_31, %in_32 : f32
      linalg.yield %66 : f32
    } -> tensor<2x2x5x5xf32>
    %collapsed_25 = tensor.collapse_shape %52 [[0, 1], [2], [3]] : tensor<2x2x5x5xf32> into tensor<4x5x5xf32>
    %collapsed_26 = tensor.collapse_shape %18 [[0, 1], [2], [3]] : tensor<2x2x5x8xf32> into tensor<4x5x8xf32>
    %53 = tensor.empty() : tensor<4x5x8xf32>
    %54 = linalg.fill ins(%cst : f32) outs(%53 : tensor<4x5x8xf32>) -> tensor<4x5x8xf32>
    %55 = linalg.batch_matmul ins(%collapsed_25, %collapsed_26 : tensor<4x5x5xf32>, tensor<4x5x8xf32>) outs(%54 : tensor<4x5x8xf32>) -> tensor<4x5x8xf32>
    %expanded_27 = tensor.expand_shape %55 [[0, 1], [2], [3]] output_shape [2, 2, 5, 8] : tensor<4x5x8xf32> into tensor<2x2x5x8xf32>
    %56 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_27 : tensor<2x2x5x8xf32>) outs(%14 : tensor<2x2x5x8xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %66 = arith.truncf %in : f32 to bf16
      linalg.yield %66 : bf16
    } -> tensor<2x2x5x8xbf16>
    %57 = tensor.empty() : tensor<2x5x2x8xbf16>
    %transposed_28 = linalg.transpose ins(%56 : tensor<2x2x5x8xbf16>) outs(%57 : tensor<2x5x2x8xbf16>) permutation = [0, 2, 1, 3] 
    %collapsed_29 = tensor.collapse_shape %transposed_28 [[0], [1], [2, 3]] : tensor<2x5x2x8xbf16> into tensor<2x5x16xbf16>
    %58 = tensor.empty() : tensor<16x16xbf16>
    %transposed_30 = linalg.transpose ins(%cst_5 : tensor<16x16xbf16>) outs(%58 : tensor<16x16xbf16>) permutation = [1, 0] 
    %59 = tensor.empty() : tensor<2x16x16xbf16>
    %60 = linalg.generic {indexing_maps = [#map10, #map11], iterator_types = ["parallel", "parallel", "parallel"]} ins(%transposed_30 : tensor<16x16xbf16>) outs(%59 : tensor<2x16x16xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      linalg.yield %in : bf16
    } -> tensor<2x16x16xbf16>
    %61 = tensor.empty() : tensor<2x5x16xf32>
    %62 = linalg.fill ins(%cst : f32) outs(%61 : tensor<2x5x16xf32>) -> tensor<2x5x16xf32>
    %63 = linalg.batch_matmul ins(%collapsed_29, %60 : tensor<2x5x16xbf16>, tensor<2x16x16xbf16>) outs(%62 : tensor<2x5x16xf32>) -> tensor<2x5x16xf32>
    %64 = tensor.empty() : tensor<2x5x16xbf16>
    %65 = linalg.generic {indexing_maps = [#map11, #map11], iterator_types = ["parallel", "parallel", "parallel"]} ins(%63 : tensor<2x5x16xf32>) outs(%64 : tensor<2x5x16xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %66 = arith.truncf %in : f32 to bf16
      linalg.yield %66 : bf16
    } -> tensor<2x5x16xbf16>
    return %65 : tensor<2x5x16xbf16>
  }
}

{-#
  dialect_resources: {
    builtin: {
      torch_tensor_16_16_torch.bfloat16: "0x02000000CABD553E87BCE83D7E3E9DBD0B3E92BD16BD2EBDCCBAC1BD703D1A3C223E4FBDCD3CBEBD56BECF3D033DCDBDADBD863D39BD273E683CC13DDF3D7BBDDE3D3D3E3C3C483D153C313ED8BD08BEDF3D5FBE833BEBBD293E6EBE1B3E7D3E4F3D88BC7C3EDBBDA4BCE0BD0DBD5F3D093D41BD80BE523CF3BB1A3D443E793E18BE7FBCCDBD6CBE3ABE703E153E0A3E0E3E4BBED73C6E3E0FBE643E873D343EDBBDEC3D63BE82BCAB3D9A3D563E7C3E693E2C3E343E04BD47BEBEBDE6BC0ABE033EB43D253D773D613EBA3D60BE3ABEE23D0C3DFA3D80BE6CBE1D3E243E68BEC23D48BE423EA13D7D3E7CBE76BE2D3E633E1D3E2A3E58BE393E72BE653D28BECBBD353DC9BD22BD73BE71BEC63DD9BD1CBECABD51BE4DBE193E023E083D0CBEAA3D383C37BE5C3D693E7CBE7FBE033D413E1CBE613D343E9E3D5E3D7F3E273E10BEB13C033E623E7FBE0B3E95BD7BBE633D0BBE113D26BE41BEAEBCACBD163EB13C483E403DA5BD2D3E603C403DA5BD6B3A45BDAEBC48BECABA54BE5CBD143E32BE2DBE7ABD8CBD2D3D2A3D023E30BE91BC0F3E5D3E95BC14BE933D123E20BE15BEE23D8FBC72BE14BED03DAEBD313E4A3E153DA2BCA3BD4FBC3A3D44BE75BD55BE1D3E23BE6A3E84BD13BEF63D193D313ED63D77BE223E41BDE2BD233E3B3E61BEB9BC523EC63D583EAFBD0DBE5C3ED53D763ED6BD24BEF0BC71BEC93D3D3E763DCABC",
      torch_tensor_48_torch.bfloat16: "0x0200000044BE96BDA83D60BE0C3E053E1F3E23BE7F3E18BE803E76BE64BE1D3ED63C6C3C0EBED7BD96BD79BE553C353D5EB9A53D733E883DBBBDD3BD24BE31BE25BD35BDE43DDBBD4C3E34BE3A3A663E7F3E14BE363DF23CF0BDB1BD8B3D32BE293DDE3D",
      torch_tensor_48_16_torch.bfloat16: "0x02000000F5BA093E53BE3CBEC5BD893DA2BB4B3EB6BC873D9BBD49BD75BE2ABED3BD183CCA3D1A3E2EBEDFBDBA3D553E53BD403E25BDD93C683E6DBE21BE82BDC8BD5D3E26BEECBD33BE70BE15BE5C3EE43DF83D573C03BE2D3D6FBE39BE04BE223E163EE3BD14BC243E7E3ECB3D0A3D2C3E17BE3F3D46BE31BE04BEE83DCE3D18BE9B3D0D3E01BD1C3C6D3D1F3E763E45BEBCBDC93D543E5F3E623E4C3D5FBEBC3C20BE6FBE633E433E7FBE403D2DBD29BDEABDC53D18BEBC3D013E373EBF3D7DBE26BE003E563D48BE13BE713E2C3EDFBD81BD74BE93BB41BE45BE62BC1A3DD2BD183E1CBE683E2F3E58BE7FBD393C153D733DC93D753CFABDF23D76BE18BE80BDF9BDB3BD52BE5ABD5B3D27BE52BC373ED3BCE43BB1BC4F3D233E723E233E733E94BC66BEF3BD2E3ED4BAFEBD44BE70BE58BE50BD0C3E0A3E77BE203E48BE58BDD0BD45BD49BD66BE5DBE20BD543BE9BDC13D66BE8ABC613ED1BD673EB93D67BE223EECBCE5BD4D3E4FBEDC3C56BD373E8F3DF63DB53D76BD57BD53BE0B3E4B3E2F3E35BE373C34BE0DBE15BEAF3D19BEB3BB2C3C253E42BE30BE15BE333EB8BD583EB93D023DF4BA4ABD003D6ABDE6BA033D48BE06BE4F3E50BE93BC7D3EB93DE83B5EBEFE3D36BE91BDACBD18BD333B533E003D653E1D3E22BEE63D35BED9BD973DA93D403EA5BDD239043E78BE393E54BE623B2EBD07BE073D543E96BD18BEBDBD7EBEE73DF6BD2BBE13BE133E083E443EBA3DABBD8FBD973D523E8B3DF2BDF1BD72BE5D3D10BE64BE603E26BEE9BC933D023C2CBE4FBE4C3E273D543EACBD973D6ABD36BC1CBEAD3DA23DA9BB66BD1EBE313E3FBED23DACBDF7BD383D05BE6C3D493D3EBE2A3DDA3DCB3D01BD52BE1EBDB23DBBBDC23D2A3E06BE223BD43DA13CAB3C003D49BEA13C313E673E163E093DEF3DF9BD54BE5CBE7F3E233E31BEC83D413E803E603E463E6BBDB4BD523E0F3E1ABE663EF73D0C3E20BE933DB3BD483E38BDC73D363DDA3DAEBDFA3D33BE673D2DBE7DBE4EBE4A3E0B3E703E4D3E65BE2FBE25BD26BE323E42BEFABD77BE11BE533E523E373E463E643E83BDE13D643EA93D803E053E1F3EB3BDF63DEB3C75BD10BE10BE45BE2C3E363EE9BC14BE463E243E983CF2BD6B3ED13D42BE753E423EBBBD103E11BE20BD593E293C35BEABBD8BBD46BDC43C6D3E5B3C1EBE523CF53DFE3D6ABE37BD3EBEDABDB83D36BEBE3D593E863C2BBEB7BD603D43BEFE3D68BE76BE79BE50BD2C3E72BE553ECDBD963D3B3C67BE543E0A3E7E3E013E29BE563E5C3CF33D4DBE93BD7BBEC7BD5D3D49BEA33D093E0F3D2BBE46BE9EBDE13D7D3E133EE7BCB43D7BBE5BBEEF3D11BEF63D35BEFEBD53BE063ED1BC453E1E3E0E3E043C9EBD5FBD083DFE3D33BE573EDFBC57BE0BBE633E6A3E6DBE353E003E183E593E0ABEA23DD23D97BDAB3D93BD1E3E8EBDBFBD813DB63DFABDB53C143ECCBC9C3D77BDB33D39BE17BE02BE6B3E8ABD33BAF8BD803E7A3E41BE50BE42BE9EBA83BD28BEB8BD413D06BE633D6BBDF8BD0D3D523E2DBE3E3CBDBD7B3E73BE75BE7C3E22BE443DB1BC58BD65BD233E443C79BE17BEAFBD013E26BE713E64BD38BD493E013E593E143E9BBD2ABE98BC543EACBD6DBED23D793E92BD54BE68BE803D9BBC01BE4F3DC23D4C3E473E19BD62BE67BE6F3EE23DDF3D5DBE6D3E733E673E58BEC1BD30BE723EDCBDEABD063EEDBDFCBDB3BCC5BC47BE553EE2BDB63D5F3E013E113D5A3E0A3DEDBD723E723D7ABE92BD2EBE603E29BD69BE81BC213E853DA23DBE3CBF3D79BDCCBD6FBE41BEDE3D18BE133DA33D913C26BE753E15BE533E4CBE76BD0B3ED1BD573E30BE57BEE7BD263D6C3EF4BDB73D80BD5EBD3C3E46BEDA3C713E0DBD473E9EBD4E3E78BE14BD34BDA63DC93D453E19BD22BC2F3E8BBD603E2ABEDEBC5CBCE43D2F3E22BD54BEFE3D993DCE3D1EBE253E723EB23C6FBE343E3EBE6B3D153DF0BDB23D65BE693D22BEDDBC043D5A3EF4BD243E02BDF3BD5FBE6BBE7A3E7FBD4D3C8B3D2E3E5A3E503E3EBE24BD17BE12BE733D703E4DBE1B3E05BE47BD4B3E68BDBA3C33BE5A3E04BD3BBE963D36BE4BBE7A3C4B3E91BDF13D5C3E2A3E06BEE1BCA1BD4EBED938413E583EBF3C693DDEBD413ED5BD32BE1E3D193E67BE673EB83D33BE5DBD5E3E"
    }
  }
#-}
