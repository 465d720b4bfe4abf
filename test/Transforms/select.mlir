// DEFINE: %{options} =
// DEFINE: %{select} = fp8-opt %s --fp8-select='%{options}' 2>&1 | FileCheck %s

// RUN: %{select} --check-prefix=DEFAULT
// DEFAULT: fp8.selection = {{.*}}recipe = "current"
// DEFAULT: @up linear "h_0/up" {layers = array<i64: 0>, recipe = {{.*}}recipe = current
// DEFAULT: @scoped {{.*}}recipe = rowwise
// DEFAULT: @small {{.*}}reason = "the weight is 32 by 8, below min-size=16"
// DEFAULT: @head {{.*}}kept, {{.*}}reason = "keep-layers keeps each head; include overrides that"

// The last match wins. It comes on top of a scope, and inherits unless it names a recipe.
// REDEFINE: %{options} = format=e4m3 layers={*={recipe=mxfp8} h_*={pow2=off} head={enabled=on}}
// RUN: %{select} --check-prefix=LAYERS
// LAYERS: @up {{.*}}format = e4m3{{.*}}recipe = current
// LAYERS: @scoped {{.*}}pow2 = off, recipe = rowwise
// LAYERS: @small {{.*}}below min-size{{.*}}recipe = mxfp8
// LAYERS: @head head "head" {recipe =

// REDEFINE: %{options} = keep-first=1 exclude=head min-size=0
// RUN: %{select} --check-prefix=KEPT
// KEPT: @up {{.*}}reason = "keep-first or keep-last keeps its layer"
// KEPT: @small linear "small" {recipe =
// KEPT: @head head "head" {reason = "exclude matches it"

// REDEFINE: %{options} = gpu=sm_90
// RUN: %{select} --check-prefix=COST
// COST: @up {{.*}}reason = "on sm_90, FP8 would take an estimated

// REDEFINE: %{options} = strict
// RUN: not %{select} --check-prefix=STRICT --implicit-check-not=error:
// STRICT: error: strict is on, but the fprop of 'small' stays in high precision

// REDEFINE: %{options} = layers={h_2/*={enabled=off}}
// RUN: not %{select} --check-prefix=UNMATCHED
// UNMATCHED: error: the pattern 'h_2/*' of option 'layers' matches no site

// REDEFINE: %{options} = layers={small={margin=1}}
// RUN: not %{select} --check-prefix=IDLE
// IDLE: error: for 'small' in option 'layers': option 'margin' does not apply to the recipe current

// REDEFINE: %{options} = layers={small={target=cpu}}
// RUN: not %{select} --check-prefix=MODULE
// MODULE: option 'layers' is wrong for 'small': option 'target' concerns the whole module

// REDEFINE: %{options} = layers={recipe=mxfp8}
// RUN: not %{select} --check-prefix=BARE
// BARE: option 'layers' takes patterns with options, as in layers={*/up/*={recipe=rowwise}}, but got 'recipe'

!m = tensor<32x32xbf16>
!n = tensor<32x8xbf16>
fp8.site @up linear "h_0/up" {layers = array<i64: 0>}
fp8.site @scoped linear "h_1/up" {layers = array<i64: 1>}
fp8.site @small linear "small"
fp8.site @head head "head"
func.func @main(%x: !m, %w: !m, %v: !n) -> (!m, !n) {
  %0 = "stablehlo.dot"(%x, %w) {fp8.use = #fp8.use<@up, fprop, input, weight>} : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%0, %w) {fp8.use = #fp8.use<@scoped, fprop, input, weight>,
                                fp8.recipe = #fp8.recipe<recipe = rowwise>} : (!m, !m) -> !m
  %2 = "stablehlo.dot"(%1, %v) {fp8.use = #fp8.use<@small, fprop, input, weight>} : (!m, !n) -> !n
  %3 = "stablehlo.dot"(%1, %w) {fp8.use = #fp8.use<@head, fprop, input, weight>} : (!m, !m) -> !m
  return %3, %2 : !m, !n
}
