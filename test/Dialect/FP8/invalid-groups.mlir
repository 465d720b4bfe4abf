// RUN: fp8-opt %s --split-input-file --verify-diagnostics

func.func @no_groups(%x: tensor<8x4xf32>, %ends: tensor<0xi32>) {
  // expected-error@+1 {{expects a known number of groups, at least 1, in a matrix of rank 2}}
  %0 = fp8.amax %x, %ends : (tensor<8x4xf32>, tensor<0xi32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @groups_in_a_batch(%x: tensor<2x8x4xf32>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{in a matrix of rank 2, but got 'tensor<2xi32>' and 'tensor<2x8x4xf32>'}}
  %0 = fp8.amax %x, %ends : (tensor<2x8x4xf32>, tensor<2xi32>) -> tensor<3x1xf32>
  return
}

// -----

func.func @no_scale_for_the_rows_left_over(%x: tensor<8x4xf32>, %s: tensor<2x1xf32>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects one scale for each block, as in 'tensor<3x1xf32>'}}
  %0 = fp8.quantize %x, %s, %ends : (tensor<8x4xf32>, tensor<2x1xf32>, tensor<2xi32>) -> tensor<8x4xf8E4M3FN>
  return
}

// -----

func.func @blocks_that_cross_groups(%x: tensor<64x4xf32>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects one scale for each block, as in 'tensor<5x4xf32>'}}
  %0 = fp8.amax %x, %ends {block = array<i64: 32, 1>} : (tensor<64x4xf32>, tensor<2xi32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @groups_without_a_slot(%x: tensor<8x4xf8E4M3FN>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects groups to come with codes and a slot, a power of two from 2 to 128}}
  %0 = fp8.transpose %x, %ends : (tensor<8x4xf8E4M3FN>, tensor<2xi32>) -> tensor<4x96xf8E4M3FN>
  return
}

// -----

func.func @a_slot_without_groups(%x: tensor<8x4xf8E4M3FN>) {
  // expected-error@+1 {{expects groups to come with codes and a slot}}
  %0 = fp8.transpose %x {slot = 32} : (tensor<8x4xf8E4M3FN>) -> tensor<4x8xf8E4M3FN>
  return
}

// -----

func.func @no_room_between_groups(%x: tensor<8x4xf8E4M3FN>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects the result 'tensor<4x96xf8E4M3FN>'}}
  %0 = fp8.transpose %x, %ends {slot = 32} : (tensor<8x4xf8E4M3FN>, tensor<2xi32>) -> tensor<4x8xf8E4M3FN>
  return
}

// -----

!x = tensor<8x4xf8E4M3FN>
!w = tensor<3x5x4xf8E4M3FN>
func.func @more_experts_than_groups(%x: !x, %w: !w, %s: tensor<3x1xf32>, %t: tensor<f32>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects operands that agree in their batch axis}}
  %0 = fp8.dot %x, %s, %w, %t, %ends : (!x, tensor<3x1xf32>, !w, tensor<f32>, tensor<2xi32>) -> tensor<8x5xf32>
  return
}

// -----

!x = tensor<4x40xf8E4M3FN>
!s = tensor<1x3xf32>
func.func @a_part_of_a_slot(%x: !x, %s: !s, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects groups along K to lie in whole slots}}
  %0 = fp8.dot %x, %s, %x, %s, %ends : (!x, !s, !x, !s, tensor<2xi32>) -> tensor<2x4x4xf32>
  return
}

// -----

!x = tensor<4x384xf8E4M3FN>
!s = tensor<f32>
func.func @one_scale_for_all_groups_along_k(%x: !x, %s: !s, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects one scale for each block, as in 'tensor<1x3xf32>'}}
  %0 = fp8.dot %x, %s, %x, %s, %ends : (!x, !s, !x, !s, tensor<2xi32>) -> tensor<2x4x4xf32>
  return
}

// -----

func.func @a_wide_product_with_other_ends(%x: tensor<8x4xf32>, %w: tensor<3x4x5xf32>, %ends: tensor<2xi32>) {
  // expected-error@+1 {{expects [M, K] by [G, K, N] to give [M, N]}}
  %0 = fp8.grouped %x, %w, %ends : (tensor<8x4xf32>, tensor<3x4x5xf32>, tensor<2xi32>) -> tensor<8x5xf32>
  return
}

// -----

func.func @a_part_past_the_last(%x: tensor<4x16xf32>) {
  // expected-error@+1 {{expects a body that takes the operands' types}}
  %0 = fp8.kernel(%x) {parts = array<i64: 0, 1, 2, 2>} : (tensor<4x16xf32>) -> tensor<f32> {
  ^bb0(%half: tensor<4x8xf32>):
    %amax = fp8.amax %half : (tensor<4x8xf32>) -> tensor<f32>
    fp8.yield %amax : tensor<f32>
  }
  return
}
