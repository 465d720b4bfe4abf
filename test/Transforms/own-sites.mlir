// Sites that another pass has marked, with as little as it must say.

// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-pipeline='recipe=delayed target=dialect' \
// RUN:   | FileCheck %s

// CHECK:     no pass has given it a site{{.*}}fp8.state_layout = {{.*}}mine
// CHECK:     func.func @main
// CHECK:     fp8.quantize %arg0, {{.*}} {fp8.weight}
// CHECK:     fp8.dot
// CHECK:     "stablehlo.dot"
!m = tensor<32x32xbf16>
fp8.site @a linear "mine"
fp8.site @unused linear "unused"
func.func @main(%x: !m, %w: !m) -> !m {
  %0 = "stablehlo.dot"(%x, %w) {fp8.use = #fp8.use<@a, fprop, weight, input>} : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%0, %w) : (!m, !m) -> !m
  return %1 : !m
}

// -----

!m = tensor<32x32xbf16>
func.func @main(%x: !m) -> !m {
  // expected-error@+1 {{expected @main to be an fp8.site}}
  %0 = "stablehlo.dot"(%x, %x) {fp8.use = #fp8.use<@main, fprop, input, weight>} : (!m, !m) -> !m
  return %0 : !m
}

// -----

!m = tensor<32x32xbf16>
fp8.site @a linear "w"
func.func @main(%x: !m) -> !m {
  // expected-error@+1 {{has 'fp8.use', but is no product}}
  %0 = "stablehlo.add"(%x, %x) {fp8.use = #fp8.use<@a, fprop, input, weight>} : (!m, !m) -> !m
  return %0 : !m
}

// -----

!m = tensor<32x32xbf16>
fp8.site @a linear "w"
func.func @main(%x: !m) -> !m {
  // expected-error@+1 {{expected no site for this product, since it is a convolution}}
  %0 = "stablehlo.convolution"(%x, %x) {fp8.use = #fp8.use<@a, fprop, input, weight>} : (!m, !m) -> !m
  return %0 : !m
}

// -----

!m = tensor<32x32xbf16>
fp8.site @a linear "w"
func.func @main(%x: !m) -> !m {
  // expected-error@+1 {{expected the role activation for attention, and for no other site}}
  %0 = "stablehlo.dot"(%x, %x) {fp8.use = #fp8.use<@a, activation, q, k>} : (!m, !m) -> !m
  return %0 : !m
}

// -----

fp8.site @a linear "w" {slices = array<i64: 2, 3>}
func.func @main(%i: tensor<i32>) {
  // expected-error@+1 {{expects 2 indices, one for each of its site's slices}}
  fp8.slice @a[%i] : tensor<i32>
  return
}

// -----

// expected-error@+1 {{expects operands that go with the role dgrad, but got input and weight}}
#use = #fp8.use<@a, dgrad, input, weight>

// -----

// expected-error@+1 {{expects 'fp8.use' to be a #fp8.use<...> or a #fp8.no_site<...>}}
func.func @main() attributes {fp8.use = "w"} { return }

// -----

// expected-error@+1 {{expects wide_slices from 0 to 2, but got 3}}
fp8.site @a linear "w" {slices = array<i64: 3>, wide_slices = array<i64: 3>}

// -----

// expected-error@+1 {{expects 3 positions and layers, one for each slice}}
fp8.site @a linear "w" {slices = array<i64: 3>, layers = array<i64: 0>}

// -----

// expected-error@+1 {{expects a name in UTF-8}}
fp8.site @a linear ""

// -----

// expected-error@+1 {{in 'fp8.selection': option 'stats' takes on or off}}
module attributes {fp8.selection = {stats = "maybe"}} {}
