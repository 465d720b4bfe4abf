// RUN: fp8-opt %s | fp8-opt | FileCheck %s
// RUN: fp8-opt %s --emit-bytecode | fp8-opt | FileCheck %s

// CHECK: #fp8.recipe<amax_axes = [data, "a b"], amax_epsilon = "1.000000e-04", enabled = off, keep_gemms = [fprop, wgrad], margin = -1, recipe = "mxfp8-32x32", split_accumulator = []>
module attributes {fp8.recipe = #fp8.recipe<recipe = mxfp8_32x32, margin = -1,
    keep_gemms = [wgrad, FPROP], split_accumulator = [], enabled = false,
    amax_epsilon = 1.0e-4, amax_axes = [data, "a b"]>} {

// CHECK-LABEL: func @blocks(
// CHECK-SAME:    %[[X:.+]]: tensor<?x40xbf16>
// CHECK-NEXT:    %[[AMAX:.+]] = fp8.amax %[[X]] {block = array<i64: 1, 32>}
// CHECK-NEXT:    %[[SCALE:.+]], %[[INV:.+]] = fp8.scale rceil %[[AMAX]]
// CHECK-NEXT:    %[[CODES:.+]] = fp8.quantize %[[X]], %[[SCALE]]
// CHECK-NEXT:    fp8.dequantize %[[CODES]], %[[INV]]
// CHECK-NEXT:    fp8.transpose %[[CODES]]
// CHECK-NEXT:    fp8.dot %[[CODES]], %[[INV]], %[[CODES]], %[[INV]]
func.func @blocks(%x: tensor<?x40xbf16>) {
  %amax = fp8.amax %x {block = array<i64: 1, 32>} : (tensor<?x40xbf16>) -> tensor<?x2xf32>
  %scale, %inv = fp8.scale rceil %amax {target = 448.0 : f32}
      : (tensor<?x2xf32>) -> (tensor<?x2xf32>, tensor<?x2xf8E8M0FNU>)
  %codes = fp8.quantize %x, %scale {block = array<i64: 1, 32>}
      : (tensor<?x40xbf16>, tensor<?x2xf32>) -> tensor<?x40xf8E4M3FN>
  %wide = fp8.dequantize %codes, %inv {block = array<i64: 1, 32>}
      : (tensor<?x40xf8E4M3FN>, tensor<?x2xf8E8M0FNU>) -> tensor<?x40xf16>
  %t = fp8.transpose %codes : (tensor<?x40xf8E4M3FN>) -> tensor<40x?xf8E4M3FN>
  %y = fp8.dot %codes, %inv, %codes, %inv
      {lhs_block = array<i64: 1, 32>, rhs_block = array<i64: 1, 32>}
      : (tensor<?x40xf8E4M3FN>, tensor<?x2xf8E8M0FNU>, tensor<?x40xf8E4M3FN>,
         tensor<?x2xf8E8M0FNU>) -> tensor<?x?xf32>
  return
}

// CHECK-LABEL: func @state(
// CHECK-SAME:    %[[I:.+]]: tensor<i32>
// CHECK-NEXT:    %[[S:.+]] = fp8.read_scale <"w", grad, e5m2, margin = 1, <history_len = 4, interval = 2, most_recent = true, pow2 = false>, slices = ["[0]", "[1]", "[2]", "[3]"]>{{ ?}}[%[[I]] : tensor<i32>] : tensor<2x1x1xf32>
// CHECK-NEXT:    fp8.record_amax %[[S]], <"w", grad
func.func @state(%i: tensor<i32>) {
  %s = fp8.read_scale <"w", grad, e5m2, margin = 1,
      <history_len = 4, interval = 2, most_recent = true, pow2 = false>, slices = ["[0]", "[1]", "[2]", "[3]"]>
      [%i : tensor<i32>] : tensor<2x1x1xf32>
  fp8.record_amax %s, <"w", grad, e5m2, margin = 1,
      <history_len = 4, interval = 2, most_recent = true, pow2 = false>, slices = ["[0]", "[1]", "[2]", "[3]"]>
      [%i : tensor<i32>] : tensor<2x1x1xf32>
  return
}
}
