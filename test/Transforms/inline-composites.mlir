// RUN: fp8-opt %s --fp8-inline-calls | FileCheck %s

// CHECK-LABEL: func @main(
// A composite that holds a product, however deep, gives way to its decomposition.
// CHECK-NEXT:    %[[Y:.+]] = "stablehlo.dot"(%arg0, %arg0) {fp8.recipe = #fp8.recipe<recipe = mxfp8>}
// CHECK-NEXT:    %[[G:.+]] = "stablehlo.composite"(%[[Y]]) {decomposition = @gelu
// These stay: XLA's own FP8 product, and one that does not fit its decomposition.
// CHECK-NEXT:    "stablehlo.composite"(%[[G]]) {decomposition = @product, name = "xla.scaled_dot"}
// CHECK-NEXT:    "stablehlo.composite"() {decomposition = @product
// CHECK-NOT:   func private @layer
// CHECK:       func private @product
// CHECK:       func private @gelu
!m = tensor<4x4xf32>
func.func @main(%x: !m) -> (!m, !m) {
  %0 = "stablehlo.composite"(%x) {name = "a.layer", decomposition = @layer, fp8.recipe = #fp8.recipe<recipe = mxfp8>} : (!m) -> !m
  %1 = "stablehlo.composite"(%0) {name = "xla.scaled_dot", decomposition = @product} : (!m) -> !m
  %2 = "stablehlo.composite"() {name = "a.product", decomposition = @product} : () -> !m
  return %1, %2 : !m, !m
}
func.func private @layer(%x: !m) -> !m {
  %0 = "stablehlo.composite"(%x) {name = "a.product", decomposition = @product} : (!m) -> !m
  %1 = "stablehlo.composite"(%0) {name = "a.gelu", decomposition = @gelu} : (!m) -> !m
  return %1 : !m
}
func.func private @product(%x: !m) -> !m {
  %0 = "stablehlo.dot"(%x, %x) : (!m, !m) -> !m
  return %0 : !m
}
func.func private @gelu(%x: !m) -> !m {
  %0 = "stablehlo.tanh"(%x) : (!m) -> !m
  return %0 : !m
}
