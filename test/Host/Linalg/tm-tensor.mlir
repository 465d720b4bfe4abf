// RUN: fp8-opt %s --fp8-normalize -o %t
// RUN: fp8-run %t | FileCheck %s
// RUN: fp8-opt %s --mlir-print-op-generic | fp8-opt --fp8-normalize | diff - %t

func.func @main() -> (tensor<3x2xf32>, tensor<2x3xi32>, tensor<2xi32>, tensor<2x3xi32>, tensor<2x3xi64>, tensor<1x3x2xf32>, tensor<1x3x2xf32>) {
  // CHECK: 3x2xf32 = {{\[}}[4, 5], [1, 1], [7, 9]]
  %updates = arith.constant dense<[[[1.0, 2.0]], [[3.0, 4.0]], [[5.0, 6.0]]]> : tensor<3x1x2xf32>
  %rows = arith.constant dense<[[2], [0], [2]]> : tensor<3x1xi64>
  %ones = arith.constant dense<1.0> : tensor<3x2xf32>
  %scattered = tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(false)
      ins(%updates, %rows : tensor<3x1x2xf32>, tensor<3x1xi64>) outs(%ones : tensor<3x2xf32>) {
  ^bb0(%update: f32, %old: f32):
    %sum = arith.addf %old, %update : f32
    tm_tensor.yield %sum : f32
  } -> tensor<3x2xf32>

  // CHECK-NEXT: 2x3xi32 = {{\[}}[3, 4, 6], [5, 10, 14]]
  // CHECK-NEXT: 2xi32 = [6, 14]
  %numbers = arith.constant dense<[[3, 1, 2], [5, 5, 4]]> : tensor<2x3xi32>
  %no_sums = arith.constant dense<0> : tensor<2x3xi32>
  %no_totals = arith.constant dense<0> : tensor<2xi32>
  %sums, %totals = tm_tensor.scan dimension(1) inclusive(true)
      ins(%numbers : tensor<2x3xi32>) outs(%no_sums, %no_totals : tensor<2x3xi32>, tensor<2xi32>) {
  ^bb0(%before: i32, %next: i32):
    %sum = arith.addi %before, %next : i32
    tm_tensor.yield %sum : i32
  } -> tensor<2x3xi32>, tensor<2xi32>

  // CHECK-NEXT: 2x3xi32 = {{\[}}[1, 2, 3], [4, 5, 5]]
  // CHECK-NEXT: 2x3xi64 = {{\[}}[1, 2, 0], [2, 0, 1]]
  %places = arith.constant dense<[[0, 1, 2], [0, 1, 2]]> : tensor<2x3xi64>
  %sorted, %order = tm_tensor.sort dimension(1) outs(%numbers, %places : tensor<2x3xi32>, tensor<2x3xi64>) {
  ^bb0(%a: i32, %b: i32, %i: i64, %j: i64):
    %stays = arith.cmpi sle, %a, %b : i32
    tm_tensor.yield %stays : i1
  } -> tensor<2x3xi32>, tensor<2x3xi64>

  // The scores are 2 ln 3 and 0 before they are halved, so the weights are 3/4
  // and 1/4. The mask leaves both keys, the second, and none.
  // CHECK-NEXT: 1x3x2xf32 = {{\[\[}}[5, 10], [5, 10], [5, 10]]]
  // CHECK-NEXT: 1x3x2xf32 = {{\[\[}}[5, 10], [8, 16], [0, 0]]]
  %q = arith.constant dense<1.0> : tensor<1x3x4xf32>
  %k = arith.constant dense<[[[2.19722458, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]]]> : tensor<1x2x4xf32>
  %v = arith.constant dense<[[[4.0, 8.0], [8.0, 16.0]]]> : tensor<1x2x2xf32>
  %mask = arith.constant dense<[[[true, true], [false, true], [false, false]]]> : tensor<1x3x2xi1>
  %empty = tensor.empty() : tensor<1x3x2xf32>
  %all = tm_tensor.attention ins(%q, %k, %v : tensor<1x3x4xf32>, tensor<1x2x4xf32>, tensor<1x2x2xf32>)
      outs(%empty : tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  %masked = tm_tensor.attention ins(%q, %k, %v, %mask : tensor<1x3x4xf32>, tensor<1x2x4xf32>, tensor<1x2x2xf32>, tensor<1x3x2xi1>)
      outs(%empty : tensor<1x3x2xf32>) -> tensor<1x3x2xf32>
  return %scattered, %sums, %totals, %sorted, %order, %all, %masked
      : tensor<3x2xf32>, tensor<2x3xi32>, tensor<2xi32>, tensor<2x3xi32>, tensor<2x3xi64>, tensor<1x3x2xf32>, tensor<1x3x2xf32>
}
