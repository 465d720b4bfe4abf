// Records leave a while loop, an if and a switch. A branch that is not taken
// records nothing.

// RUN: fp8-opt %s --fp8-pipeline='recipe=delayed calibrate=on amax-history-len=2 min-size=0 report=%t.json' -o %t.mlir
// RUN: %python %S/Inputs/list_gemms.py %t.json | FileCheck %s --check-prefix=REPORT
// RUN: rm -f %t.state
// RUN: fp8-run %t.mlir --input=0.5 --input=2 --input=4 --input=8 --input=1 --state=%t.state | FileCheck %s
// RUN: %python %S/Inputs/list_scales.py %t.state | FileCheck %s --check-prefix=STATE

// RUN: fp8-opt %s --fp8-pipeline='recipe=current min-size=0 target=cpu' -o %t.cpu.mlir
// RUN: fp8-run %t.cpu.mlir --input=0.5 --input=2 --input=4 --input=8 --input=1 | FileCheck %s

// REPORT:      looped fprop None
// REPORT-NEXT: taken fprop None
// REPORT-NEXT: skipped fprop None
// REPORT-NEXT: switched fprop None

// The loop doubles 1 twice, and each later layer multiplies by 4 weights.
// CHECK: 2x4xf32 = {{\[}}[1024{{(\.000[0-9]*)?}},

// STATE:      looped/input 224
// STATE-NEXT: looped/weight 896
// STATE-NEXT: skipped/input 0
// STATE-NEXT: skipped/weight 0
// STATE-NEXT: switched/input 14
// STATE-NEXT: switched/weight 56
// STATE-NEXT: taken/input 112
// STATE-NEXT: taken/weight 224

func.func @main(%a: tensor<4x4xf32> {fp8.name = "params.looped"}, %b: tensor<4x4xf32> {fp8.name = "params.taken"},
                %c: tensor<4x4xf32> {fp8.name = "params.skipped"}, %d: tensor<4x4xf32> {fp8.name = "params.switched"},
                %x: tensor<2x4xf32> {fp8.name = "x"}) -> tensor<2x4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zeros = arith.constant dense<0.0> : tensor<2x4xf32>
  // Nothing needs the third value, so it goes.
  %count, %h, %unused = scf.while (%i = %c0, %now = %x, %other = %x) : (index, tensor<2x4xf32>, tensor<2x4xf32>) -> (index, tensor<2x4xf32>, tensor<2x4xf32>) {
    %goes_on = arith.cmpi slt, %i, %c2 : index
    scf.condition(%goes_on) %i, %now, %other : index, tensor<2x4xf32>, tensor<2x4xf32>
  } do {
  ^bb0(%i: index, %now: tensor<2x4xf32>, %other: tensor<2x4xf32>):
    %next = linalg.matmul ins(%now, %a : tensor<2x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
    %j = arith.addi %i, %c1 : index
    %twice = arith.addf %other, %other : tensor<2x4xf32>
    scf.yield %j, %next, %twice : index, tensor<2x4xf32>, tensor<2x4xf32>
  }
  %is_done = arith.cmpi eq, %count, %c2 : index
  %g = scf.if %is_done -> tensor<2x4xf32> {
    %y = linalg.matmul ins(%h, %b : tensor<2x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
    scf.yield %y : tensor<2x4xf32>
  } else {
    %y = linalg.matmul ins(%h, %c : tensor<2x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
    scf.yield %y : tensor<2x4xf32>
  }
  %result = scf.index_switch %count -> tensor<2x4xf32>
  case 2 {
    %y = linalg.matmul ins(%g, %d : tensor<2x4xf32>, tensor<4x4xf32>) outs(%zeros : tensor<2x4xf32>) -> tensor<2x4xf32>
    scf.yield %y : tensor<2x4xf32>
  }
  default {
    scf.yield %g : tensor<2x4xf32>
  }
  return %result : tensor<2x4xf32>
}
