// RUN: fp8-opt %s --fp8-apply-recipe=recipe=delayed | FileCheck %s
// RUN: fp8-opt %s --fp8-apply-recipe='keep-gemms=wgrad' | FileCheck %s --check-prefix=WIDE
// RUN: fp8-opt %s --fp8-apply-recipe='keep-last=1' | FileCheck %s --check-prefix=LAST
// RUN: fp8-opt %s --fp8-apply-recipe='layers={w[2]={enabled=off}}' | FileCheck %s --check-prefix=LAST
// RUN: not fp8-opt %s --fp8-apply-recipe='layers={w[1]={recipe=mxfp8}}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=MIXED
// RUN: fp8-opt %s --fp8-mark-sites | FileCheck %s --check-prefix=MARKS

// The marks hold all that the rewrite needs, so they may pass through a file.
// RUN: fp8-opt %s --fp8-mark-sites | fp8-opt --fp8-select=recipe=delayed \
// RUN:   | fp8-opt --fp8-apply-recipe | FileCheck %s

// A scan over three layers, which stacks their inputs, and its backward loop.
!i = tensor<i32>
!m = tensor<16x16xbf16>
!e = tensor<1x16x16xbf16>
!s = tensor<3x16x16xbf16>
#nn = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>
#nt = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>
#tn = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>
#less = #stablehlo<comparison_direction LT>
func.func @main(%w: !s loc("w"), %x: !m loc("x"), %empty: !s) -> (!m, !s) {
  %zero = "stablehlo.constant"() <{value = dense<0> : !i}> : () -> !i
  %one = "stablehlo.constant"() <{value = dense<1> : !i}> : () -> !i
  %two = "stablehlo.constant"() <{value = dense<2> : !i}> : () -> !i
  %three = "stablehlo.constant"() <{value = dense<3> : !i}> : () -> !i
  %forward:3 = "stablehlo.while"(%zero, %x, %empty) ({
  ^bb0(%i: !i, %h: !m, %saved: !s):
    %more = "stablehlo.compare"(%i, %three) <{comparison_direction = #less}> : (!i, !i) -> tensor<i1>
    "stablehlo.return"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: !i, %h: !m, %saved: !s):
    %0 = "stablehlo.dynamic_slice"(%w, %i, %zero, %zero) : (!s, !i, !i, !i) -> !e
    %wi = "stablehlo.reshape"(%0) : (!e) -> !m
    %y = "stablehlo.dot_general"(%h, %wi) <{dot_dimension_numbers = #nn}> : (!m, !m) -> !m
    %1 = "stablehlo.reshape"(%h) : (!m) -> !e
    %2 = "stablehlo.dynamic_update_slice"(%saved, %1, %i, %zero, %zero) : (!s, !e, !i, !i, !i) -> !s
    %next = "stablehlo.add"(%i, %one) : (!i, !i) -> !i
    "stablehlo.return"(%next, %y, %2) : (!i, !m, !s) -> ()
  }) : (!i, !m, !s) -> (!i, !m, !s)
  %backward:3 = "stablehlo.while"(%zero, %forward#1, %empty) ({
  ^bb0(%j: !i, %g: !m, %grads: !s):
    %more = "stablehlo.compare"(%j, %three) <{comparison_direction = #less}> : (!i, !i) -> tensor<i1>
    "stablehlo.return"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%j: !i, %g: !m, %grads: !s):
    %i = "stablehlo.subtract"(%two, %j) : (!i, !i) -> !i
    %0 = "stablehlo.dynamic_slice"(%w, %i, %zero, %zero) : (!s, !i, !i, !i) -> !e
    %wi = "stablehlo.reshape"(%0) : (!e) -> !m
    %1 = "stablehlo.dynamic_slice"(%forward#2, %i, %zero, %zero) : (!s, !i, !i, !i) -> !e
    %h = "stablehlo.reshape"(%1) : (!e) -> !m
    %dw = "stablehlo.dot_general"(%h, %g) <{dot_dimension_numbers = #tn}> : (!m, !m) -> !m
    %dh = "stablehlo.dot_general"(%g, %wi) <{dot_dimension_numbers = #nt}> : (!m, !m) -> !m
    %2 = "stablehlo.reshape"(%dw) : (!m) -> !e
    %3 = "stablehlo.dynamic_update_slice"(%grads, %2, %i, %zero, %zero) : (!s, !e, !i, !i, !i) -> !s
    %next = "stablehlo.add"(%j, %one) : (!i, !i) -> !i
    "stablehlo.return"(%next, %dh, %3) : (!i, !m, !s) -> ()
  }) : (!i, !m, !s) -> (!i, !m, !s)
  return %backward#1, %backward#2 : !m, !s
}

// All weights are quantized before the loops, with a scale each.
// CHECK:      fp8.read_scale <"w", weight, {{.*}} slices = ["[0]", "[1]", "[2]"]> : tensor<3x1x1xf32>
// CHECK:      fp8.quantize %arg0, {{.*}} {block = array<i64: 1, 0, 0>
// The forward loop stacks codes and scales, and no wide input.
// CHECK:      "stablehlo.while"
// CHECK:      }, {
// CHECK-NEXT: ^bb0(%[[I:[a-z0-9]+]]: tensor<i32>, %{{[a-z0-9]+}}: tensor<16x16xbf16>, %{{[a-z0-9]+}}: tensor<3xf32>, %{{[a-z0-9]+}}: tensor<3x16x16xi8>):
// CHECK:        fp8.read_scale <"w", input, {{.*}}[%[[I]] : tensor<i32>]
// CHECK:        fp8.quantize
// CHECK-NOT:    fp8.quantize
// The backward loop quantizes only the gradient, at the layer's own index.
// CHECK:      "stablehlo.while"
// CHECK:        %[[J:.+]] = "stablehlo.subtract"
// CHECK-NOT:    fp8.quantize
// CHECK:        fp8.read_scale <"w", grad, {{.*}}[%[[J]] : tensor<i32>]
// CHECK:        fp8.quantize {{.*}}f8E5M2
// CHECK-NOT:    fp8.quantize

// A product in high precision needs the wide stack, so no other is added.
// WIDE:      "stablehlo.while"
// WIDE-NEXT: ^bb0(%{{[a-z0-9]+}}: tensor<i32>, %{{[a-z0-9]+}}: tensor<16x16xbf16>, %{{[a-z0-9]+}}: tensor<3x16x16xbf16>):

// MIXED: error: option 'layers' gives 'w[1]' a recipe of its own, but all of 'w' runs in one loop

// MARKS:      fp8.site @s0 linear "w" {{.*}}layers = array<i64: 0, 1, 2>{{.*}}slices = array<i64: 3>
// MARKS:      }, {
// MARKS-NEXT: ^bb0(%[[I:[a-z0-9]+]]: tensor<i32>
// MARKS:        fp8.slice @s0[%[[I]]]
// MARKS-NEXT:   #fp8.use<@s0, fprop, input, weight>
// MARKS:        %[[J:.+]] = "stablehlo.subtract"
// MARKS:        fp8.slice @s0[%[[J]]]
// MARKS-NEXT:   #fp8.use<@s0, wgrad, input, grad>

// LAST:      dense<[false, false, true]>
// LAST:      "stablehlo.if"
// LAST-NEXT:   "stablehlo.dot_general"
// LAST:      }, {
// LAST-NEXT:   fp8.dot
