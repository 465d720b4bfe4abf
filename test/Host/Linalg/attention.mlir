// The products of tm_tensor.attention are attention to dpa, whatever its sizes.

// RUN: fp8-opt %s --fp8-pipeline='dpa=on target=cpu report=%t.json' -o %t
// RUN: %python %S/Inputs/list_gemms.py %t.json | FileCheck %s
// RUN: fp8-opt %s --fp8-normalize -o %t.wide
// RUN: fp8-run %t --compare=%t.wide --tolerance=0.1 --input=3x5x16=random --input=3x7x16=random --input=3x7x16=random

// CHECK-COUNT-2: attn activation 1 converted
func.func @main(%q: tensor<?x?x16xf32>, %k: tensor<?x?x16xf32>, %v: tensor<?x?x16xf32>) -> tensor<?x?x16xf32> {
  %0 = tm_tensor.attention ins(%q, %k, %v : tensor<?x?x16xf32>, tensor<?x?x16xf32>, tensor<?x?x16xf32>)
      outs(%q : tensor<?x?x16xf32>) -> tensor<?x?x16xf32>
  return %0 : tensor<?x?x16xf32>
}
