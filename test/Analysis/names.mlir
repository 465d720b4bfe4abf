// RUN: fp8-opt %s --fp8-mark-sites | FileCheck %s
// RUN: fp8-opt %s --fp8-mark-sites=weights=*up | FileCheck %s --check-prefix=LISTED

// A site has its weight's path. Numbered folders are layers.
// CHECK:      @s0 linear "h_0/up" {argument = 1 : i64, k = 32 : i64, layers = array<i64: 0>, n = 32 : i64, qualified = ["arg1", "params/h_0/up"]}
// Sites with one input, or one weight, name the first that has it.
// CHECK-NEXT: @s1 linear "h_0/gate" {argument = 2 : i64, first_reader = @s0,
// CHECK-NEXT: @s2 linear "h_1/up" {{.*}}layers = array<i64: 1>
// CHECK-NEXT: @s3 linear "h_0/up#2" {aliases = ["h_0/up"], argument = 1 : i64, first_use = @s0,
// A constant index is a part of the name.
// CHECK-NEXT: @s4 linear "stack" {{.*}}positions = [array<i64: 1>]

// LISTED-NOT: "h_0/gate"
// LISTED:     #fp8.no_site<activation, "neither operand is a weight

!m = tensor<32x32xf32>
func.func @main(%x: !m loc("x"), %a: !m loc("params['h_0']['up']"), %b: !m loc("params['h_0']['gate']"),
                %c: !m loc("params['h_1']['up']"), %stack: tensor<2x32x32xf32> loc("params['stack']")) -> !m {
  %0 = "stablehlo.dot"(%x, %a) : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%x, %b) : (!m, !m) -> !m
  %2 = "stablehlo.multiply"(%0, %1) : (!m, !m) -> !m
  %3 = "stablehlo.dot"(%2, %c) : (!m, !m) -> !m
  %4 = "stablehlo.dot"(%3, %a) : (!m, !m) -> !m
  %5 = "stablehlo.slice"(%stack) <{start_indices = array<i64: 1, 0, 0>, limit_indices = array<i64: 2, 32, 32>,
                                   strides = array<i64: 1, 1, 1>}> : (tensor<2x32x32xf32>) -> tensor<1x32x32xf32>
  %6 = "stablehlo.reshape"(%5) : (tensor<1x32x32xf32>) -> !m
  %7 = "stablehlo.dot"(%4, %6) : (!m, !m) -> !m
  return %7 : !m
}
