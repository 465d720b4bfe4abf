// A site's recipe or reason can be changed between two passes.

// RUN: fp8-opt %s --fp8-prepare --fp8-mark-sites --fp8-select -o %t.mlir
// RUN: fp8-opt %t.mlir --fp8-apply-recipe | FileCheck %s --check-prefix=PLAIN
// PLAIN:         func.func @main
// PLAIN-COUNT-4: fp8.scale ratio
// PLAIN:         "stablehlo.dot"{{.*}}#fp8.use<@s2,

// RUN: sed -E '/fp8.site @s1/s/#fp8.recipe<[^>]*>/#fp8.recipe<recipe = mxfp8>/' %t.mlir > %t.1.mlir
// RUN: fp8-opt %t.1.mlir --fp8-apply-recipe | FileCheck %s --check-prefix=RECIPE
// RECIPE:         func.func @main
// RECIPE-COUNT-2: fp8.scale ratio
// RECIPE:         fp8.dot
// RECIPE-COUNT-2: fp8.scale rceil
// RECIPE:         fp8.dot {{.*}}lhs_block = array<i64: 1, 32>

// The pipeline goes on from there, and its report has the new recipe.
// RUN: fp8-opt %t.1.mlir --fp8-pipeline='report=%t.json' -o %t.out
// RUN: FileCheck %s --input-file=%t.json --check-prefix=REPORT
// REPORT: "site": "up"
// REPORT: "recipe": "mxfp8"
// REPORT: "site": "down"

// RUN: sed -E 's/reason = "[^"]*", //; s/linear "up" \{/&reason = "my own reason", /' %t.mlir \
// RUN:   | fp8-opt --fp8-apply-recipe | FileCheck %s --check-prefix=REASON
// REASON:         fp8.findings = {{.*}}reason = "my own reason"{{.*}}site = "up"
// REASON:         "stablehlo.dot"(%arg0, %arg1)
// REASON-COUNT-2: fp8.dot
// REASON-NOT:     "stablehlo.dot"

// RUN: sed -E '/fp8.site @s1/s/dpa = off/margin = 1/' %t.mlir | not fp8-opt --fp8-apply-recipe 2>&1 \
// RUN:   | FileCheck %s --check-prefix=WRONG
// WRONG: error: option 'margin' does not apply to the recipe current

// RUN: not fp8-opt %t.mlir --fp8-pipeline=exclude=up 2>&1 | FileCheck %s --check-prefix=LATE
// LATE: error: the module has its recipe already, so it is too late for exclude

!m = tensor<32x32xbf16>
func.func @main(%x: !m loc("x"), %up: !m loc("params['up']"), %down: !m loc("params['down']"),
                %head: !m loc("params['lm_head']")) -> !m {
  %0 = "stablehlo.dot"(%x, %up) : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%0, %down) : (!m, !m) -> !m
  %2 = "stablehlo.dot"(%1, %head) : (!m, !m) -> !m
  return %2 : !m
}
