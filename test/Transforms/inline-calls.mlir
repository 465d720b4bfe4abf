// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-inline-calls | FileCheck %s

// CHECK-LABEL: func @main(
// CHECK-NEXT:    %[[A:.+]] = "stablehlo.dot"(%arg0, %arg0) {fp8.recipe = #fp8.recipe<margin = 2, pow2 = on, recipe = delayed>}
// CHECK-NEXT:    %[[B:.+]] = "stablehlo.dot"(%[[A]], %[[A]]) {fp8.recipe = #fp8.recipe<margin = 2, pow2 = on>}
// CHECK-NEXT:    return %[[B]]
// CHECK-NOT:   func.func
!m = tensor<4x4xf32>
func.func @main(%x: !m) -> !m {
  %0 = call @outer(%x) {fp8.recipe = #fp8.recipe<recipe = delayed, margin = 1>} : (!m) -> !m
  %1 = call @layer(%0) : (!m) -> !m
  return %1 : !m
}
func.func private @outer(%x: !m) -> !m {
  %0 = call @layer(%x) : (!m) -> !m
  return %0 : !m
}
func.func private @layer(%x: !m) -> !m attributes {fp8.recipe = #fp8.recipe<margin = 2>} {
  %0 = "stablehlo.dot"(%x, %x) {fp8.recipe = #fp8.recipe<pow2 = on>} : (!m, !m) -> !m
  return %0 : !m
}

// -----

// CHECK-LABEL: func @main(
// CHECK-NEXT:    call @on_host
// CHECK:       func private @on_host
// CHECK:       func private @decomposed
func.func @main() {
  call @on_host() {mhlo.frontend_attributes = {_xla_compute_type = "host"}} : () -> ()
  "stablehlo.composite"() <{decomposition = @decomposed}> : () -> ()
  return
}
func.func private @on_host() { return }
func.func private @decomposed() { return }

// -----

// expected-error@+1 {{never to recur, but 'main' does not end}}
func.func @main() {
  call @main() : () -> ()
  return
}
