// RUN: fp8-opt %s --split-input-file --fp8-mark-sites | FileCheck %s

// fprop and dgrad share the weight, fprop and wgrad the input, dgrad and wgrad the gradient.
// CHECK:       fp8.has_gradients
// CHECK-LABEL: func @a_triangle(
// CHECK-NEXT:    #fp8.use<@s0, fprop, input, weight>
// CHECK-NEXT:    tanh
// CHECK-NEXT:    #fp8.use<@s0, wgrad, grad, input>
// CHECK-NEXT:    #fp8.use<@s0, dgrad, grad, weight>
!m = tensor<32x32xf32>
#nn = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>
#nt = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>
#tn = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>
func.func @a_triangle(%w: !m loc("w"), %x: !m loc("x")) -> (!m, !m) {
  %y = "stablehlo.dot_general"(%x, %w) <{dot_dimension_numbers = #nn}> : (!m, !m) -> !m
  %dy = "stablehlo.tanh"(%y) : (!m) -> !m
  %dw = "stablehlo.dot_general"(%dy, %x) <{dot_dimension_numbers = #tn}> : (!m, !m) -> !m
  %dx = "stablehlo.dot_general"(%dy, %w) <{dot_dimension_numbers = #nt}> : (!m, !m) -> !m
  return %dw, %dx : !m, !m
}

// -----

// CHECK-NOT:   fp8.has_gradients
// CHECK-LABEL: func @the_name_finds_a_weight_on_the_left(
// CHECK-NEXT:    #fp8.use<@s0, fprop, weight, input>
!m = tensor<32x32xf32>
func.func @the_name_finds_a_weight_on_the_left(%w: !m loc("kernel"), %x: !m loc("batch")) -> !m {
  %y = "stablehlo.dot"(%w, %x) : (!m, !m) -> !m
  return %y : !m
}

// -----

// CHECK-LABEL: func @products_with_no_site(
// CHECK-NEXT:    #fp8.no_site<other, "both operands are parameters">
// CHECK-NEXT:    #fp8.use<@s0, fprop, input, weight>
// CHECK-NEXT:    #fp8.no_site<activation, "neither operand is a weight">
// CHECK-NEXT:    #fp8.no_site<other, "it is a convolution">
!m = tensor<32x32xf32>
func.func @products_with_no_site(%a: !m loc("params['a']"), %b: !m loc("params['b']"), %x: !m loc("x")) -> !m {
  %merged = "stablehlo.dot"(%a, %b) : (!m, !m) -> !m
  %y = "stablehlo.dot"(%x, %merged) : (!m, !m) -> !m
  %square = "stablehlo.dot"(%y, %y) : (!m, !m) -> !m
  %z = "stablehlo.convolution"(%square, %a) : (!m, !m) -> !m
  return %z : !m
}

// -----

// CHECK:       fp8.site @s1 attention "wq/attn"
// CHECK-LABEL: func @a_softmax_between_two_products(
// CHECK-NEXT:    #fp8.use<@s0, fprop, input, weight>
// CHECK-NEXT:    #fp8.use<@s1, activation, q, k>
// CHECK:         #fp8.use<@s1, activation, s, v>
!m = tensor<32x32xf32>
#nn = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>
#nt = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>
#tn = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>
func.func @a_softmax_between_two_products(%w: !m loc("wq"), %x: !m loc("x"), %k: !m loc("cache['k']"),
                                          %v: !m loc("cache['v']"), %zero: tensor<f32>) -> !m {
  %q = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  %scores = "stablehlo.dot_general"(%q, %k) <{dot_dimension_numbers = #nt}> : (!m, !m) -> !m
  %e = "stablehlo.exponential"(%scores) : (!m) -> !m
  %sum = "stablehlo.reduce"(%e, %zero) <{dimensions = array<i64: 1>}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %c = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%c) : (tensor<f32>) -> ()
  }) : (!m, tensor<f32>) -> tensor<32xf32>
  %sums = "stablehlo.broadcast_in_dim"(%sum) <{broadcast_dimensions = array<i64: 0>}> : (tensor<32xf32>) -> !m
  %s = "stablehlo.divide"(%e, %sums) : (!m, !m) -> !m
  %o = "stablehlo.dot"(%s, %v) : (!m, !m) -> !m
  return %o : !m
}
