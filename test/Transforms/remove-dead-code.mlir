// RUN: fp8-opt %s --fp8-remove-dead-code | FileCheck %s

!f = tensor<f32>
!b = tensor<i1>

// CHECK-LABEL: func @keeps_effects(
// CHECK-NEXT:    %[[A:.+]] = "stablehlo.abs"
// CHECK-NEXT:    "stablehlo.custom_call"(%[[A]]) <{has_side_effect = true}>
// CHECK-NEXT:    return
func.func @keeps_effects(%x: !f) {
  %0 = "stablehlo.abs"(%x) : (!f) -> !f
  %1 = "stablehlo.negate"(%x) : (!f) -> !f
  %2 = "stablehlo.custom_call"(%0) <{has_side_effect = true}> : (!f) -> !f
  %3 = "stablehlo.custom_call"(%1) <{has_side_effect = false}> : (!f) -> !f
  return
}

// The condition needs the first value, and only itself needs the second.
// CHECK-LABEL: func @drops_carried_values(
// CHECK-NEXT:    %[[LOOP:.+]]:2 = "stablehlo.while"(%arg1, %arg0)
// CHECK-NOT:       stablehlo.negate
// CHECK:           stablehlo.abs
// CHECK:         return %[[LOOP]]#1
func.func @drops_carried_values(%x: !f, %c: !b) -> !f {
  %0:3 = "stablehlo.while"(%c, %x, %x) ({
  ^bb0(%more: !b, %dead: !f, %live: !f):
    "stablehlo.return"(%more) : (!b) -> ()
  }, {
  ^bb0(%more: !b, %dead: !f, %live: !f):
    %1 = "stablehlo.negate"(%dead) : (!f) -> !f
    %2 = "stablehlo.abs"(%live) : (!f) -> !f
    "stablehlo.return"(%more, %1, %2) : (!b, !f, !f) -> ()
  }) : (!b, !f, !f) -> (!b, !f, !f)
  return %0#2 : !f
}

// CHECK-LABEL: func @drops_results_of_barriers_and_branches(
// CHECK-NEXT:    %[[B:.+]] = "stablehlo.optimization_barrier"(%arg1)
// CHECK-NEXT:    "stablehlo.case"
// CHECK-NEXT:      "stablehlo.return"(%[[B]])
func.func @drops_results_of_barriers_and_branches(%x: !f, %y: !f, %i: tensor<i32>) -> !f {
  %0:2 = "stablehlo.optimization_barrier"(%x, %y) : (!f, !f) -> (!f, !f)
  %1:2 = "stablehlo.case"(%i) ({
    "stablehlo.return"(%0#0, %0#1) : (!f, !f) -> ()
  }) : (tensor<i32>) -> (!f, !f)
  return %1#1 : !f
}
