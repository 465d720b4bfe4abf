// Each named product is read by its maps and body, and the rest say why not.

// RUN: fp8-opt %s --fp8-pipeline='min-size=0 report=%t.json' -o %t.mlir
// RUN: %python %S/Inputs/list_gemms.py %t.json | FileCheck %s --match-full-lines
// RUN: fp8-run %t.mlir --compare=%s --tolerance=0.08 --input=random --input=random --input=random \
// RUN:   --input=random --input=random --input=random --input=random --input=random --input=random

func.func @main(%a: tensor<16x32xf32> {fp8.name = "params.matvec"},
                %b: tensor<32x16xf32> {fp8.name = "params.vecmat"},
                %c: tensor<2x32x16xf32> {fp8.name = "params.experts"},
                %d: tensor<2x32x16xf32> {fp8.name = "params.heads"},
                %e: tensor<16x32xf32> {fp8.name = "params.transposed"},
                %f: tensor<3x32x16xf32> {fp8.name = "params.filter"},
                %v: tensor<32xf32> {fp8.name = "x.vector"},
                %m: tensor<8x32xf32> {fp8.name = "x.matrix"},
                %s: tensor<2x8x32xf32> {fp8.name = "x.stack"})
    -> (tensor<16xf32>, tensor<16xf32>, tensor<2x8x16xf32>, tensor<8x16xf32>, tensor<8x16xf32>,
        tensor<2x6x16xf32>, tensor<f32>, tensor<8x16xf32>, tensor<8xf32>) {
  %scalar = arith.constant dense<0.0> : tensor<f32>
  %column = arith.constant dense<0.0> : tensor<8xf32>
  %vector = arith.constant dense<0.0> : tensor<16xf32>
  %matrix = arith.constant dense<1.0> : tensor<8x16xf32>
  %stack = arith.constant dense<0.0> : tensor<2x8x16xf32>
  %image = arith.constant dense<0.0> : tensor<2x6x16xf32>

  // CHECK: matvec fprop 1 converted
  %0 = linalg.matvec ins(%a, %v : tensor<16x32xf32>, tensor<32xf32>) outs(%vector : tensor<16xf32>) -> tensor<16xf32>
  // CHECK-NEXT: vecmat fprop 1 converted
  %1 = linalg.vecmat ins(%v, %b : tensor<32xf32>, tensor<32x16xf32>) outs(%vector : tensor<16xf32>) -> tensor<16xf32>
  // CHECK-NEXT: experts fprop 1 converted
  %2 = linalg.batch_matmul ins(%s, %c : tensor<2x8x32xf32>, tensor<2x32x16xf32>) outs(%stack : tensor<2x8x16xf32>) -> tensor<2x8x16xf32>
  // CHECK-NEXT: heads fprop 1 converted
  %3 = linalg.batch_reduce_matmul ins(%s, %d : tensor<2x8x32xf32>, tensor<2x32x16xf32>) outs(%matrix : tensor<8x16xf32>) -> tensor<8x16xf32>
  // CHECK-NEXT: transposed fprop 1 converted
  %4 = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%m, %e : tensor<8x32xf32>, tensor<16x32xf32>) outs(%matrix : tensor<8x16xf32>) -> tensor<8x16xf32>
  // CHECK-NEXT: None other 1 it is a convolution
  %5 = linalg.conv_1d_nwc_wcf ins(%s, %f : tensor<2x8x32xf32>, tensor<3x32x16xf32>) outs(%image : tensor<2x6x16xf32>) -> tensor<2x6x16xf32>
  // CHECK-NEXT: None activation 1 neither operand is a weight{{.*}}
  %6 = linalg.dot ins(%v, %v : tensor<32xf32>, tensor<32xf32>) outs(%scalar : tensor<f32>) -> tensor<f32>
  // This is no product, although linalg's own matcher takes it for one.
  %7 = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
                       iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%m, %b : tensor<8x32xf32>, tensor<32x16xf32>) outs(%matrix : tensor<8x16xf32>) {
  ^bb0(%x: f32, %w: f32, %sum: f32):
    %negated = arith.negf %x : f32
    %term = arith.mulf %negated, %w : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<8x16xf32>
  // CHECK-NEXT: None other 1 it is a product in which one tensor alone has an axis
  // CHECK-NOT: {{.+}}
  %8 = linalg.generic {indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m)>],
                       iterator_types = ["parallel", "reduction", "reduction"]}
      ins(%m, %b : tensor<8x32xf32>, tensor<32x16xf32>) outs(%column : tensor<8xf32>) {
  ^bb0(%x: f32, %w: f32, %sum: f32):
    %term = arith.mulf %x, %w : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<8xf32>
  return %0, %1, %2, %3, %4, %5, %6, %7, %8 : tensor<16xf32>, tensor<16xf32>, tensor<2x8x16xf32>, tensor<8x16xf32>, tensor<8x16xf32>,
      tensor<2x6x16xf32>, tensor<f32>, tensor<8x16xf32>, tensor<8xf32>
}
