// RUN: fp8-opt %s --split-input-file --fp8-prepare | FileCheck %s
// RUN: fp8-opt %s --split-input-file --fp8-prepare --fp8-prepare | FileCheck %s
// RUN: fp8-opt %s --split-input-file --fp8-apply-recipe=enabled=off 2>/dev/null | FileCheck %s --check-prefix=WIDE

// A call's recipe moves to the products that are inlined.
// CHECK-LABEL: func @inlines(
// CHECK-NEXT:    "stablehlo.dot"{{.*}}#fp8.recipe<pow2 = on>
// CHECK-NOT:   @layer
!m = tensor<16x16xf32>
func.func @inlines(%x: !m, %w: !m) -> !m {
  %0 = func.call @layer(%x, %w) {fp8.recipe = #fp8.recipe<pow2 = on>} : (!m, !m) -> !m
  return %0 : !m
}
func.func private @layer(%x: !m, %w: !m) -> !m {
  %0 = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %0 : !m
}

// -----

// CHECK-LABEL: func @expands_a_ragged_product(
// CHECK:         %[[ENDS:.+]] = "stablehlo.reduce"
// CHECK:         %[[NEW:.+]] = fp8.grouped %arg0, %arg1, %[[ENDS]]
// CHECK:         %[[OLD:.+]] = "chlo.ragged_dot"
// CHECK:         fp8.expansion %[[NEW]] of %[[NEW]] for %[[OLD]]
// CHECK-NEXT:    return %[[NEW]]

// If it stays wide, the model gets its own op back.
// WIDE-LABEL: func @expands_a_ragged_product(
// WIDE-NEXT:    %[[OLD:.+]] = "chlo.ragged_dot"
// WIDE-NOT:     stablehlo
// WIDE:         return %[[OLD]]
!x = tensor<8x16xf32>
!w = tensor<2x16x16xf32>
func.func @expands_a_ragged_product(%x: !x, %w: !w, %sizes: tensor<2xi32>) -> !x {
  %0 = "chlo.ragged_dot"(%x, %w, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<
      lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1],
      lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}> : (!x, !w, tensor<2xi32>) -> !x
  return %0 : !x
}
