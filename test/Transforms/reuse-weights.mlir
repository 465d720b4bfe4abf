// RUN: fp8-opt %s --split-input-file --verify-diagnostics \
// RUN:   --fp8-pipeline='recipe=delayed reuse-weights target=dialect' | FileCheck %s

// The second weight is also returned, so its wide copy stays.
// CHECK:      fp8.packing = "{\22dropped\22:[1],\22packed\22:[1,1,2,2],\22version\22:1}"
// CHECK:      func @main(%arg0: tensor<16x16xf32>, %arg1: tensor<16x16xf32>,
// CHECK-SAME:   %[[INV:[a-z0-9]+]]: tensor<f32>, %[[CODES:[a-z0-9]+]]: tensor<16x16xf8E4M3FN>,
// CHECK:        fp8.dot %{{.+}}, %{{.+}}, %[[CODES]], %[[INV]]
// CHECK:      func @pack(%[[W:[a-z0-9]+]]: tensor<16x16xf32>, %{{[a-z0-9]+}}: tensor<16x16xf32>, %{{[a-z0-9]+}}: tensor<4xf32>,
// CHECK:        %[[S:.+]], %[[I:.+]] = fp8.scale stored
// CHECK-NEXT:   %[[Q:.+]] = fp8.quantize %[[W]], %[[S]]
// CHECK-NEXT:   %[[T:.+]] = fp8.transpose %[[Q]]
// CHECK:        return %[[I]], %[[T]],
// CHECK:      func @unpack(
// CHECK-NEXT:   %[[BACK:.+]] = fp8.transpose %arg1
// CHECK-NEXT:   %[[WIDE:.+]] = fp8.dequantize %[[BACK]], %arg0
// CHECK-NEXT:   return %[[WIDE]] :
!m = tensor<16x16xf32>
func.func @main(%x: !m, %a: !m, %b: !m) -> (!m, !m) {
  %0 = "stablehlo.dot"(%x, %a) : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%0, %b) : (!m, !m) -> !m
  return %1, %b : !m, !m
}

// -----

!m = tensor<16x16xf32>
func.func @main(%x: !m loc("x"), %a: !m, %b: !m) -> !m {
  %w = "stablehlo.add"(%a, %b) : (!m, !m) -> !m
  // expected-warning@+1 {{reuse-weights leaves 1 casts of weights in the step}}
  %0 = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %0 : !m
}

// -----

!m = tensor<16x16xf32>
// expected-error@+1 {{reuse-weights adds functions named 'pack' and 'unpack'}}
func.func @pack(%x: !m, %w: !m) -> !m {
  %0 = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %0 : !m
}
