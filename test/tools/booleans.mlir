// RUN: fp8-opt %s --mlir-print-elementsattrs-with-hex-if-larger=1 | FileCheck %s

// JAX writes a byte for each element, and MLIR 22 a bit. Both read a list.
// CHECK:      dense<{{\[\[}}[1,0,0],[1,1,0]],{{\[}}[0,0,0],[0,0,1]]]> : tensor<2x2x3xi1>
// CHECK-NEXT: dense<[1,0,0,1,1,0,0,0,0,0,0,1]> : tensor<12xi1>
// CHECK-NEXT: dense<"0x0100"> : tensor<2xi8>
func.func @main() {
  %0 = arith.constant dense<"0x010000010100000000000001"> : tensor<2x2x3xi1>
  %1 = arith.constant dense<"0x1908"> : tensor<12xi1>
  %2 = arith.constant dense<"0x0100"> : tensor<2xi8>
  return
}
