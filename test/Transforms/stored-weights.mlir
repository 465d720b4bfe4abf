// RUN: fp8-opt %s --split-input-file --fp8-apply-recipe 2>/dev/null | FileCheck %s
// RUN: fp8-opt %s --split-input-file --fp8-apply-recipe='weight-only gpu=sm_90' 2>/dev/null | FileCheck %s --check-prefix=GPU
// RUN: fp8-opt %s --split-input-file --fp8-apply-recipe=weight-only 2>/dev/null | FileCheck %s --check-prefix=CPU

// The input follows the weight's rows, whatever the recipe.
// CHECK-LABEL: func @takes_codes_and_row_scales(
// CHECK-SAME:    %{{.+}}: tensor<8x32xf32>{{.*}}, %[[W:.+]]: tensor<16x32xf8E4M3FN>{{.*}}, %[[S:.+]]: tensor<16x1xf32>
// CHECK:         %[[X:.+]] = fp8.quantize {{.*}} {block = array<i64: 1, 0>}
// CHECK-NEXT:    fp8.dot %[[X]], %{{.+}}, %[[W]], %[[S]]
// GPU-LABEL:   func @takes_codes_and_row_scales(
// GPU-NEXT:      %[[WIDE:.+]] = fp8.dequantize
// GPU-NEXT:      "stablehlo.dot_general"(%{{.+}}, %[[WIDE]])
// CPU-LABEL:   func @takes_codes_and_row_scales(
// CPU-SAME:      %[[X:[^:]+]]: tensor<8x32xf32>
// CPU-NEXT:      %[[ONE:.+]] = "stablehlo.constant"{{.*}}dense<1.0
// CPU-NEXT:      fp8.dot %[[X]], %[[ONE]]
!codes = tensor<16x32xf8E4M3FN>
!w = tensor<16x32xf32>
func.func @takes_codes_and_row_scales(%x: tensor<8x32xf32>, %w: !codes, %s: tensor<16x1xf32>) -> tensor<8x16xf32> {
  %0 = "stablehlo.convert"(%w) : (!codes) -> !w
  %1 = "stablehlo.broadcast_in_dim"(%s) {broadcast_dimensions = array<i64: 0, 1>} : (tensor<16x1xf32>) -> !w
  %2 = "stablehlo.multiply"(%0, %1) : (!w, !w) -> !w
  %3 = "stablehlo.transpose"(%2) {permutation = array<i64: 1, 0>} : (!w) -> tensor<32x16xf32>
  %4 = "stablehlo.dot"(%x, %3) : (tensor<8x32xf32>, tensor<32x16xf32>) -> tensor<8x16xf32>
  return %4 : tensor<8x16xf32>
}

// -----

// These scales run across the axis that the product sums.
// CHECK:       its weight arrives in FP8, with scales that do not run along the axis that it sums
// CHECK-LABEL: func @stays_wide(
// CHECK-NOT:     fp8.quantize
// CHECK:         "stablehlo.dot"
!codes = tensor<32x16xf8E4M3FN>
func.func @stays_wide(%x: tensor<8x32xf32>, %w: !codes, %s: tensor<32x1xf32>) -> tensor<8x16xf32> {
  %0 = fp8.dequantize %w, %s {block = array<i64: 1, 0>} : (!codes, tensor<32x1xf32>) -> tensor<32x16xf32>
  %1 = "stablehlo.dot"(%x, %0) : (tensor<8x32xf32>, tensor<32x16xf32>) -> tensor<8x16xf32>
  return %1 : tensor<8x16xf32>
}
