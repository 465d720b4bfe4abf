// DEFINE: %{pattern} = head*
// DEFINE: %{run} = fp8-opt --fp8-pipeline='recipe=delayed target=dialect exclude=%{pattern}'

// RUN: %{run} %s --split-input-file | FileCheck %s

// REDEFINE: %{pattern} = tail*
// RUN: not %{run} %s --split-input-file 2>&1 | FileCheck %s --check-prefix=TYPO
// TYPO: the pattern 'tail*' of option 'exclude' matches no site; there are fc, head/weight

// A pattern may use another name of a weight, here or in another part.
// REDEFINE: %{pattern} = lm_head
// RUN: %{run} %s --split-input-file | FileCheck %s
// REDEFINE: %{pattern} = block.fc
// RUN: %{run} %s --split-input-file | FileCheck %s --check-prefix=WIDE --implicit-check-not=fp8.dot
// WIDE: exclude matches it

// A frozen layer updates its scales.
// CHECK-LABEL: func.func @frozen
// CHECK:         fp8.update_scale {{.*}} : (tensor<2xf32>,
// CHECK-NOT:     fp8.update_scale
module attributes {fp8.training, fp8.other_weights = ["head/weight"],
                   fp8.weight_names = {fc = ["block.fc"], "head/weight" = ["lm_head"]}} {
  func.func @frozen(%w: tensor<16x32xf32> loc("params.fc"), %x: tensor<4x16xf32> loc("x")) -> tensor<4x32xf32> {
    %y = "stablehlo.dot"(%x, %w) : (tensor<4x16xf32>, tensor<16x32xf32>) -> tensor<4x32xf32>
    return %y : tensor<4x32xf32>
  }
}

// -----

// The gradient's slot has an update of its own.
// CHECK-LABEL: func.func @trained
// CHECK:         fp8.update_scale {{.*}} : (tensor<2xf32>,
// CHECK:         fp8.update_scale {{.*}} : (tensor<1xf32>,
module attributes {fp8.training, fp8.other_weights = ["head/weight"],
                   fp8.weight_names = {fc = ["block.fc"], "head/weight" = ["lm_head"]}} {
  func.func @trained(%w: tensor<16x32xf32> loc("params.fc"), %x: tensor<4x16xf32> loc("x")) -> tensor<16x32xf32> {
    %y = "stablehlo.dot"(%x, %w) : (tensor<4x16xf32>, tensor<16x32xf32>) -> tensor<4x32xf32>
    %g = "stablehlo.tanh"(%y) : (tensor<4x32xf32>) -> tensor<4x32xf32>
    %t = "stablehlo.transpose"(%x) {permutation = array<i64: 1, 0>} : (tensor<4x16xf32>) -> tensor<16x4xf32>
    %dw = "stablehlo.dot"(%t, %g) : (tensor<16x4xf32>, tensor<4x32xf32>) -> tensor<16x32xf32>
    return %dw : tensor<16x32xf32>
  }
}
