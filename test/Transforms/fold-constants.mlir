// RUN: fp8-opt %s --fp8-fold-constants | FileCheck %s

// 1.003 is 1.0 in bf16, so the scale is 448 / 4.
// CHECK-LABEL: func @folds_through_views(
// CHECK-NEXT:    dense<0.00892857183> : tensor<f32>
// CHECK-NEXT:    dense<{{\[}}[1.120000e+02, 2.240000e+02], [-5.600000e+01, 4.480000e+02]]> : tensor<2x2xf8E4M3FN>
// CHECK-NEXT:    return
func.func @folds_through_views() -> (tensor<2x2xf8E4M3FN>, tensor<f32>) {
  %c = "stablehlo.constant"() <{value = dense<[[9.0, 9.0, 9.0, 9.0], [1.003, 2.0, -0.5, 4.0]]>
      : tensor<2x4xf32>}> : () -> tensor<2x4xf32>
  %0 = "stablehlo.slice"(%c) <{start_indices = array<i64: 1, 0>}> : (tensor<2x4xf32>) -> tensor<1x4xf32>
  %1 = "stablehlo.convert"(%0) : (tensor<1x4xf32>) -> tensor<1x4xbf16>
  %2 = "stablehlo.reshape"(%1) : (tensor<1x4xbf16>) -> tensor<2x2xbf16>
  %w = "stablehlo.transpose"(%2) <{permutation = array<i64: 1, 0>}> : (tensor<2x2xbf16>) -> tensor<2x2xbf16>
  %a = fp8.amax %w : (tensor<2x2xbf16>) -> tensor<f32>
  %s, %i = fp8.scale ratio %a {target = 448.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  %q = fp8.quantize %w, %s : (tensor<2x2xbf16>, tensor<f32>) -> tensor<2x2xf8E4M3FN>
  %t = fp8.transpose %q : (tensor<2x2xf8E4M3FN>) -> tensor<2x2xf8E4M3FN>
  return %t, %i : tensor<2x2xf8E4M3FN>, tensor<f32>
}

// CHECK-LABEL: func @leaves_a_variable_scale(
// CHECK:         fp8.quantize
func.func @leaves_a_variable_scale(%s: tensor<f32>) -> tensor<1x2xi8> {
  %w = "stablehlo.constant"() <{value = dense<[[1.0, 2.0]]> : tensor<1x2xf32>}> : () -> tensor<1x2xf32>
  %q = fp8.quantize %w, %s : (tensor<1x2xf32>, tensor<f32>) -> tensor<1x2xi8>
  return %q : tensor<1x2xi8>
}
