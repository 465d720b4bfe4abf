// RUN: fp8-opt %s --split-input-file --allow-unregistered-dialect --fp8-normalize | FileCheck %s

// A constant global becomes one constant, and goes unless it is public.
// CHECK-NOT:   @up
// CHECK:       ml_program.global public @shown
// CHECK-LABEL: func @constants(
// CHECK-NEXT:    %[[UP:.+]] = arith.constant {fp8.name = "globals.up"} dense<1.0
// CHECK-NEXT:    %[[SHOWN:.+]] = arith.constant {fp8.name = "globals.shown"} dense<2.0
// CHECK-NEXT:    %[[BUFFER:.+]] = arith.constant {fp8.name = "globals.buffer"} dense<3.0
// CHECK-NEXT:    return %[[UP]], %[[SHOWN]], %[[UP]], %[[BUFFER]]
!m = tensor<2x2xf32>
module attributes {fp8.host = "linalg"} {
  ml_program.global private @up(dense<1.0> : !m) : !m
  ml_program.global public @shown(dense<2.0> : !m) : !m
  memref.global "private" constant @buffer : memref<2x2xf32> = dense<3.0>
  func.func @constants() -> (!m, !m, !m, !m) {
    %a = ml_program.global_load_const @up : !m
    %b = ml_program.global_load @shown : !m
    %c = ml_program.global_load_const @up : !m
    %address = memref.get_global @buffer : memref<2x2xf32>
    %d = bufferization.to_tensor %address restrict : memref<2x2xf32> to !m
    return %a, %b, %c, %d : !m, !m, !m, !m
  }
}

// -----

// Only the loads that no store can precede become one.
// CHECK-LABEL: func @variables(
// CHECK-NEXT:    %[[FIRST:.+]] = ml_program.global_load @w : {{.*}}fp8.name = "globals.w"
// CHECK-NEXT:    %[[TWICE:.+]] = arith.addf %[[FIRST]], %[[FIRST]]
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      %[[INNER:.+]] = ml_program.global_load @w
// CHECK-NEXT:      arith.addf %[[INNER]], %[[TWICE]]
// CHECK:         %[[LAST:.+]] = ml_program.global_load @w
// CHECK-NEXT:    return %[[LAST]]
!m = tensor<2x2xf32>
ml_program.global private mutable @w(dense<1.0> : !m) : !m
func.func @variables(%n: index) -> !m {
  %a = ml_program.global_load @w : !m
  %b = ml_program.global_load @w : !m
  %twice = arith.addf %a, %b : !m
  scf.for %i = %n to %n step %n {
    %old = ml_program.global_load @w : !m
    %new = arith.addf %old, %twice : !m
    ml_program.global_store @w = %new : !m
  }
  %last = ml_program.global_load @w : !m
  return %last : !m
}

// -----

// CHECK-LABEL: func @iree(
// CHECK-NEXT:    %[[ADDRESS:.+]] = "util.global.address"
// CHECK-NEXT:    %[[W:.+]] = "util.global.load.indirect"(%[[ADDRESS]]) {fp8.name = "globals.w"}
// CHECK-NEXT:    return %[[W]], %[[W]]
!m = tensor<2x2xf32>
"util.global"() <{sym_name = "w", type = !m}> : () -> ()
func.func @iree() -> (!m, !m) {
  %address = "util.global.address"() <{global = @w}> : () -> !util.ptr<!m>
  %a = "util.global.load.indirect"(%address) : (!util.ptr<!m>) -> !m
  %b = "util.global.load"() <{global = @w}> : () -> !m
  return %a, %b : !m, !m
}
