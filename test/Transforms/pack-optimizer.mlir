// RUN: fp8-opt %s --split-input-file --verify-diagnostics \
// RUN:   --fp8-pipeline='msamp-level=O2 recipe=current target=dialect' | FileCheck %s

// The update is not Adam's, so attributes name its parts. Each stored argument
// is followed by its scale, and the donation of another follows its result.
// CHECK:      fp8.packing = "{\22stored\22:[{\22argument\22:0,\22arrays\22:[\22values\22,\22scale_inv\22],\22result\22:2},
// CHECK:      func @main(%arg0: tensor<16x16xf16>, %arg1: tensor<f32>,
// CHECK-SAME:   %arg2: tensor<16x16xf8E4M3FN>, %arg3: tensor<f32>,
// CHECK-SAME:   %arg4: tensor<16x16xbf16>, %arg5: tensor<f32>,
// CHECK-SAME:   %arg6: tensor<16x16xf32> {tf.aliasing_output = 6 : i32})
// CHECK-SAME:   -> (tensor<16x16xf8E4M3FN>, tensor<f32>, tensor<16x16xbf16>, tensor<f32>,
// CHECK-SAME:       tensor<16x16xf16>, tensor<f32>, tensor<16x16xf32>)
// CHECK:        %[[AMAX:.+]]:3 = "stablehlo.reduce"
// CHECK:      func @pack(%arg0: tensor<16x16xf32>, %arg1: tensor<16x16xf32>, %arg2: tensor<16x16xf32>)
// CHECK:      func @unpack(%arg0: tensor<16x16xf16>, %arg1: tensor<f32>,
!m = tensor<16x16xf32>
func.func @main(%w: !m {fp8.optimizer = "parameter"}, %m: !m {fp8.optimizer = "first_moment"},
                %v: !m {fp8.optimizer = "second_moment"},
                %x: !m {tf.aliasing_output = 3 : i32}) -> (!m, !m, !m, !m) {
  %g = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  %m1 = "stablehlo.add"(%m, %g) : (!m, !m) -> !m
  %v1 = "stablehlo.maximum"(%v, %g) : (!m, !m) -> !m
  %u = "stablehlo.divide"(%m1, %v1) : (!m, !m) -> !m
  %w1 = "stablehlo.subtract"(%w, %u) : (!m, !m) -> !m
  return %m1, %v1, %w1, %g : !m, !m, !m, !m
}

// -----

!m = tensor<16x16xf32>
// expected-error @+1 {{expected 'fp8.optimizer' to be "parameter", "weight", "first_moment" or "second_moment", but argument 1 has "mu"}}
func.func @main(%x: !m, %w: !m {fp8.optimizer = "mu"}) -> !m {
  %y = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %y : !m
}

// -----

!m = tensor<16x16xf32>
// expected-error @+1 {{argument 2 ('arg2') is named as a part of the optimizer, but no result of its type updates it element by element}}
func.func @main(%x: !m, %w: !m {fp8.optimizer = "parameter"}, %m: !m {fp8.optimizer = "first_moment"},
                %v: !m {fp8.optimizer = "second_moment"}) -> !m {
  %y = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %y : !m
}
