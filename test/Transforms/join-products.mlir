// RUN: fp8-opt %s --split-input-file --fp8-join-products | FileCheck %s

// CHECK-LABEL: func @joins_products_of_one_input(
// CHECK:         %[[W:.+]] = "stablehlo.concatenate"(%arg2, %arg4)
// CHECK:         %[[S:.+]] = "stablehlo.concatenate"(%arg3, %arg5)
// CHECK:         %[[Y:.+]] = fp8.dot %arg0, %arg1, %[[W]], %[[S]] {{.*}} -> tensor<1x16xf32>
// CHECK:         %[[Q:.+]] = "stablehlo.slice"(%[[Y]]) {{.*}}start_indices = array<i64: 0, 0>
// CHECK:         %[[K:.+]] = "stablehlo.slice"(%[[Y]]) {{.*}}start_indices = array<i64: 0, 8>
// CHECK:         return %[[Q]], %[[K]]
!x = tensor<1x32xf8E4M3FN>
!w = tensor<8x32xf8E4M3FN>
!s = tensor<8x1xf32>
!y = tensor<1x8xf32>
module attributes {fp8.joins_arguments} {
  func.func @joins_products_of_one_input(%x: !x, %i: tensor<1x1xf32>, %a: !w, %as: !s, %b: !w, %bs: !s) -> (!y, !y) {
    %0 = fp8.dot %x, %i, %a, %as {lhs_block = array<i64: 1, 0>, rhs_block = array<i64: 1, 0>} : (!x, tensor<1x1xf32>, !w, !s) -> !y
    %1 = fp8.dot %x, %i, %b, %bs {lhs_block = array<i64: 1, 0>, rhs_block = array<i64: 1, 0>} : (!x, tensor<1x1xf32>, !w, !s) -> !y
    return %0, %1 : !y, !y
  }
}

// -----

// The second weight would start inside a block of the first.
// CHECK-LABEL: func @leaves_partial_blocks(
// CHECK-COUNT-2: fp8.dot
!x = tensor<1x32xf8E4M3FN>
!w = tensor<8x32xf8E4M3FN>
!s = tensor<1x1xf32>
!y = tensor<1x8xf32>
module attributes {fp8.joins_arguments} {
  func.func @leaves_partial_blocks(%x: !x, %i: !s, %a: !w, %as: !s, %b: !w, %bs: !s) -> (!y, !y) {
    %0 = fp8.dot %x, %i, %a, %as {lhs_block = array<i64: 1, 32>, rhs_block = array<i64: 32, 32>} : (!x, !s, !w, !s) -> !y
    %1 = fp8.dot %x, %i, %b, %bs {lhs_block = array<i64: 1, 32>, rhs_block = array<i64: 32, 32>} : (!x, !s, !w, !s) -> !y
    return %0, %1 : !y, !y
  }
}
