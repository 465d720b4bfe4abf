// DEFINE: %{options} =
// DEFINE: %{report} = fp8-opt %s --fp8-pipeline='target=dialect report=%t.json %{options}' -o %t.mlir \
// DEFINE:   && FileCheck %s --input-file=%t.json
// DEFINE: %{run} = fp8-opt %s --fp8-pipeline='%{options}' -o %t.mlir 2>&1 | FileCheck %s

// RUN: %{report} --check-prefix=DEFAULT
// DEFAULT:      "converted": true
// DEFAULT:      "site": "a/kernel"
// DEFAULT:      "recipe": {
// DEFAULT:        "recipe": "mxfp8"
// DEFAULT:      "site": "a/kernel#2"
// DEFAULT:      "reason": "the model asks for the highest precision here; include overrides that"
// DEFAULT:      "reason": "the model keeps it wider than its 16-bit products; include overrides that"
// DEFAULT:      "reason": "the weight is 32 by 8, below min-size=16"
// DEFAULT:      "reason": "neither operand is a weight"
// DEFAULT-NEXT: "recomputed": false
// DEFAULT-NEXT: "role": "activation"
// DEFAULT:      "reason": "it is a convolution"
// DEFAULT-NEXT: "recomputed": false
// DEFAULT-NEXT: "role": "other"

// REDEFINE: %{options} = include=a/*,precise,router,double exclude=*#2
// RUN: %{report} --check-prefix=INCLUDE
// INCLUDE:      "converted": true
// INCLUDE:      "reason": "exclude matches it"
// INCLUDE:      "converted": true
// INCLUDE:      "site": "precise"
// INCLUDE:      "converted": true
// INCLUDE:      "site": "router"
// INCLUDE:      "reason": "include does not match it"
// INCLUDE:      "reason": "it has the type f64, not f32, bf16 or f16"

// REDEFINE: %{options} = weights=5 min-size=0
// RUN: %{report} --check-prefix=WEIGHTS
// WEIGHTS-COUNT-4: "site": null
// WEIGHTS:         "converted": true
// WEIGHTS:         "site": "small"

// REDEFINE: %{options} = include=small
// RUN: %{run} --check-prefix=NOTHING
// NOTHING: warning: nothing was converted to FP8: for 5 products, include does not match it; for 1 product, the weight is 32 by 8

// REDEFINE: %{options} = strict exclude=precise,router,double
// RUN: not %{run} --check-prefix=STRICT --implicit-check-not=error:
// STRICT: error: strict is on, but the fprop of 'small' stays in high precision: the weight is 32 by 8

// REDEFINE: %{options} = exclude=head
// RUN: not %{run} --check-prefix=UNMATCHED
// UNMATCHED: error: the pattern 'head' of option 'exclude' matches no site; there are a/kernel, a/kernel#2, precise

// REDEFINE: %{options} = weights=99
// RUN: not %{run} --check-prefix=NO-ARGUMENT
// NO-ARGUMENT: error: the pattern '99' of option 'weights' matches no float argument

// REDEFINE: %{options} = include=a{b
// RUN: not %{run} --check-prefix=BAD-PATTERN
// BAD-PATTERN: error: option 'include' has the bad pattern 'a{b'

// REDEFINE: %{options} = recipe=delayed amax-axes=data
// RUN: not %{run} --check-prefix=AXES
// AXES: error: option 'amax-axes' names 'data', but the mesh axes are: none

!m = tensor<32x32xbf16>
!f = tensor<32x32xf32>
!d = tensor<32x32xf64>
!n = tensor<32x8xbf16>
func.func @main(%x: !m loc("x"), %a: !m loc("params['a'].kernel"), %b: !m loc("params['precise']"),
                %c: !f loc("params['router']"), %e: !d loc("params['double']"),
                %small: !n loc("params['small']")) -> (!d, !n, !m) {
  %0 = "stablehlo.dot"(%x, %a) : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%0, %a) {fp8.recipe = #fp8.recipe<recipe = mxfp8>} : (!m, !m) -> !m
  %2 = "stablehlo.dot"(%1, %b) <{precision_config = [#stablehlo<precision HIGHEST>]}> : (!m, !m) -> !m
  %3 = "stablehlo.convert"(%2) : (!m) -> !f
  %4 = "stablehlo.dot"(%3, %c) : (!f, !f) -> !f
  %5 = "stablehlo.dot"(%2, %small) : (!m, !n) -> !n
  %6 = "stablehlo.convert"(%4) : (!f) -> !d
  %7 = "stablehlo.dot"(%6, %e) : (!d, !d) -> !d
  %8 = "stablehlo.dot"(%2, %1) : (!m, !m) -> !m
  %9 = "stablehlo.convolution"(%8, %8) : (!m, !m) -> !m
  return %7, %5, %9 : !d, !n, !m
}
