// torch-mlir writes weights as resources in StableHLO too.
// RUN: fp8-opt %s --fp8-pipeline='min-size=0 target=dialect' | FileCheck %s

// The weight is the constant, and it is quantized at compile time.
// No resource stays, since XLA reads none.
// CHECK-LABEL: func @main
// CHECK-NOT:     dense_resource
// CHECK:         dense<{{.*}}> : tensor<2x2xf8E4M3FN>
// CHECK:         fp8.dot
// CHECK:         value = dense<{{\[}}[1.0
func.func @main(%x: tensor<3x2xf32>) -> (tensor<3x2xf32>, tensor<1x4xf32>) {
  %w = "stablehlo.constant"() {value = dense_resource<weight> : tensor<2x2xf32>} : () -> tensor<2x2xf32>
  %y = "stablehlo.dot_general"(%x, %w) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>} : (tensor<3x2xf32>, tensor<2x2xf32>) -> tensor<3x2xf32>
  %bias = "stablehlo.constant"() <{value = dense_resource<weight> : tensor<1x4xf32>}> : () -> tensor<1x4xf32>
  return %y, %bias : tensor<3x2xf32>, tensor<1x4xf32>
}

{-# dialect_resources: {builtin: {weight: "0x040000000000803F000000400000404000008040"}} #-}
