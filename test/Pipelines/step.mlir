// One train step after each pass. docs/architecture.md shows these lines.

// RUN: fp8-opt %s --fp8-prepare -o %t.0 --mlir-print-debuginfo --mlir-print-local-scope
// RUN: fp8-opt %t.0 --fp8-mark-sites -o %t.1
// RUN: fp8-opt %t.1 --fp8-select='recipe=delayed amax-history-len=4' -o %t.2
// RUN: fp8-opt %t.2 --fp8-apply-recipe -o %t.3
// RUN: fp8-opt %t.3 --fp8-thread-state -o %t.4
// RUN: fp8-opt %t.4 --fp8-form-kernels -o %t.5
// RUN: fp8-opt %t.5 --fp8-compile-kernels=target=cpu -o %t.6
// RUN: fp8-opt %t.6 --fp8-convert-to-host --fp8-write-report=target=cpu -o %t.7
// RUN: FileCheck %s --input-file=%t.0 --check-prefix=PREPARE --implicit-check-not=@layer
// RUN: FileCheck %s --input-file=%t.1 --check-prefix=MARK
// RUN: FileCheck %s --input-file=%t.2 --check-prefix=SELECT
// RUN: FileCheck %s --input-file=%t.3 --check-prefix=APPLY --implicit-check-not=fp8.use
// RUN: FileCheck %s --input-file=%t.4 --check-prefix=STATE
// RUN: FileCheck %s --input-file=%t.5 --check-prefix=FORM
// RUN: FileCheck %s --input-file=%t.6 --check-prefix=COMPILE
// RUN: FileCheck %s --input-file=%t.7 --check-prefix=HOST --implicit-check-not=fp8.site

// Only the last pass writes JSON.
// RUN: not grep -F '\22gemms' %t.6

// The gradients of one linear layer.
!x = tensor<64x32xbf16>
!w = tensor<32x16xbf16>
!y = tensor<64x16xbf16>
#nn = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>
#tn = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>
func.func @main(%w: !w loc("params['fc']"), %x: !x loc("x")) -> !w {
  %y = func.call @layer(%x, %w) : (!x, !w) -> !y
  %dy = "stablehlo.tanh"(%y) : (!y) -> !y
  %dw = "stablehlo.dot_general"(%x, %dy) <{dot_dimension_numbers = #tn}> : (!x, !y) -> !w
  return %dw : !w
}
func.func private @layer(%x: !x, %w: !w) -> !y {
  %y = "stablehlo.dot_general"(%x, %w) <{dot_dimension_numbers = #nn}> : (!x, !w) -> !y
  return %y : !y
}

// PREPARE: %0 = "stablehlo.dot_general"(%arg1, %arg0)
// PREPARE: %1 = "stablehlo.tanh"(%0)
// PREPARE: %2 = "stablehlo.dot_general"(%arg1, %1)

// MARK: fp8.site @s0 linear "fc" {argument = 0 : i64, k = 32 : i64,
// MARK: %0 = "stablehlo.dot_general"{{.*}} {fp8.use = #fp8.use<@s0, fprop, input, weight>
// MARK: %2 = "stablehlo.dot_general"{{.*}} {fp8.use = #fp8.use<@s0, wgrad, input, grad>

// SELECT: fp8.site @s0 linear "fc" {{.*}} recipe = #fp8.recipe<{{.*}} recipe = delayed,

// APPLY: %0 = fp8.read_scale <"fc", input, e4m3,
// APPLY: %1 = fp8.amax %arg1
// APPLY: %scale, %scale_inv = fp8.scale stored %0, %1
// APPLY: %2 = fp8.quantize %arg1, %scale
// APPLY: fp8.record_amax %1, <"fc", input, e4m3,
// APPLY: %7 = fp8.dot %2, %scale_inv, %6, %scale_inv_1
// APPLY: %8 = "stablehlo.tanh"(%7)
// APPLY: %9 = fp8.transpose %2
// APPLY: %14 = fp8.dot %9, %scale_inv, %13, %scale_inv_3 {split_accumulator}

// STATE: func.func @main({{.*}} %arg2: tensor<3xf32> {fp8.state},
// STATE: %0 = "stablehlo.slice"(%arg2)
// STATE: %new_scale, %new_history, %new_steps = fp8.update_scale %arg2, %arg3, %arg4,
// STATE: return %23, %new_scale, %new_history, %new_steps

// FORM: %12:3 = fp8.kernel(
// FORM:   %20 = fp8.dot
// FORM:   %22 = math.tanh
// FORM:   %24 = fp8.amax
// FORM:   %25 = fp8.quantize
// FORM:   %26 = fp8.transpose %25
// FORM:   fp8.yield %24, %scale_inv, %26

// COMPILE: %12:3 = fp8.launch "product_{{.*}} {image =

// HOST: module attributes {fp8.report = "{{.*}} fp8.state_layout = "{{.*}} fp8.version = 1
// HOST: %12:3 = call @fp8_product_
// HOST: "stablehlo.custom_call"{{.*}} call_target_name = "fp8_launch_cpu"
