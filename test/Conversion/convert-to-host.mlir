// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-convert-to-host | FileCheck %s

!f = tensor<f32>
!a = tensor<4x64xf8E5M2>
!b = tensor<2x64xf8E4M3FN>

// CHECK-LABEL: func @codes_go_straight_into_the_product(
// CHECK-NEXT:    %[[DOT:.+]] = "stablehlo.dot_general"(%arg0, %arg1) {{.*}}precision DEFAULT{{.*}} -> tensor<4x2xf32>
// CHECK:         %[[ONCE:.+]] = "stablehlo.multiply"(%[[DOT]],
// CHECK:         %[[TWICE:.+]] = "stablehlo.multiply"(%[[ONCE]],
// CHECK-NEXT:    "stablehlo.convert"(%[[TWICE]]) {{.*}} -> tensor<4x2xbf16>
// CHECK-NEXT:    "stablehlo.dot_general"(%arg0, %arg1) {{.*}}precision HIGHEST
func.func @codes_go_straight_into_the_product(%a: !a, %b: !b, %s: !f) {
  %0 = fp8.dot %a, %s, %b, %s : (!a, !f, !b, !f) -> tensor<4x2xbf16>
  %1 = fp8.dot %a, %s, %b, %s {split_accumulator} : (!a, !f, !b, !f) -> tensor<4x2xf32>
  return
}

// CHECK-LABEL: func @mx_blocks_widen_to_bf16(
// CHECK:         "stablehlo.convert"{{.*}} : (tensor<4x64xbf16>) -> tensor<4x64xf32>
// CHECK:         "stablehlo.dot_general"{{.*}}precision DEFAULT{{.*}} -> tensor<4x2xf32>
func.func @mx_blocks_widen_to_bf16(%a: !a, %b: !b, %s: tensor<4x2xf8E8M0FNU>, %t: tensor<1x2xf8E8M0FNU>) {
  %0 = fp8.dot %a, %s, %b, %t {lhs_block = array<i64: 1, 32>, rhs_block = array<i64: 32, 32>}
      : (!a, tensor<4x2xf8E8M0FNU>, !b, tensor<1x2xf8E8M0FNU>) -> tensor<4x2xf32>
  return
}

// XLA's float maximum can drop values beside a NaN.
// CHECK-LABEL: func @amax_is_an_integer_maximum(
// CHECK:         "stablehlo.pad"{{.*}} -> tensor<4x64xi32>
// CHECK:         "stablehlo.reduce"
// CHECK:         dimensions = array<i64: 1, 3>} : (tensor<4x1x2x32xi32>, tensor<i32>) -> tensor<4x2xi32>
func.func @amax_is_an_integer_maximum(%x: tensor<4x40xf32>) {
  %0 = fp8.amax %x {block = array<i64: 1, 32>} : (tensor<4x40xf32>) -> tensor<4x2xf32>
  return
}

// CHECK-LABEL:   func @equal_launches_share_a_function(
// CHECK-COUNT-2:   call @fp8_cast(%arg0)
// CHECK:         func private @fp8_cast(
// CHECK-NEXT:      "stablehlo.custom_call"(%arg0) {api_version = 4 : i32, backend_config = {image = "{}"}, call_target_name = "fp8_launch_cuda", operand_layouts = [dense<[1, 0]>
func.func @equal_launches_share_a_function(%x: tensor<4x8xf32>) {
  %0 = fp8.launch "cast"(%x) {image = "{}", target = "sm_90"} : (tensor<4x8xf32>) -> !f
  %1 = fp8.launch "cast"(%x) {image = "{}", target = "sm_90"} : (tensor<4x8xf32>) -> !f
  return
}

// -----

// CHECK-LABEL: func @dynamic_results_get_shape_operands(
// CHECK:         "stablehlo.get_dimension_size"(%arg0)
// CHECK:         "stablehlo.divide"
// CHECK:         "stablehlo.custom_call"{{.*}} indices_of_shape_operands = dense<1>
func.func @dynamic_results_get_shape_operands(%x: tensor<?xf32>) {
  %0 = fp8.launch "cast"(%x) {target = "cpu",
      image = "{\"buffers\": [{\"shape\": [[0, 1]]}, {\"shape\": [[0, 32]]}]}"} : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @main(%x: tensor<?xf32>) {
  // expected-error@+1 {{has an image that does not fit its operands}}
  %0 = fp8.launch "cast"(%x) {image = "{}", target = "cpu"} : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @main() {
  // expected-error@+1 {{has no state yet: run fp8-thread-state first}}
  %0 = fp8.read_scale <"fc", input, e4m3, margin = 0,
      <history_len = 4, interval = 1, most_recent = false, pow2 = false>> : tensor<f32>
  return
}

// -----

func.func @main(%x: tensor<4x8xf32>) {
  // expected-error@+1 {{has no code yet: run fp8-compile-kernels first}}
  %0 = fp8.kernel(%x) : (tensor<4x8xf32>) -> tensor<f32> {
  ^bb0(%in: tensor<4x8xf32>):
    %a = fp8.amax %in : (tensor<4x8xf32>) -> tensor<f32>
    fp8.yield %a : tensor<f32>
  }
  return
}
