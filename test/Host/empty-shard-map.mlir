// RUN: fp8-opt %s --fp8-pipeline=target=dialect | FileCheck %s

// CHECK: sdy.manual_computation
// CHECK: fp8.dot
!m = tensor<16x16xf32>
func.func @main(%x: !m, %w: !m) -> !m {
  "sdy.manual_computation"() <{in_shardings = #sdy.sharding_per_value<[]>,
      manual_axes = #sdy<manual_axes{"d"}>, out_shardings = #sdy.sharding_per_value<[]>}> ({
    "sdy.return"() : () -> ()
  }) : () -> ()
  %0 = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %0 : !m
}
