// RUN: fp8-opt %s --cse | FileCheck %s

// CHECK-LABEL: func @merges_pure_ops(
// CHECK-NEXT:    %[[A:.+]] = "stablehlo.iota"() <{iota_dimension = 0 : i64}>
// CHECK-NEXT:    %[[B:.+]] = "stablehlo.iota"() <{iota_dimension = 1 : i64}>
// CHECK-NEXT:    return %[[A]], %[[A]], %[[B]]
!m = tensor<4x4xf32>
func.func @merges_pure_ops() -> (!m, !m, !m) {
  %0 = "stablehlo.iota"() <{iota_dimension = 0}> : () -> !m
  %1 = "stablehlo.iota"() <{iota_dimension = 0}> : () -> !m
  %2 = "stablehlo.iota"() <{iota_dimension = 1}> : () -> !m
  return %0, %1, %2 : !m, !m, !m
}

// CHECK-LABEL:   func @keeps_barriers_and_custom_calls(
// CHECK-COUNT-2:   stablehlo.optimization_barrier
// CHECK-COUNT-2:   stablehlo.custom_call
func.func @keeps_barriers_and_custom_calls(%x: !m) -> (!m, !m, !m, !m) {
  %0 = "stablehlo.optimization_barrier"(%x) : (!m) -> !m
  %1 = "stablehlo.optimization_barrier"(%x) : (!m) -> !m
  %2 = "stablehlo.custom_call"() <{call_target_name = "AllocateBuffer"}> : () -> !m
  %3 = "stablehlo.custom_call"() <{call_target_name = "AllocateBuffer"}> : () -> !m
  return %0, %1, %2, %3 : !m, !m, !m, !m
}
