// RUN: fp8-opt %s --fp8-pipeline='recipe=delayed min-size=0 target=dialect exclude=other/*,head' | FileCheck %s
// RUN: fp8-opt %s --fp8-prepare --fp8-prepare --fp8-mark-sites | FileCheck %s --check-prefix=SITES
// RUN: fp8-opt %s --fp8-prepare=entry=evaluate --fp8-mark-sites | FileCheck %s --check-prefix=ONE
// RUN: not fp8-opt %s --fp8-pipeline='min-size=0 stats=on' 2>&1 | FileCheck %s --check-prefix=STATS
// RUN: not fp8-opt %s --fp8-pipeline=entry=absent 2>&1 | FileCheck %s --check-prefix=ABSENT

// STATS:  this needs a single entry function, but the module has 'train', 'evaluate', 'other'; choose one with the option 'entry'
// ABSENT: option 'entry' names 'absent', but the public functions are 'train', 'evaluate', 'other', 'layer', 'echo'

// SITES:     fp8.site @s0 linear "w"
// SITES:     func @train({{.*}} attributes {fp8.entry, fp8.has_gradients}
// SITES:     fp8.site @s1 linear "w"
// SITES:     fp8.site @s2 linear "head"
// SITES:     func @evaluate({{.*}} attributes {fp8.entry}
// SITES:     fp8.site @s3 linear "other/arg1"
// SITES:     func @layer(
// SITES-NOT: fp8.entry
// SITES:       #fp8.no_site<other, "it is in a function that is not an entry">

// ONE-LABEL: func @train(
// ONE-NOT:   fp8.entry
// ONE:       fp8.site @s0 linear "w"

!m = tensor<4x4xf32>

// Both take one state, of three slots. Only the entry with gradients changes it.
// CHECK-LABEL: func @train(
// CHECK-SAME:    tensor<3xf32> {fp8.state}
// CHECK:         fp8.update
func.func @train(%x: !m {fp8.name = "x"}, %w: !m {fp8.name = "w"}) -> !m {
  %y = call @layer(%x, %w) : (!m, !m) -> !m
  %dw = "stablehlo.dot_general"(%x, %y) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>} : (!m, !m) -> !m
  return %dw : !m
}

// CHECK-LABEL: func @evaluate(
// CHECK-SAME:    %[[SCALES:[a-z0-9]+]]: tensor<3xf32> {fp8.state}
// CHECK-NOT:     fp8.update
// CHECK:         return %{{.+}}, %[[SCALES]],
func.func @evaluate(%x: !m {fp8.name = "x"}, %w: !m {fp8.name = "w"}, %v: !m {fp8.name = "params.head"}) -> !m {
  %h = call @layer(%x, %w) : (!m, !m) -> !m
  %y = call @layer(%h, %v) : (!m, !m) -> !m
  return %y : !m
}

// It converts nothing, so it gets no state.
// CHECK-LABEL: func @other(
// CHECK-NOT:     fp8.state
func.func @other(%x: !m, %w: !m) -> !m {
  %y = call @layer(%x, %w) : (!m, !m) -> !m
  return %y : !m
}

func.func @layer(%x: !m, %w: !m) -> !m {
  %y = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  return %y : !m
}

func.func @echo(%x: !m) -> !m {
  return %x : !m
}
