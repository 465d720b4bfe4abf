// RUN: fp8-opt %s --split-input-file --fp8-form-kernels | FileCheck %s
// RUN: fp8-opt %s --split-input-file --fp8-form-kernels='fuse=off gemm=host' \
// RUN:   | FileCheck %s --check-prefix=APART

!x = tensor<4x8xbf16>
!q = tensor<4x8xf8E4M3FN>
!f = tensor<f32>

// CHECK-LABEL: func @stored_scale_takes_one_pass(
// CHECK-NEXT:    %[[CAST:.+]]:4 = fp8.kernel
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      fp8.scale stored
// CHECK-NEXT:      fp8.quantize
// CHECK-NEXT:      fp8.amax
// CHECK-NEXT:      fp8.transpose
// CHECK:         fp8.kernel(%[[CAST]]#1, %[[CAST]]#0, %[[CAST]]#1, %[[CAST]]#0)
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      fp8.dot

// APART-LABEL: func @stored_scale_takes_one_pass(
// APART-NEXT:    fp8.kernel
// APART-NEXT:    ^bb0
// APART-NEXT:      fp8.scale stored
// APART:         }
// APART-NEXT:    fp8.dot
// APART-NEXT:    fp8.kernel
// APART:         }
// APART-NEXT:    fp8.transpose
func.func @stored_scale_takes_one_pass(%x: !x, %stored: !f) -> (tensor<4x4xf32>, !f, tensor<8x4xf8E4M3FN>) {
  %s, %i = fp8.scale stored %stored : (!f) -> (!f, !f)
  %q = fp8.quantize %x, %s : (!x, !f) -> !q
  %y = fp8.dot %q, %i, %q, %i : (!q, !f, !q, !f) -> tensor<4x4xf32>
  %a = fp8.amax %x : (!x) -> !f
  %t = fp8.transpose %q : (!q) -> tensor<8x4xf8E4M3FN>
  return %y, %a, %t : tensor<4x4xf32>, !f, tensor<8x4xf8E4M3FN>
}

// CHECK-LABEL: func @whole_axes_take_two_passes(
// CHECK-NEXT:    %[[AMAX:.+]]:2 = fp8.kernel(%arg0)
// CHECK-COUNT-2:   fp8.amax
// CHECK:         fp8.kernel(%arg0, %[[AMAX]]#0, %[[AMAX]]#1)
// CHECK-COUNT-2:   fp8.quantize
// CHECK-NOT:     fp8.kernel
func.func @whole_axes_take_two_passes(%x: !x) -> (!q, !q) {
  %a = fp8.amax %x {block = array<i64: 1, 0>} : (!x) -> tensor<4x1xf32>
  %s:2 = fp8.scale ratio %a {target = 448.0 : f32} : (tensor<4x1xf32>) -> (tensor<4x1xf32>, tensor<4x1xf32>)
  %rows = fp8.quantize %x, %s#0 {block = array<i64: 1, 0>} : (!x, tensor<4x1xf32>) -> !q
  %b = fp8.amax %x {block = array<i64: 0, 1>} : (!x) -> tensor<1x8xf32>
  %t:2 = fp8.scale ratio %b {target = 448.0 : f32} : (tensor<1x8xf32>) -> (tensor<1x8xf32>, tensor<1x8xf32>)
  %cols = fp8.quantize %x, %t#0 {block = array<i64: 0, 1>} : (!x, tensor<1x8xf32>) -> !q
  return %rows, %cols : !q, !q
}

// CHECK-LABEL: func @local_blocks_take_one_pass(
// CHECK-NEXT:    fp8.kernel(%arg0)
// CHECK-NOT:     fp8.kernel
func.func @local_blocks_take_one_pass(%x: !x) -> !q {
  %a = fp8.amax %x {block = array<i64: 1, 32>} : (!x) -> tensor<4x1xf32>
  %s:2 = fp8.scale rceil %a {target = 448.0 : f32} : (tensor<4x1xf32>) -> (tensor<4x1xf32>, tensor<4x1xf8E8M0FNU>)
  %q = fp8.quantize %x, %s#0 {block = array<i64: 1, 32>} : (!x, tensor<4x1xf32>) -> !q
  return %q : !q
}

// CHECK-LABEL: func @scale_with_an_earlier_use_stays_outside(
// CHECK-NEXT:    %[[S:.+]], %{{.+}} = fp8.scale
// CHECK-NEXT:    stablehlo.abs
// CHECK-NEXT:    fp8.kernel(%arg0, %[[S]])
func.func @scale_with_an_earlier_use_stays_outside(%x: !x, %stored: !f) -> (!q, !f) {
  %s, %i = fp8.scale stored %stored : (!f) -> (!f, !f)
  %early = "stablehlo.abs"(%i) : (!f) -> !f
  %q = fp8.quantize %x, %s : (!x, !f) -> !q
  return %q, %early : !q, !f
}

// -----

// CHECK-LABEL: func @not_where_the_sharding_is_unknown(
// CHECK-NEXT:    fp8.amax
// CHECK-NEXT:    manual_axes{"a"}
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      fp8.amax
// CHECK:         manual_axes{"a", "b"}
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      fp8.kernel
!x = tensor<4x8xbf16>
!f = tensor<f32>
#whole = #sdy.sharding_per_value<[<@mesh, [{}, {}]>]>
module attributes {mhlo.num_partitions = 4 : i32} {
  "sdy.mesh"() <{mesh = #sdy.mesh<["a"=2, "b"=2]>, sym_name = "mesh"}> : () -> ()
  func.func @not_where_the_sharding_is_unknown(%x: !x) -> !f {
    %0 = fp8.amax %x : (!x) -> !f
    %1 = "sdy.manual_computation"(%x) <{in_shardings = #whole, manual_axes = #sdy<manual_axes{"a"}>}> ({
    ^bb0(%y: !x):
      %a = fp8.amax %y : (!x) -> !f
      "sdy.return"(%a) : (!f) -> ()
    }) : (!x) -> !f
    %2 = "sdy.manual_computation"(%x) <{in_shardings = #whole, manual_axes = #sdy<manual_axes{"a", "b"}>}> ({
    ^bb0(%y: !x):
      %a = fp8.amax %y : (!x) -> !f
      "sdy.return"(%a) : (!f) -> ()
    }) : (!x) -> !f
    return %0 : !f
  }
}
