// RUN: fp8-opt %s --split-input-file --fp8-record-stats --verify-diagnostics | FileCheck %s

// CHECK:       fp8.stats_layout = {rows = [unit, {{.*}}"w[1]"{{.*}}"v"{{.*}}version = 1 : i64}
// CHECK-LABEL: func.func @main(
// CHECK-SAME:    -> (tensor<4x8xf32>, tensor<3x7xf32> {fp8.stats})
// Both sites share the cast, and so its measurement.
// CHECK-COUNT-2: fp8.dequantize
// CHECK-NOT:   fp8.
func.func @main(%x: tensor<4x8xf32>, %codes: tensor<4x8xf8E4M3FN>, %s: tensor<f32>, %i: tensor<i32>) -> tensor<4x8xf32> {
  %y = "stablehlo.abs"(%x) : (tensor<4x8xf32>) -> tensor<4x8xf32>
  fp8.observe input %y, %codes, %s [%i : tensor<i32>] {sites = ["", "w[1]"]} : tensor<4x8xf32>, tensor<4x8xf8E4M3FN>, tensor<f32>
  fp8.observe input %y, %codes, %s {sites = ["v"]} : tensor<4x8xf32>, tensor<4x8xf8E4M3FN>, tensor<f32>
  return %y : tensor<4x8xf32>
}

// -----

module attributes {fp8.state_layout = "{}"} {
  // expected-error @+1 {{the module has its statistics or its state already}}
  func.func @main(%x: tensor<4x8xf32>, %codes: tensor<4x8xf8E4M3FN>, %s: tensor<f32>) {
    fp8.observe grad %x, %codes, %s {sites = ["w"]} : tensor<4x8xf32>, tensor<4x8xf8E4M3FN>, tensor<f32>
    return
  }
}
