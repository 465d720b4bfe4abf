// RUN: fp8-opt %s --split-input-file --fp8-place-products='target=sm_90' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,XLA
// RUN: fp8-opt %s --split-input-file --fp8-place-products='target=sm_90 library=torch' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,TORCH
// RUN: fp8-opt %s --split-input-file --fp8-place-products='target=sm_90 gemm=kernel' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,OURS
// RUN: fp8-opt %s --split-input-file --fp8-place-products='target=cpu' \
// RUN:   | FileCheck %s --check-prefix=CPU

// CPU-NOT: {{fp8.pad|stablehlo}}

// CHECK-LABEL: func @scales_follow_the_product_in_f32(
// CHECK-SAME:    %[[A:.+]]: tensor<32x64xf8E5M2>, %[[S:.+]]: tensor<f32>, %[[B:.+]]: tensor<16x64xf8E4M3FN>, %[[T:.+]]: tensor<f32>)
// XLA-NEXT:      %[[SUMS:.+]] = "stablehlo.dot_general"(%[[A]], %[[B]])
// XLA-SAME:        allow_imprecise_accumulation = false
// XLA-SAME:        -> tensor<32x16xbf16>
// XLA-NEXT:      "stablehlo.convert"(%[[SUMS]]) {{.*}} -> tensor<32x16xf32>
// XLA-COUNT-2:   "stablehlo.multiply"
// XLA-NEXT:      "stablehlo.convert"{{.*}} -> tensor<32x16xf16>
// TORCH-NEXT:    "stablehlo.custom_call"(%[[A]], %[[B]], %[[S]], %[[T]])
// TORCH-SAME:      torch.fast_accum = 0
// TORCH-SAME:      -> tensor<32x16xf16>
// OURS-NEXT:     fp8.dot
func.func @scales_follow_the_product_in_f32(%a: tensor<32x64xf8E5M2>, %s: tensor<f32>, %b: tensor<16x64xf8E4M3FN>, %t: tensor<f32>) -> tensor<32x16xf16> {
  %y = fp8.dot %a, %s, %b, %t {split_accumulator}
      : (tensor<32x64xf8E5M2>, tensor<f32>, tensor<16x64xf8E4M3FN>, tensor<f32>) -> tensor<32x16xf16>
  return %y : tensor<32x16xf16>
}

// -----

// No library multiplies E5M2 by E5M2.
// CHECK-LABEL: func @pads_a_symbolic_k_once(
// CHECK-NEXT:    %[[P:.+]] = fp8.pad %arg0
// CHECK-NEXT:    fp8.dot %[[P]], %arg1, %[[P]], %arg1 {padded}
func.func @pads_a_symbolic_k_once(%a: tensor<32x?xf8E5M2>, %s: tensor<f32>) -> tensor<32x32xbf16> {
  %y = fp8.dot %a, %s, %a, %s
      : (tensor<32x?xf8E5M2>, tensor<f32>, tensor<32x?xf8E5M2>, tensor<f32>) -> tensor<32x32xbf16>
  return %y : tensor<32x32xbf16>
}

// -----

// CHECK-LABEL: func @only_torch_takes_blocks(
// XLA-NEXT:      %[[S:.+]] = fp8.transpose %arg1
// XLA-NEXT:      fp8.dot %arg0, %[[S]], %arg2, %arg3 {depth_first,
// TORCH-NEXT:    %[[S:.+]] = fp8.transpose %arg1
// TORCH-NEXT:    "stablehlo.custom_call"(%arg0, %arg2, %[[S]], %arg3)
// TORCH-SAME:      torch.transposed = array<i64: 2, 3>
func.func @only_torch_takes_blocks(%a: tensor<32x512xf8E4M3FN>, %s: tensor<32x4xf32>, %b: tensor<128x512xf8E4M3FN>, %t: tensor<1x4xf32>) -> tensor<32x128xbf16> {
  %y = fp8.dot %a, %s, %b, %t {lhs_block = array<i64: 1, 128>, rhs_block = array<i64: 128, 128>, split_accumulator}
      : (tensor<32x512xf8E4M3FN>, tensor<32x4xf32>, tensor<128x512xf8E4M3FN>, tensor<1x4xf32>) -> tensor<32x128xbf16>
  return %y : tensor<32x128xbf16>
}
