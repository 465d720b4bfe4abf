// RUN: fp8-opt %s --split-input-file --fp8-normalize --fp8-remove-dead-code -mlir-print-local-scope -o %t.once
// RUN: FileCheck %s < %t.once
// RUN: fp8-opt %t.once --split-input-file --fp8-normalize -mlir-print-local-scope | diff - %t.once

// CHECK-LABEL: func @keeps_a_plain_product(
// CHECK:         %[[Y:.+]] = linalg.matmul
// CHECK-NEXT:    return %[[Y]]
func.func @keeps_a_plain_product(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>) -> tensor<2x4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<2x4xf32>
  %y = linalg.matmul ins(%x, %w : tensor<2x3xf32>, tensor<3x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: func @adds_the_init_afterwards(
// CHECK-SAME:    %[[INIT:[a-z0-9]+]]: tensor<2x4xf32>)
// CHECK:         %[[ZEROS:.+]] = linalg.fill
// CHECK-NEXT:    %[[Y:.+]] = linalg.generic {{.*}} outs(%[[ZEROS]] {{.*}}fp8.recipe
// CHECK:         %[[SUM:.+]] = linalg.generic {{.*}} ins(%[[Y]] : tensor<2x4xf32>) outs(%[[INIT]]
// CHECK:           arith.addf
// CHECK:         return %[[SUM]]
func.func @adds_the_init_afterwards(%x: tensor<2x3xf32>, %w: tensor<3x4xf32>, %init: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = linalg.matmul {fp8.recipe = #fp8.recipe<recipe = mxfp8>} ins(%x, %w : tensor<2x3xf32>, tensor<3x4xf32>) outs(%init : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}

// -----

// CHECK-LABEL: func @drops_a_collapsed_broadcast(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: tensor<6x2x3xf32>, %[[W:[a-z0-9]+]]: tensor<3x4xf32>)
// CHECK-NOT:     linalg.broadcast
// CHECK:         linalg.generic {{.*}} ins(%[[X]], %[[W]] : {{.*}} outs({{.*}} : tensor<6x2x4xf32>)
func.func @drops_a_collapsed_broadcast(%x: tensor<6x2x3xf32>, %w: tensor<3x4xf32>) -> tensor<6x2x4xf32> {
  %empty = tensor.empty() : tensor<2x3x3x4xf32>
  %all = linalg.broadcast ins(%w : tensor<3x4xf32>) outs(%empty : tensor<2x3x3x4xf32>) dimensions = [0, 1]
  %stack = tensor.collapse_shape %all [[0, 1], [2], [3]] : tensor<2x3x3x4xf32> into tensor<6x3x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<6x2x4xf32>
  %y = linalg.batch_matmul ins(%x, %stack : tensor<6x2x3xf32>, tensor<6x3x4xf32>) outs(%zeros : tensor<6x2x4xf32>) -> tensor<6x2x4xf32>
  return %y : tensor<6x2x4xf32>
}

// -----

// CHECK-LABEL: func @drops_a_batch_of_one(
// CHECK-SAME:    %[[W:[a-z0-9]+]]: tensor<4x3xf32>, %[[X:[a-z0-9]+]]: tensor<3x2xf32>)
// CHECK:         %[[Y:.+]] = linalg.generic {{.*}} ins(%[[W]], %[[X]] :
// CHECK:         tensor.expand_shape %[[Y]] {{.*}} into tensor<1x4x2xf32>
func.func @drops_a_batch_of_one(%w: tensor<4x3xf32>, %x: tensor<3x2xf32>) -> tensor<1x4x2xf32> {
  %ws = tensor.expand_shape %w [[0, 1], [2]] output_shape [1, 4, 3] : tensor<4x3xf32> into tensor<1x4x3xf32>
  %xs = tensor.expand_shape %x [[0, 1], [2]] output_shape [1, 3, 2] : tensor<3x2xf32> into tensor<1x3x2xf32>
  %zeros = arith.constant dense<0.0> : tensor<1x4x2xf32>
  %y = linalg.batch_matmul ins(%ws, %xs : tensor<1x4x3xf32>, tensor<1x3x2xf32>) outs(%zeros : tensor<1x4x2xf32>) -> tensor<1x4x2xf32>
  return %y : tensor<1x4x2xf32>
}

// -----

// Grouped heads repeat each key, so the batch axis is still one.
// CHECK-LABEL: func @keeps_a_partial_broadcast(
// CHECK:         linalg.batch_matmul
func.func @keeps_a_partial_broadcast(%q: tensor<6x2x3xf32>, %k: tensor<2x3x4xf32>) -> tensor<6x2x4xf32> {
  %empty = tensor.empty() : tensor<2x3x3x4xf32>
  %all = linalg.broadcast ins(%k : tensor<2x3x4xf32>) outs(%empty : tensor<2x3x3x4xf32>) dimensions = [1]
  %keys = tensor.collapse_shape %all [[0, 1], [2], [3]] : tensor<2x3x3x4xf32> into tensor<6x3x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<6x2x4xf32>
  %y = linalg.batch_matmul ins(%q, %keys : tensor<6x2x3xf32>, tensor<6x3x4xf32>) outs(%zeros : tensor<6x2x4xf32>) -> tensor<6x2x4xf32>
  return %y : tensor<6x2x4xf32>
}

// -----

// PyTorch's decomposition of a bf16 addmm widens what it then rounds again.
// CHECK-LABEL: func @narrows_a_widened_addmm(
// CHECK:         linalg.generic {{.*}} ins({{.*}} : tensor<2x3xbf16>, tensor<3x4xbf16>) outs({{.*}} : tensor<2x4xf32>)
// CHECK:         linalg.matmul ins({{.*}} : tensor<2x3xf32>, tensor<3x4xf32>)
func.func @narrows_a_widened_addmm(%x: tensor<2x3xbf16>, %w: tensor<3x4xbf16>, %bias: tensor<2x4xf32>) -> (tensor<2x4xbf16>, tensor<2x4xf32>) {
  %wide_x = arith.extf %x : tensor<2x3xbf16> to tensor<2x3xf32>
  %wide_w = arith.extf %w : tensor<3x4xbf16> to tensor<3x4xf32>
  %zeros = arith.constant dense<0.0> : tensor<2x4xf32>
  %y = linalg.matmul ins(%wide_x, %wide_w : tensor<2x3xf32>, tensor<3x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  %sum = arith.addf %y, %bias : tensor<2x4xf32>
  %rounded = arith.truncf %sum : tensor<2x4xf32> to tensor<2x4xbf16>
  // This one is meant to be wide.
  %logits = linalg.matmul ins(%wide_x, %wide_w : tensor<2x3xf32>, tensor<3x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %rounded, %logits : tensor<2x4xbf16>, tensor<2x4xf32>
}

// -----

// CHECK-LABEL: func @drops_a_broadcast_written_as_a_lookup(
// CHECK-SAME:    %[[X:[a-z0-9]+]]: tensor<?x2x3xf32>, %[[W:[a-z0-9]+]]: tensor<3x4xf32>,
// CHECK-NOT:     tensor.extract
// CHECK:         linalg.generic {{.*}} ins(%[[X]], %[[W]] : {{.*}} outs({{.*}} : tensor<?x2x4xf32>)
func.func @drops_a_broadcast_written_as_a_lookup(%x: tensor<?x2x3xf32>, %w: tensor<3x4xf32>, %count: index) -> tensor<?x2x4xf32> {
  %empty = tensor.empty(%count) : tensor<?x3x4xf32>
  %stack = linalg.generic {indexing_maps = [affine_map<(b, k, n) -> (b, k, n)>], iterator_types = ["parallel", "parallel", "parallel"]}
      outs(%empty : tensor<?x3x4xf32>) {
  ^bb0(%unused: f32):
    %k = linalg.index 1 : index
    %n = linalg.index 2 : index
    %element = tensor.extract %w[%k, %n] : tensor<3x4xf32>
    linalg.yield %element : f32
  } -> tensor<?x3x4xf32>
  %zero = arith.constant 0.0 : f32
  %zeros = tensor.splat %zero[%count] : tensor<?x2x4xf32>
  %y = linalg.batch_matmul ins(%x, %stack : tensor<?x2x3xf32>, tensor<?x3x4xf32>) outs(%zeros : tensor<?x2x4xf32>) -> tensor<?x2x4xf32>
  return %y : tensor<?x2x4xf32>
}
