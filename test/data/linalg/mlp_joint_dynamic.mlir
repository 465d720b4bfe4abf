#loc = loc(unknown)
#loc1 = loc("fp8.forward")
#loc2 = loc("fp8.backward")
#map = affine_map<()[s0] -> (s0 * 8)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d2)>
#map2 = affine_map<(d0, d1, d2) -> (d2, d1)>
#map3 = affine_map<(d0, d1, d2) -> (d0, d1)>
#map4 = affine_map<(d0, d1) -> (d0, d1)>
#map5 = affine_map<(d0, d1) -> (d1)>
#map6 = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map7 = affine_map<(d0, d1, d2) -> ()>
#map8 = affine_map<() -> ()>
#map9 = affine_map<(d0, d1) -> (0, d1)>
"builtin.module"() ({
  "func.func"() <{arg_attrs = [{fp8.name = "params.0.weight"}, {fp8.name = "params.0.bias"}, {fp8.name = "params.2.weight"}, {fp8.name = "params.2.bias"}, {fp8.name = "inputs.0"}], function_type = (tensor<64x32xbf16>, tensor<64xbf16>, tensor<48x64xbf16>, tensor<48xbf16>, tensor<?x8x32xbf16>) -> (tensor<bf16>, tensor<64x32xbf16>, tensor<64xbf16>, tensor<48x64xbf16>, tensor<48xbf16>), res_attrs = [{fp8.name = "loss"}, {fp8.name = "grads.0.weight"}, {fp8.name = "grads.0.bias"}, {fp8.name = "grads.2.weight"}, {fp8.name = "grads.2.bias"}], sym_name = "main"}> ({
  ^bb0(%arg0: tensor<64x32xbf16> loc("fp8.forward"), %arg1: tensor<64xbf16> loc("fp8.forward"), %arg2: tensor<48x64xbf16> loc("fp8.forward"), %arg3: tensor<48xbf16> loc("fp8.forward"), %arg4: tensor<?x8x32xbf16> loc("fp8.forward")):
    %0 = "arith.constant"() <{value = 2 : i64}> : () -> i64 loc(#loc1)
    %1 = "arith.constant"() <{value = 1 : i64}> : () -> i64 loc(#loc1)
    %2 = "arith.constant"() <{value = 0 : i64}> : () -> i64 loc(#loc)
    %3 = "arith.constant"() <{value = 0 : index}> : () -> index loc(#loc)
    %4 = "arith.constant"() <{value = 8 : index}> : () -> index loc(#loc)
    %5 = "arith.constant"() <{value = 0.000000e+00 : f32}> : () -> f32 loc(#loc)
    %6 = "arith.constant"() <{value = 0.000000e+00 : bf16}> : () -> bf16 loc(#loc)
    %7 = "arith.constant"() <{value = 1.000000e+00 : bf16}> : () -> bf16 loc(#loc)
    %8 = "arith.constant"() <{value = 2.000000e+00 : bf16}> : () -> bf16 loc(#loc)
    %9 = "arith.constant"() <{value = 5.000000e-01 : bf16}> : () -> bf16 loc(#loc)
    %10 = "arith.constant"() <{value = dense<1.000000e+00> : tensor<bf16>}> : () -> tensor<bf16> loc(#loc2)
    %11 = "arith.constant"() <{value = 0.3989422804014327 : f64}> : () -> f64 loc(#loc2)
    %12 = "arith.constant"() <{value = 0.70710678118654757 : f64}> : () -> f64 loc(#loc2)
    %13 = "arith.constant"() <{value = 384 : index}> : () -> index loc(#loc)
    %14 = "arith.constant"() <{value = 1.000000e+00 : f32}> : () -> f32 loc(#loc)
    %15 = "arith.constant"() <{value = 5.000000e-01 : f32}> : () -> f32 loc(#loc)
    %16 = "arith.constant"() <{value = -5.000000e-01 : f32}> : () -> f32 loc(#loc)
    %17 = "tensor.dim"(%arg4, %3) : (tensor<?x8x32xbf16>, index) -> index loc(#loc1)
    %18 = "arith.index_cast"(%17) : (index) -> i64 loc(#loc1)
    %19 = "tensor.collapse_shape"(%arg4) <{reassociation = [[0, 1], [2]]}> : (tensor<?x8x32xbf16>) -> tensor<?x32xbf16> loc(#loc1)
    %20 = "tensor.empty"() : () -> tensor<32x64xbf16> loc(#loc1)
    %21 = "linalg.transpose"(%arg0, %20) <{permutation = array<i64: 1, 0>}> ({
    ^bb0(%arg113: bf16 loc("fp8.forward"), %arg114: bf16 loc("fp8.forward")):
      "linalg.yield"(%arg113) : (bf16) -> () loc(#loc1)
    }) : (tensor<64x32xbf16>, tensor<32x64xbf16>) -> tensor<32x64xbf16> loc(#loc1)
    %22 = "affine.apply"(%17) <{map = #map}> : (index) -> index loc(#loc1)
    %23 = "tensor.empty"(%22) : (index) -> tensor<?x64xf32> loc(#loc1)
    %24 = "linalg.fill"(%5, %23) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg111: f32 loc(unknown), %arg112: f32 loc(unknown)):
      "linalg.yield"(%arg111) : (f32) -> () loc(#loc)
    }) : (f32, tensor<?x64xf32>) -> tensor<?x64xf32> loc(#loc1)
    %25 = "linalg.matmul"(%19, %21, %24) <{indexing_maps = [#map1, #map2, #map3], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg108: bf16 loc(unknown), %arg109: bf16 loc(unknown), %arg110: f32 loc(unknown)):
      %170 = "arith.extf"(%arg108) : (bf16) -> f32 loc(#loc)
      %171 = "arith.extf"(%arg109) : (bf16) -> f32 loc(#loc)
      %172 = "arith.mulf"(%170, %171) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      %173 = "arith.addf"(%arg110, %172) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      "linalg.yield"(%173) : (f32) -> () loc(#loc)
    }) : (tensor<?x32xbf16>, tensor<32x64xbf16>, tensor<?x64xf32>) -> tensor<?x64xf32> loc(#loc1)
    %26 = "tensor.empty"(%22) : (index) -> tensor<?x64xbf16> loc(#loc1)
    %27 = "linalg.generic"(%25, %26) <{indexing_maps = [#map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg106: f32 loc("fp8.forward"), %arg107: bf16 loc("fp8.forward")):
      %169 = "arith.truncf"(%arg106) : (f32) -> bf16 loc(#loc1)
      "linalg.yield"(%169) : (bf16) -> () loc(#loc1)
    }) : (tensor<?x64xf32>, tensor<?x64xbf16>) -> tensor<?x64xbf16> loc(#loc1)
    %28 = "linalg.generic"(%arg1, %27, %26) <{indexing_maps = [#map5, #map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg103: bf16 loc("fp8.forward"), %arg104: bf16 loc("fp8.forward"), %arg105: bf16 loc("fp8.forward")):
      %168 = "arith.addf"(%arg103, %arg104) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      "linalg.yield"(%168) : (bf16) -> () loc(#loc1)
    }) : (tensor<64xbf16>, tensor<?x64xbf16>, tensor<?x64xbf16>) -> tensor<?x64xbf16> loc(#loc1)
    %29 = "arith.divsi"(%22, %4) : (index, index) -> index loc(#loc1)
    %30 = "tensor.expand_shape"(%28, %29) <{reassociation = [[0, 1], [2]], static_output_shape = array<i64: -9223372036854775808, 8, 64>}> : (tensor<?x64xbf16>, index) -> tensor<?x8x64xbf16> loc(#loc1)
    %31 = "tensor.empty"(%29) : (index) -> tensor<?x8x64xbf16> loc(#loc1)
    %32 = "linalg.generic"(%30, %31) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg101: bf16 loc("fp8.forward"), %arg102: bf16 loc("fp8.forward")):
      %162 = "math.sqrt"(%8) <{fastmath = #arith.fastmath<none>}> : (bf16) -> bf16 loc(#loc1)
      %163 = "arith.divf"(%arg101, %162) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      %164 = "math.erf"(%163) <{fastmath = #arith.fastmath<none>}> : (bf16) -> bf16 loc(#loc1)
      %165 = "arith.addf"(%164, %7) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      %166 = "arith.mulf"(%165, %9) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      %167 = "arith.mulf"(%arg101, %166) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      "linalg.yield"(%167) : (bf16) -> () loc(#loc1)
    }) : (tensor<?x8x64xbf16>, tensor<?x8x64xbf16>) -> tensor<?x8x64xbf16> loc(#loc1)
    %33 = "tensor.collapse_shape"(%32) <{reassociation = [[0, 1], [2]]}> : (tensor<?x8x64xbf16>) -> tensor<?x64xbf16> loc(#loc1)
    %34 = "tensor.empty"() : () -> tensor<64x48xbf16> loc(#loc1)
    %35 = "linalg.transpose"(%arg2, %34) <{permutation = array<i64: 1, 0>}> ({
    ^bb0(%arg99: bf16 loc("fp8.forward"), %arg100: bf16 loc("fp8.forward")):
      "linalg.yield"(%arg99) : (bf16) -> () loc(#loc1)
    }) : (tensor<48x64xbf16>, tensor<64x48xbf16>) -> tensor<64x48xbf16> loc(#loc1)
    %36 = "affine.apply"(%29) <{map = #map}> : (index) -> index loc(#loc1)
    %37 = "tensor.empty"(%36) : (index) -> tensor<?x48xf32> loc(#loc1)
    %38 = "linalg.fill"(%5, %37) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg97: f32 loc(unknown), %arg98: f32 loc(unknown)):
      "linalg.yield"(%arg97) : (f32) -> () loc(#loc)
    }) : (f32, tensor<?x48xf32>) -> tensor<?x48xf32> loc(#loc1)
    %39 = "linalg.matmul"(%33, %35, %38) <{indexing_maps = [#map1, #map2, #map3], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg94: bf16 loc(unknown), %arg95: bf16 loc(unknown), %arg96: f32 loc(unknown)):
      %158 = "arith.extf"(%arg94) : (bf16) -> f32 loc(#loc)
      %159 = "arith.extf"(%arg95) : (bf16) -> f32 loc(#loc)
      %160 = "arith.mulf"(%158, %159) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      %161 = "arith.addf"(%arg96, %160) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      "linalg.yield"(%161) : (f32) -> () loc(#loc)
    }) : (tensor<?x64xbf16>, tensor<64x48xbf16>, tensor<?x48xf32>) -> tensor<?x48xf32> loc(#loc1)
    %40 = "tensor.empty"(%36) : (index) -> tensor<?x48xbf16> loc(#loc1)
    %41 = "linalg.generic"(%39, %40) <{indexing_maps = [#map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg92: f32 loc("fp8.forward"), %arg93: bf16 loc("fp8.forward")):
      %157 = "arith.truncf"(%arg92) : (f32) -> bf16 loc(#loc1)
      "linalg.yield"(%157) : (bf16) -> () loc(#loc1)
    }) : (tensor<?x48xf32>, tensor<?x48xbf16>) -> tensor<?x48xbf16> loc(#loc1)
    %42 = "linalg.generic"(%arg3, %41, %40) <{indexing_maps = [#map5, #map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg89: bf16 loc("fp8.forward"), %arg90: bf16 loc("fp8.forward"), %arg91: bf16 loc("fp8.forward")):
      %156 = "arith.addf"(%arg89, %arg90) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      "linalg.yield"(%156) : (bf16) -> () loc(#loc1)
    }) : (tensor<48xbf16>, tensor<?x48xbf16>, tensor<?x48xbf16>) -> tensor<?x48xbf16> loc(#loc1)
    %43 = "arith.divsi"(%36, %4) : (index, index) -> index loc(#loc1)
    %44 = "tensor.expand_shape"(%42, %43) <{reassociation = [[0, 1], [2]], static_output_shape = array<i64: -9223372036854775808, 8, 48>}> : (tensor<?x48xbf16>, index) -> tensor<?x8x48xbf16> loc(#loc1)
    %45 = "tensor.empty"(%43) : (index) -> tensor<?x8x48xbf16> loc(#loc1)
    %46 = "linalg.generic"(%44, %45) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg87: bf16 loc("fp8.forward"), %arg88: bf16 loc("fp8.forward")):
      %155 = "math.fpowi"(%arg87, %0) <{fastmath = #arith.fastmath<none>}> : (bf16, i64) -> bf16 loc(#loc1)
      "linalg.yield"(%155) : (bf16) -> () loc(#loc1)
    }) : (tensor<?x8x48xbf16>, tensor<?x8x48xbf16>) -> tensor<?x8x48xbf16> loc(#loc1)
    %47 = "tensor.empty"() : () -> tensor<bf16> loc(#loc1)
    %48 = "linalg.fill"(%6, %47) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg85: bf16 loc(unknown), %arg86: bf16 loc(unknown)):
      "linalg.yield"(%arg85) : (bf16) -> () loc(#loc)
    }) : (bf16, tensor<bf16>) -> tensor<bf16> loc(#loc1)
    %49 = "linalg.generic"(%46, %48) <{indexing_maps = [#map6, #map7], iterator_types = [#linalg.iterator_type<reduction>, #linalg.iterator_type<reduction>, #linalg.iterator_type<reduction>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg83: bf16 loc("fp8.forward"), %arg84: bf16 loc("fp8.forward")):
      %154 = "arith.addf"(%arg83, %arg84) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      "linalg.yield"(%154) : (bf16) -> () loc(#loc1)
    }) : (tensor<?x8x48xbf16>, tensor<bf16>) -> tensor<bf16> loc(#loc1)
    %50 = "arith.muli"(%43, %13) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index loc(#loc1)
    %51 = "arith.index_cast"(%50) : (index) -> i64 loc(#loc1)
    %52 = "linalg.generic"(%49, %47) <{indexing_maps = [#map8, #map8], iterator_types = [], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg81: bf16 loc("fp8.forward"), %arg82: bf16 loc("fp8.forward")):
      %152 = "arith.sitofp"(%51) : (i64) -> bf16 loc(#loc1)
      %153 = "arith.divf"(%arg81, %152) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc1)
      "linalg.yield"(%153) : (bf16) -> () loc(#loc1)
    }) : (tensor<bf16>, tensor<bf16>) -> tensor<bf16> loc(#loc1)
    %53 = "linalg.generic"(%10, %47) <{indexing_maps = [#map8, #map8], iterator_types = [], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg79: bf16 loc("fp8.backward"), %arg80: bf16 loc("fp8.backward")):
      %150 = "arith.sitofp"(%51) : (i64) -> bf16 loc(#loc2)
      %151 = "arith.divf"(%arg79, %150) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc2)
      "linalg.yield"(%151) : (bf16) -> () loc(#loc2)
    }) : (tensor<bf16>, tensor<bf16>) -> tensor<bf16> loc(#loc2)
    %54 = "arith.cmpi"(%18, %2) <{predicate = 5 : i64}> : (i64, i64) -> i1 loc(#loc2)
    "cf.assert"(%54) <{msg = "negative values not allowed in new dimensions"}> : (i1) -> () loc(#loc2)
    %55 = "tensor.empty"(%17) : (index) -> tensor<?x8x48xbf16> loc(#loc2)
    %56 = "linalg.generic"(%53, %55) <{indexing_maps = [#map7, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg77: bf16 loc("fp8.backward"), %arg78: bf16 loc("fp8.backward")):
      "linalg.yield"(%arg77) : (bf16) -> () loc(#loc2)
    }) : (tensor<bf16>, tensor<?x8x48xbf16>) -> tensor<?x8x48xbf16> loc(#loc2)
    %57 = "linalg.generic"(%44, %45) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg75: bf16 loc("fp8.forward"), %arg76: bf16 loc("fp8.backward")):
      %149 = "math.fpowi"(%arg75, %1) <{fastmath = #arith.fastmath<none>}> : (bf16, i64) -> bf16 loc(#loc2)
      "linalg.yield"(%149) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x8x48xbf16>, tensor<?x8x48xbf16>) -> tensor<?x8x48xbf16> loc(#loc2)
    %58 = "linalg.generic"(%57, %45) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg73: bf16 loc("fp8.backward"), %arg74: bf16 loc("fp8.backward")):
      %148 = "arith.mulf"(%arg73, %8) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc2)
      "linalg.yield"(%148) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x8x48xbf16>, tensor<?x8x48xbf16>) -> tensor<?x8x48xbf16> loc(#loc2)
    %59 = "arith.cmpi"(%17, %43) <{predicate = 0 : i64}> : (index, index) -> i1 loc(#loc2)
    "cf.assert"(%59) <{msg = "mismatched size for broadcast"}> : (i1) -> () loc(#loc2)
    %60 = "linalg.generic"(%56, %58, %55) <{indexing_maps = [#map6, #map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg70: bf16 loc("fp8.backward"), %arg71: bf16 loc("fp8.backward"), %arg72: bf16 loc("fp8.backward")):
      %147 = "arith.mulf"(%arg70, %arg71) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc2)
      "linalg.yield"(%147) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x8x48xbf16>, tensor<?x8x48xbf16>, tensor<?x8x48xbf16>) -> tensor<?x8x48xbf16> loc(#loc2)
    %61 = "tensor.collapse_shape"(%60) <{reassociation = [[0, 1], [2]]}> : (tensor<?x8x48xbf16>) -> tensor<?x48xbf16> loc(#loc2)
    %62 = "affine.apply"(%17) <{map = #map}> : (index) -> index loc(#loc2)
    %63 = "tensor.empty"(%62) : (index) -> tensor<?x64xf32> loc(#loc2)
    %64 = "linalg.fill"(%5, %63) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg68: f32 loc(unknown), %arg69: f32 loc(unknown)):
      "linalg.yield"(%arg68) : (f32) -> () loc(#loc)
    }) : (f32, tensor<?x64xf32>) -> tensor<?x64xf32> loc(#loc2)
    %65 = "linalg.matmul"(%61, %arg2, %64) <{indexing_maps = [#map1, #map2, #map3], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg65: bf16 loc(unknown), %arg66: bf16 loc(unknown), %arg67: f32 loc(unknown)):
      %143 = "arith.extf"(%arg65) : (bf16) -> f32 loc(#loc)
      %144 = "arith.extf"(%arg66) : (bf16) -> f32 loc(#loc)
      %145 = "arith.mulf"(%143, %144) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      %146 = "arith.addf"(%arg67, %145) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      "linalg.yield"(%146) : (f32) -> () loc(#loc)
    }) : (tensor<?x48xbf16>, tensor<48x64xbf16>, tensor<?x64xf32>) -> tensor<?x64xf32> loc(#loc2)
    %66 = "tensor.empty"(%62) : (index) -> tensor<?x64xbf16> loc(#loc2)
    %67 = "linalg.generic"(%65, %66) <{indexing_maps = [#map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg63: f32 loc("fp8.backward"), %arg64: bf16 loc("fp8.backward")):
      %142 = "arith.truncf"(%arg63) : (f32) -> bf16 loc(#loc2)
      "linalg.yield"(%142) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x64xf32>, tensor<?x64xbf16>) -> tensor<?x64xbf16> loc(#loc2)
    %68 = "tensor.empty"(%62) : (index) -> tensor<48x?xbf16> loc(#loc2)
    %69 = "linalg.transpose"(%61, %68) <{permutation = array<i64: 1, 0>}> ({
    ^bb0(%arg61: bf16 loc("fp8.backward"), %arg62: bf16 loc("fp8.backward")):
      "linalg.yield"(%arg61) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x48xbf16>, tensor<48x?xbf16>) -> tensor<48x?xbf16> loc(#loc2)
    %70 = "arith.cmpi"(%62, %36) <{predicate = 0 : i64}> : (index, index) -> i1 loc(#loc2)
    "cf.assert"(%70) <{msg = "mismatching contracting dimension for torch.aten.mm"}> : (i1) -> () loc(#loc2)
    %71 = "tensor.empty"() : () -> tensor<48x64xf32> loc(#loc2)
    %72 = "linalg.fill"(%5, %71) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg59: f32 loc(unknown), %arg60: f32 loc(unknown)):
      "linalg.yield"(%arg59) : (f32) -> () loc(#loc)
    }) : (f32, tensor<48x64xf32>) -> tensor<48x64xf32> loc(#loc2)
    %73 = "linalg.matmul"(%69, %33, %72) <{indexing_maps = [#map1, #map2, #map3], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg56: bf16 loc(unknown), %arg57: bf16 loc(unknown), %arg58: f32 loc(unknown)):
      %138 = "arith.extf"(%arg56) : (bf16) -> f32 loc(#loc)
      %139 = "arith.extf"(%arg57) : (bf16) -> f32 loc(#loc)
      %140 = "arith.mulf"(%138, %139) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      %141 = "arith.addf"(%arg58, %140) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      "linalg.yield"(%141) : (f32) -> () loc(#loc)
    }) : (tensor<48x?xbf16>, tensor<?x64xbf16>, tensor<48x64xf32>) -> tensor<48x64xf32> loc(#loc2)
    %74 = "tensor.empty"() : () -> tensor<48x64xbf16> loc(#loc2)
    %75 = "linalg.generic"(%73, %74) <{indexing_maps = [#map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg54: f32 loc("fp8.backward"), %arg55: bf16 loc("fp8.backward")):
      %137 = "arith.truncf"(%arg54) : (f32) -> bf16 loc(#loc2)
      "linalg.yield"(%137) : (bf16) -> () loc(#loc2)
    }) : (tensor<48x64xf32>, tensor<48x64xbf16>) -> tensor<48x64xbf16> loc(#loc2)
    %76 = "tensor.empty"() : () -> tensor<1x48xbf16> loc(#loc2)
    %77 = "linalg.fill"(%6, %76) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg52: bf16 loc(unknown), %arg53: bf16 loc(unknown)):
      "linalg.yield"(%arg52) : (bf16) -> () loc(#loc)
    }) : (bf16, tensor<1x48xbf16>) -> tensor<1x48xbf16> loc(#loc2)
    %78 = "linalg.generic"(%61, %77) <{indexing_maps = [#map4, #map9], iterator_types = [#linalg.iterator_type<reduction>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg50: bf16 loc("fp8.backward"), %arg51: bf16 loc("fp8.backward")):
      %136 = "arith.addf"(%arg50, %arg51) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc2)
      "linalg.yield"(%136) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x48xbf16>, tensor<1x48xbf16>) -> tensor<1x48xbf16> loc(#loc2)
    %79 = "tensor.collapse_shape"(%78) <{reassociation = [[0, 1]]}> : (tensor<1x48xbf16>) -> tensor<48xbf16> loc(#loc2)
    %80 = "arith.divsi"(%62, %4) : (index, index) -> index loc(#loc2)
    %81 = "tensor.expand_shape"(%67, %80) <{reassociation = [[0, 1], [2]], static_output_shape = array<i64: -9223372036854775808, 8, 64>}> : (tensor<?x64xbf16>, index) -> tensor<?x8x64xbf16> loc(#loc2)
    %82 = "tensor.empty"(%80) : (index) -> tensor<?x8x64xf32> loc(#loc2)
    %83 = "linalg.generic"(%81, %82) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg48: bf16 loc("fp8.backward"), %arg49: f32 loc("fp8.backward")):
      %135 = "arith.extf"(%arg48) : (bf16) -> f32 loc(#loc2)
      "linalg.yield"(%135) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xbf16>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %84 = "tensor.empty"(%29) : (index) -> tensor<?x8x64xf32> loc(#loc2)
    %85 = "linalg.generic"(%30, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg46: bf16 loc("fp8.forward"), %arg47: f32 loc("fp8.backward")):
      %134 = "arith.extf"(%arg46) : (bf16) -> f32 loc(#loc2)
      "linalg.yield"(%134) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xbf16>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %86 = "linalg.generic"(%85, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg44: f32 loc("fp8.backward"), %arg45: f32 loc("fp8.backward")):
      %132 = "arith.truncf"(%12) : (f64) -> f32 loc(#loc2)
      %133 = "arith.mulf"(%arg44, %132) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%133) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %87 = "linalg.generic"(%86, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg42: f32 loc("fp8.backward"), %arg43: f32 loc("fp8.backward")):
      %131 = "math.erf"(%arg42) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32 loc(#loc2)
      "linalg.yield"(%131) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %88 = "linalg.generic"(%87, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg40: f32 loc("fp8.backward"), %arg41: f32 loc("fp8.backward")):
      %130 = "arith.addf"(%arg40, %14) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%130) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %89 = "linalg.generic"(%88, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg38: f32 loc("fp8.backward"), %arg39: f32 loc("fp8.backward")):
      %129 = "arith.mulf"(%arg38, %15) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%129) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %90 = "linalg.generic"(%85, %85, %84) <{indexing_maps = [#map6, #map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg35: f32 loc("fp8.backward"), %arg36: f32 loc("fp8.backward"), %arg37: f32 loc("fp8.backward")):
      %128 = "arith.mulf"(%arg35, %arg36) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%128) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %91 = "linalg.generic"(%90, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg33: f32 loc("fp8.backward"), %arg34: f32 loc("fp8.backward")):
      %127 = "arith.mulf"(%arg33, %16) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%127) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %92 = "linalg.generic"(%91, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg31: f32 loc("fp8.backward"), %arg32: f32 loc("fp8.backward")):
      %126 = "math.exp"(%arg31) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32 loc(#loc2)
      "linalg.yield"(%126) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %93 = "linalg.generic"(%92, %84) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg29: f32 loc("fp8.backward"), %arg30: f32 loc("fp8.backward")):
      %124 = "arith.truncf"(%11) : (f64) -> f32 loc(#loc2)
      %125 = "arith.mulf"(%arg29, %124) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%125) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %94 = "linalg.generic"(%85, %93, %84) <{indexing_maps = [#map6, #map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg26: f32 loc("fp8.backward"), %arg27: f32 loc("fp8.backward"), %arg28: f32 loc("fp8.backward")):
      %123 = "arith.mulf"(%arg26, %arg27) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%123) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %95 = "linalg.generic"(%89, %94, %84) <{indexing_maps = [#map6, #map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg23: f32 loc("fp8.backward"), %arg24: f32 loc("fp8.backward"), %arg25: f32 loc("fp8.backward")):
      %122 = "arith.addf"(%arg23, %arg24) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%122) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %96 = "arith.cmpi"(%80, %29) <{predicate = 0 : i64}> : (index, index) -> i1 loc(#loc2)
    "cf.assert"(%96) <{msg = "mismatched size for broadcast"}> : (i1) -> () loc(#loc2)
    %97 = "linalg.generic"(%83, %95, %82) <{indexing_maps = [#map6, #map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg20: f32 loc("fp8.backward"), %arg21: f32 loc("fp8.backward"), %arg22: f32 loc("fp8.backward")):
      %121 = "arith.mulf"(%arg20, %arg21) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc2)
      "linalg.yield"(%121) : (f32) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xf32>, tensor<?x8x64xf32>) -> tensor<?x8x64xf32> loc(#loc2)
    %98 = "tensor.empty"(%80) : (index) -> tensor<?x8x64xbf16> loc(#loc2)
    %99 = "linalg.generic"(%97, %98) <{indexing_maps = [#map6, #map6], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg18: f32 loc("fp8.backward"), %arg19: bf16 loc("fp8.backward")):
      %120 = "arith.truncf"(%arg18) : (f32) -> bf16 loc(#loc2)
      "linalg.yield"(%120) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x8x64xf32>, tensor<?x8x64xbf16>) -> tensor<?x8x64xbf16> loc(#loc2)
    %100 = "tensor.collapse_shape"(%99) <{reassociation = [[0, 1], [2]]}> : (tensor<?x8x64xbf16>) -> tensor<?x64xbf16> loc(#loc2)
    %101 = "affine.apply"(%80) <{map = #map}> : (index) -> index loc(#loc2)
    %102 = "tensor.empty"(%101) : (index) -> tensor<64x?xbf16> loc(#loc2)
    %103 = "linalg.transpose"(%100, %102) <{permutation = array<i64: 1, 0>}> ({
    ^bb0(%arg16: bf16 loc("fp8.backward"), %arg17: bf16 loc("fp8.backward")):
      "linalg.yield"(%arg16) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x64xbf16>, tensor<64x?xbf16>) -> tensor<64x?xbf16> loc(#loc2)
    %104 = "arith.cmpi"(%101, %22) <{predicate = 0 : i64}> : (index, index) -> i1 loc(#loc2)
    "cf.assert"(%104) <{msg = "mismatching contracting dimension for torch.aten.mm"}> : (i1) -> () loc(#loc2)
    %105 = "tensor.empty"() : () -> tensor<64x32xf32> loc(#loc2)
    %106 = "linalg.fill"(%5, %105) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg14: f32 loc(unknown), %arg15: f32 loc(unknown)):
      "linalg.yield"(%arg14) : (f32) -> () loc(#loc)
    }) : (f32, tensor<64x32xf32>) -> tensor<64x32xf32> loc(#loc2)
    %107 = "linalg.matmul"(%103, %19, %106) <{indexing_maps = [#map1, #map2, #map3], operandSegmentSizes = array<i32: 2, 1>}> ({
    ^bb0(%arg11: bf16 loc(unknown), %arg12: bf16 loc(unknown), %arg13: f32 loc(unknown)):
      %116 = "arith.extf"(%arg11) : (bf16) -> f32 loc(#loc)
      %117 = "arith.extf"(%arg12) : (bf16) -> f32 loc(#loc)
      %118 = "arith.mulf"(%116, %117) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      %119 = "arith.addf"(%arg13, %118) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc)
      "linalg.yield"(%119) : (f32) -> () loc(#loc)
    }) : (tensor<64x?xbf16>, tensor<?x32xbf16>, tensor<64x32xf32>) -> tensor<64x32xf32> loc(#loc2)
    %108 = "tensor.empty"() : () -> tensor<64x32xbf16> loc(#loc2)
    %109 = "linalg.generic"(%107, %108) <{indexing_maps = [#map4, #map4], iterator_types = [#linalg.iterator_type<parallel>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg9: f32 loc("fp8.backward"), %arg10: bf16 loc("fp8.backward")):
      %115 = "arith.truncf"(%arg9) : (f32) -> bf16 loc(#loc2)
      "linalg.yield"(%115) : (bf16) -> () loc(#loc2)
    }) : (tensor<64x32xf32>, tensor<64x32xbf16>) -> tensor<64x32xbf16> loc(#loc2)
    %110 = "tensor.empty"() : () -> tensor<1x64xbf16> loc(#loc2)
    %111 = "linalg.fill"(%6, %110) <{operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg7: bf16 loc(unknown), %arg8: bf16 loc(unknown)):
      "linalg.yield"(%arg7) : (bf16) -> () loc(#loc)
    }) : (bf16, tensor<1x64xbf16>) -> tensor<1x64xbf16> loc(#loc2)
    %112 = "linalg.generic"(%100, %111) <{indexing_maps = [#map4, #map9], iterator_types = [#linalg.iterator_type<reduction>, #linalg.iterator_type<parallel>], operandSegmentSizes = array<i32: 1, 1>}> ({
    ^bb0(%arg5: bf16 loc("fp8.backward"), %arg6: bf16 loc("fp8.backward")):
      %114 = "arith.addf"(%arg5, %arg6) <{fastmath = #arith.fastmath<none>}> : (bf16, bf16) -> bf16 loc(#loc2)
      "linalg.yield"(%114) : (bf16) -> () loc(#loc2)
    }) : (tensor<?x64xbf16>, tensor<1x64xbf16>) -> tensor<1x64xbf16> loc(#loc2)
    %113 = "tensor.collapse_shape"(%112) <{reassociation = [[0, 1]]}> : (tensor<1x64xbf16>) -> tensor<64xbf16> loc(#loc2)
    "func.return"(%52, %109, %113, %75, %79) : (tensor<bf16>, tensor<64x32xbf16>, tensor<64xbf16>, tensor<48x64xbf16>, tensor<48xbf16>) -> () loc(#loc2)
  }) : () -> () loc(#loc1)
}) : () -> () loc(#loc)
