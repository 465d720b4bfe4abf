// RUN: fp8-opt %s --fp8-apply-recipe | FileCheck %s --check-prefix=CURRENT
// RUN: fp8-opt %s --fp8-apply-recipe='recipe=delayed margin=1' | FileCheck %s --check-prefix=DELAYED
// RUN: fp8-opt %s --fp8-apply-recipe='recipe=delayed calibrate interval=4' \
// RUN:   | FileCheck %s --check-prefix=CALIBRATE --implicit-check-not=fp8.quantize
// RUN: fp8-opt %s --fp8-apply-recipe=recipe=mxfp8-32x32 | FileCheck %s --check-prefix=BLOCKS
// RUN: fp8-opt %s --fp8-apply-recipe=keep-gemms=wgrad | FileCheck %s --check-prefix=KEEP
// RUN: fp8-opt %s --fp8-apply-recipe=keep-gemms=wgrad --remarks-filter=fp8 2>&1 >%t \
// RUN:   | FileCheck %s --check-prefix=REMARK

// One linear layer with its backward pass, as JAX writes them.
!x = tensor<2x8x32xbf16>
!y = tensor<2x8x48xbf16>
!w = tensor<32x48xbf16>
func.func @main(%x: !x loc("x"), %w32: tensor<32x48xf32> loc("params['fc']"), %g: !y loc("g")) -> (!y, !x, !w) {
  %w = "stablehlo.convert"(%w32) : (tensor<32x48xf32>) -> !w
  %y = "stablehlo.dot_general"(%x, %w) <{dot_dimension_numbers = #stablehlo.dot<
      lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [0]>}> : (!x, !w) -> !y
  %t = "stablehlo.dot_general"(%g, %x) <{dot_dimension_numbers = #stablehlo.dot<
      lhs_contracting_dimensions = [0, 1], rhs_contracting_dimensions = [0, 1]>}> : (!y, !x) -> tensor<48x32xbf16>
  %dw = "stablehlo.transpose"(%t) <{permutation = array<i64: 1, 0>}> : (tensor<48x32xbf16>) -> !w
  %dx = "stablehlo.dot_general"(%g, %w) <{dot_dimension_numbers = #stablehlo.dot<
      lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [1]>}> : (!y, !w) -> !x
  return %y, %dx, %dw : !y, !x, !w
}

// Each tensor is quantized once, and the transposition of wgrad is absorbed.
// CURRENT:      %[[W:.+]] = "stablehlo.convert"(%arg1)
// CURRENT:      %[[X:.+]] = "stablehlo.reshape"(%arg0) {{.*}} -> tensor<16x32xbf16>
// CURRENT-NEXT: %[[XA:.+]] = fp8.amax %[[X]]
// CURRENT-NEXT: %[[XS:.+]], %[[XI:.+]] = fp8.scale ratio %[[XA]] {target = 4.480000e+02
// CURRENT-NEXT: %[[XQ:.+]] = fp8.quantize %[[X]], %[[XS]] {{.*}} -> tensor<16x32xf8E4M3FN>
// CURRENT-NEXT: %[[WA:.+]] = fp8.amax %[[W]]
// CURRENT-NEXT: %[[WS:.+]], %[[WI:.+]] = fp8.scale ratio %[[WA]]
// CURRENT-NEXT: %[[WQ:.+]] = fp8.quantize %[[W]], %[[WS]]
// CURRENT-NEXT: %[[WT:.+]] = fp8.transpose %[[WQ]]
// CURRENT-NEXT: fp8.dot %[[XQ]], %[[XI]], %[[WT]], %[[WI]] :
// CURRENT:      %{{.+}}, %[[GI:.+]] = fp8.scale ratio %{{.+}} {target = 5.734400e+04
// CURRENT-NEXT: %[[GQ:.+]] = fp8.quantize {{.*}} -> tensor<16x48xf8E5M2>
// CURRENT-NEXT: %[[GT:.+]] = fp8.transpose %[[GQ]]
// CURRENT-NEXT: %[[XT:.+]] = fp8.transpose %[[XQ]]
// CURRENT-NEXT: %[[DW:.+]] = fp8.dot %[[XT]], %[[XI]], %[[GT]], %[[GI]] {split_accumulator}
// CURRENT-NEXT: fp8.dot %[[GQ]], %[[GI]], %[[WQ]], %[[WI]] {split_accumulator}
// CURRENT:      return %{{.+}}, %{{.+}}, %[[DW]]

// DELAYED:     fp8.read_scale <"fc", input, e4m3, margin = 1, <history_len = 1024
// DELAYED:     fp8.record_amax %{{.+}}, <"fc", input
// DELAYED:     fp8.read_scale <"fc", weight, e4m3
// DELAYED:     fp8.record_amax %{{.+}}, <"fc", weight
// DELAYED:     fp8.read_scale <"fc", grad, e5m2
// DELAYED:     fp8.record_amax %{{.+}}, <"fc", grad
// DELAYED-NOT: fp8.record_amax

// CALIBRATE-COUNT-3: fp8.record_amax {{.*}} interval = 1,

// Runs of 32 are made for each direction from the wide tensor; tiles only once.
// BLOCKS:     fp8.quantize %[[X:[0-9]+]], {{.*}}<i64: 1, 32>} : (tensor<16x32xbf16>
// BLOCKS:     fp8.quantize {{.*}}<i64: 32, 32>
// BLOCKS:     fp8.quantize %[[G:[0-9]+]], {{.*}}<i64: 32, 1>} : (tensor<16x48xbf16>
// BLOCKS:     fp8.quantize %[[X]], {{.*}}<i64: 32, 1>
// BLOCKS:     fp8.quantize %[[G]], {{.*}}<i64: 1, 32>
// BLOCKS-NOT: fp8.quantize

// KEEP: fp8.dot
// KEEP: "stablehlo.dot_general"(%arg2, %arg0)
// KEEP: fp8.dot

// REMARK: [Passed] fc | Category:fp8:fprop
// REMARK: [Missed] fc | Category:fp8:wgrad {{.*}}keep-gemms names it
// REMARK: [Passed] fc | Category:fp8:dgrad
