// RUN: fp8-opt %s --fp8-form-kernels | FileCheck %s
// RUN: fp8-opt %s --fp8-form-kernels=fuse=off | FileCheck %s --check-prefix=APART

// APART-NOT: arith.
// APART-NOT: math.

!x = tensor<4x8xbf16>
!w = tensor<4x8xf32>
!q = tensor<4x8xf8E4M3FN>
!k = tensor<8x8xf8E4M3FN>
!r = tensor<4x1xf32>
!f = tensor<f32>

// CHECK-LABEL: func @each_narrow_op_rounds(
// CHECK-NEXT:    fp8.kernel(%arg0, %arg1)
// CHECK:           %[[T:.+]] = math.tanh
// CHECK-NEXT:      %[[N:.+]] = arith.truncf %[[T]]
// CHECK-NEXT:      %[[W:.+]] = arith.extf %[[N]]
// CHECK-NEXT:      %[[P:.+]] = arith.mulf %[[W]]
// CHECK-NEXT:      %[[Y:.+]] = arith.truncf %[[P]]
// CHECK-NEXT:      fp8.quantize %[[Y]]
// CHECK-NOT:     stablehlo
func.func @each_narrow_op_rounds(%x: !x, %s: !f) -> !q {
  %0 = "stablehlo.tanh"(%x) : (!x) -> !x
  %1 = "stablehlo.multiply"(%0, %x) : (!x, !x) -> !x
  %q = fp8.quantize %1, %s : (!x, !f) -> !q
  return %q : !q
}

// CHECK-LABEL: func @an_unknown_op_cuts_the_chain(
// CHECK-NEXT:    %[[S:.+]] = "stablehlo.sine"
// CHECK-NEXT:    fp8.kernel(%[[S]], %arg1)
// CHECK:           arith.negf
func.func @an_unknown_op_cuts_the_chain(%x: !w, %s: !f) -> !q {
  %0 = "stablehlo.sine"(%x) : (!w) -> !w
  %1 = "stablehlo.negate"(%0) : (!w) -> !w
  %q = fp8.quantize %1, %s : (!w, !f) -> !q
  return %q : !q
}

// CHECK-LABEL: func @two_halves_are_read_in_place(
// CHECK-NEXT:    fp8.kernel(%arg0, %arg0, %arg1) {parts = array<i64: 0, 1, 0, 2, 1, 1, 1, 2>}
// CHECK:           arith.mulf
func.func @two_halves_are_read_in_place(%x: tensor<4x16xf32>, %s: !f) -> !q {
  %a = "stablehlo.slice"(%x) {start_indices = array<i64: 0, 0>} : (tensor<4x16xf32>) -> !w
  %b = "stablehlo.slice"(%x) {start_indices = array<i64: 0, 8>} : (tensor<4x16xf32>) -> !w
  %0 = "stablehlo.multiply"(%a, %b) : (!w, !w) -> !w
  %q = fp8.quantize %0, %s : (!w, !f) -> !q
  return %q : !q
}

// CHECK-LABEL: func @two_slices_are_not_written_out(
// CHECK:         %[[P:.+]] = "stablehlo.multiply"
// CHECK-NEXT:    fp8.kernel(%[[P]], %arg1)
func.func @two_slices_are_not_written_out(%x: tensor<4x16xf32>, %s: !f) -> !q {
  %a = "stablehlo.slice"(%x) {start_indices = array<i64: 0, 1>} : (tensor<4x16xf32>) -> !w
  %b = "stablehlo.slice"(%x) {start_indices = array<i64: 0, 7>} : (tensor<4x16xf32>) -> !w
  %0 = "stablehlo.multiply"(%a, %b) : (!w, !w) -> !w
  %q = fp8.quantize %0, %s : (!w, !f) -> !q
  return %q : !q
}

// CHECK-LABEL: func @only_what_is_used_leaves_a_product(
// CHECK-NEXT:    %[[K:.+]]:2 = fp8.kernel
// CHECK:           %[[D:.+]] = fp8.dot
// CHECK-NEXT:      %[[H:.+]] = arith.addf %[[D]]
// CHECK-NEXT:      %[[E:.+]] = math.exp %[[H]]
// CHECK-NEXT:      %[[Q:.+]] = fp8.quantize %[[E]]
// CHECK-NEXT:      fp8.yield %[[Q]], %[[H]]
// CHECK:         return %[[K]]#0, %[[K]]#1
func.func @only_what_is_used_leaves_a_product(%a: !q, %b: !k, %s: !f, %c: tensor<4x8xf32>) -> (!q, !w, !w) {
  %0 = fp8.dot %a, %s, %b, %s : (!q, !f, !k, !f) -> !w
  %1 = "stablehlo.add"(%0, %c) : (!w, !w) -> !w
  %2 = "stablehlo.exponential"(%1) : (!w) -> !w
  %q = fp8.quantize %2, %s : (!w, !f) -> !q
  return %q, %1, %c : !q, !w, !w
}

// CHECK-LABEL: func @the_later_of_two_products_adds_them(
// CHECK-NEXT:    %[[FIRST:.+]] = fp8.kernel
// CHECK-NOT:       arith.addf
// CHECK:         fp8.kernel({{.*}}, %[[FIRST]])
// CHECK:           arith.addf
func.func @the_later_of_two_products_adds_them(%a: !q, %b: !k, %s: !f) -> !w {
  %0 = fp8.dot %a, %s, %b, %s : (!q, !f, !k, !f) -> !w
  %1 = fp8.dot %a, %s, %b, %s {split_accumulator} : (!q, !f, !k, !f) -> !w
  %2 = "stablehlo.add"(%0, %1) : (!w, !w) -> !w
  return %2 : !w
}

// CHECK-LABEL: func @an_accumulator_is_overwritten(
// CHECK-NEXT:    fp8.kernel({{.*}}, %arg3) {fp8.in_place = array<i64: 0, 4>}
func.func @an_accumulator_is_overwritten(%a: !q, %b: !k, %s: !f, %total: !w) -> !w {
  %0 = fp8.dot %a, %s, %b, %s : (!q, !f, !k, !f) -> !w
  %1 = "stablehlo.add"(%total, %0) : (!w, !w) -> !w
  return %1 : !w
}

// CHECK-LABEL: func @a_column_that_every_tile_reads_is_not(
// CHECK-NOT:     fp8.in_place
func.func @a_column_that_every_tile_reads_is_not(%a: !q, %b: !k, %s: !f, %t: !r) -> (!w, !r) {
  %0 = "stablehlo.negate"(%t) : (!r) -> !r
  %1 = "stablehlo.broadcast_in_dim"(%0) {broadcast_dimensions = array<i64: 0, 1>} : (!r) -> !w
  %2 = fp8.dot %a, %s, %b, %s : (!q, !f, !k, !f) -> !w
  %3 = "stablehlo.multiply"(%2, %1) : (!w, !w) -> !w
  return %3, %0 : !w, !r
}

// CHECK-LABEL: func @a_scale_that_is_also_data_stays_with_the_host(
// CHECK-NEXT:    %[[S:.+]] = "stablehlo.abs"
// CHECK-NEXT:    fp8.kernel({{.*}}%[[S]])
func.func @a_scale_that_is_also_data_stays_with_the_host(%x: !w, %t: !r) -> !q {
  %0 = "stablehlo.abs"(%t) : (!r) -> !r
  %1 = "stablehlo.broadcast_in_dim"(%0) {broadcast_dimensions = array<i64: 0, 1>} : (!r) -> !w
  %2 = "stablehlo.add"(%x, %1) : (!w, !w) -> !w
  %q = fp8.quantize %2, %0 {block = array<i64: 1, 0>} : (!w, !r) -> !q
  return %q : !q
}

// CHECK-LABEL: func @a_user_in_a_later_block(
// CHECK:           arith.negf
// CHECK:         ^bb1
func.func @a_user_in_a_later_block(%a: !q, %b: !k, %s: !f) -> !w {
  %0 = fp8.dot %a, %s, %b, %s : (!q, !f, !k, !f) -> !w
  %1 = "stablehlo.negate"(%0) : (!w) -> !w
  cf.br ^next
^next:
  return %1 : !w
}
