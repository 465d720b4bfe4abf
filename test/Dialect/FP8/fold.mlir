// RUN: fp8-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @amax_skips_nan_in_partial_blocks
// CHECK-NEXT:    dense<{{\[}}[3.000000e+00, 0.000000e+00], [2.000000e+00, 5.000000e-01]]>
func.func @amax_skips_nan_in_partial_blocks() -> tensor<2x2xf32> {
  %x = arith.constant dense<[[1.0, -3.0, 0x7FC0], [0xFF80, 2.0, 0.5]]> : tensor<2x3xbf16>
  %0 = fp8.amax %x {block = array<i64: 1, 2>} : (tensor<2x3xbf16>) -> tensor<2x2xf32>
  return %0 : tensor<2x2xf32>
}

// CHECK-LABEL: func @scale_of_zero_is_one
// CHECK-DAG:     dense<[1.000000e+00, 1.280000e+02]>
// CHECK-DAG:     dense<[1.000000e+00, 7.812500e-03]>
func.func @scale_of_zero_is_one() -> (tensor<2xf32>, tensor<2xf32>) {
  %a = arith.constant dense<[0.0, 3.0]> : tensor<2xf32>
  %s, %i = fp8.scale ratio %a {target = 448.0 : f32, pow2}
      : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  return %s, %i : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: func @quantize_saturates_and_keeps_infinity_visible
// CHECK-NEXT:    dense<{{\[}}[2.250000e+00, -4.480000e+02, 0x7F]]> : tensor<1x3xf8E4M3FN>
func.func @quantize_saturates_and_keeps_infinity_visible() -> tensor<1x3xf8E4M3FN> {
  %x = arith.constant dense<[[1.1, -1000.0, 0x7F800000]]> : tensor<1x3xf32>
  %s = arith.constant dense<2.0> : tensor<f32>
  %0 = fp8.quantize %x, %s : (tensor<1x3xf32>, tensor<f32>) -> tensor<1x3xf8E4M3FN>
  return %0 : tensor<1x3xf8E4M3FN>
}

// CHECK-LABEL: func @dequantize_hif8
// CHECK-NEXT:    dense<{{\[}}[3.000000e+01, 1.000000e+00]]> : tensor<1x2xbf16>
func.func @dequantize_hif8() -> tensor<1x2xbf16> {
  %q = arith.constant dense<[[0x2F, 0x18]]> : tensor<1x2xi8>
  %s = arith.constant dense<2.0> : tensor<f8E8M0FNU>
  %0 = fp8.dequantize %q, %s : (tensor<1x2xi8>, tensor<f8E8M0FNU>) -> tensor<1x2xbf16>
  return %0 : tensor<1x2xbf16>
}

// CHECK-LABEL: func @transpose_constant
// CHECK-NEXT:    dense<{{\[\[}}[1, 4], [2, 5], [3, 6]], {{\[}}[7, 10], [8, 11], [9, 12]]]>
func.func @transpose_constant() -> tensor<2x3x2xi8> {
  %q = arith.constant dense<[[[1, 2, 3], [4, 5, 6]], [[7, 8, 9], [10, 11, 12]]]> : tensor<2x2x3xi8>
  %0 = fp8.transpose %q : (tensor<2x2x3xi8>) -> tensor<2x3x2xi8>
  return %0 : tensor<2x3x2xi8>
}

// CHECK-LABEL: func @transposes_cancel
// CHECK-NEXT:    return %arg0
func.func @transposes_cancel(%q: tensor<2x3xi8>) -> tensor<2x3xi8> {
  %0 = fp8.transpose %q : (tensor<2x3xi8>) -> tensor<3x2xi8>
  %1 = fp8.transpose %0 : (tensor<3x2xi8>) -> tensor<2x3xi8>
  return %1 : tensor<2x3xi8>
}

// CHECK-LABEL: func @casts_never_cancel
// CHECK:         %[[Q:.+]] = fp8.quantize
// CHECK-NEXT:    fp8.dequantize %[[Q]]
func.func @casts_never_cancel(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %s = arith.constant dense<1.0> : tensor<f32>
  %0 = fp8.quantize %x, %s : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf8E5M2>
  %1 = fp8.dequantize %0, %s : (tensor<2x3xf8E5M2>, tensor<f32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
