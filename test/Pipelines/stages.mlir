// Names outlast the printing of a module between any two stages.
// RUN: fp8-opt %s | fp8-opt --fp8-prepare | fp8-opt --fp8-mark-sites \
// RUN:   | fp8-opt --fp8-select='layers={fc={recipe=rowwise},up={enabled=off}}' -o %t
// RUN: FileCheck %s < %t

// A name that is an attribute needs no location.
// RUN: fp8-opt %s --fp8-prepare --mlir-print-debuginfo=false | fp8-opt --fp8-mark-sites \
// RUN:   | FileCheck %s --check-prefix=BARE
// BARE: fp8.site @s0 linear "arg0"
// BARE: fp8.site @s1 linear "up"

// RUN: not fp8-opt %t --fp8-pipeline=strict 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: it is too late for strict

// RUN: sed 's/reason =/reasn =/' %t | not fp8-opt 2>&1 | FileCheck %s --check-prefix=SLIP
// SLIP: expects only its own attributes, such as 'recipe' and 'reason', but got 'reasn'

// RUN: not fp8-opt %s --fp8-pipeline=strict 2>&1 | FileCheck %s --check-prefix=STRICT
// STRICT: strict is on, but {{.*}}an einsum

!x = tensor<4x32xf32>
!w = tensor<32x32xf32>

// CHECK: fp8.site @s0 linear "fc" {{.*}} recipe = rowwise
// CHECK: fp8.site @s1 linear "up" {{.*}} reason = "FP8 is not enabled here"
func.func @main(%fc: !w loc("params['fc']"), %up: !w {fp8.name = "params.up"},
                %down: !w loc("params['down']"), %x: !x loc("x")) -> !x {
  %0 = "stablehlo.dot"(%x, %fc) : (!x, !w) -> !x
  %1 = "stablehlo.dot"(%0, %up) : (!x, !w) -> !x
  %2 = "stablehlo.einsum"(%1, %down) {einsum_config = "ab,bc->ac"} : (!x, !w) -> !x
  return %2 : !x
}
