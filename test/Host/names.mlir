// `fp8.name` names a StableHLO argument, as a location does.

// RUN: fp8-opt %s --fp8-pipeline='target=dialect report=%t.json' -o /dev/null
// RUN: FileCheck %s < %t.json

// CHECK: "site": "h/0/fc/weight"
!m = tensor<16x16xf32>
func.func @main(%w: !m {fp8.name = "params.h.0.fc.weight"}, %x: !m {fp8.name = "inputs.0"}) -> !m {
  %0 = "stablehlo.dot"(%w, %x) : (!m, !m) -> !m
  return %0 : !m
}
