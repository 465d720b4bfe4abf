// An op that no pass knows stays as it is, and the products around it are converted.
// RUN: fp8-opt %s --split-input-file --fp8-pipeline='strict recipe=delayed target=portable' | FileCheck %s

// CHECK-LABEL: func @vectors(
// CHECK:         arith.constant dense<1.0{{.*}} : vector<16xf32>
// CHECK:         tensor<8x32xi8>
// CHECK:         vector.transfer_write
// CHECK:         "acme.region"
// CHECK-NEXT:      "acme.yield"
!x = tensor<8x32xf32>
func.func @vectors(%x: !x, %w: tensor<32x32xf32>) -> !x {
  %ones = arith.constant dense<1.0> : vector<16xf32>
  %zeros = arith.constant dense<0.0> : !x
  %y = linalg.matmul ins(%x, %w : !x, tensor<32x32xf32>) outs(%zeros : !x) -> !x
  %i = arith.constant 0 : index
  %z = vector.transfer_write %ones, %y[%i, %i] : vector<16xf32>, !x
  %out = "acme.region"() ({
    "acme.yield"(%z) : (!x) -> ()
  }) : () -> !x
  return %out : !x
}

// -----

// CHECK-LABEL: func @handles(
// CHECK:         arith.constant dense<1.0{{.*}} : vector<16xf32>
// CHECK:         "acme.wrap"
// CHECK:         "stablehlo.of_a_later_release"
// CHECK:         f8E4M3FN
!x = tensor<8x32xf32>
func.func @handles(%x: !x, %w: tensor<32x32xf32>) -> !x {
  %ones = arith.constant dense<1.0> : vector<16xf32>
  %handle = "acme.wrap"(%x, %ones) : (!x, vector<16xf32>) -> !acme.handle
  %h = "stablehlo.of_a_later_release"(%handle) : (!acme.handle) -> !x
  %y = "stablehlo.dot"(%h, %w) : (!x, tensor<32x32xf32>) -> !x
  return %y : !x
}
