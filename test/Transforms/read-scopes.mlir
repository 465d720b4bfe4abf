// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-read-scopes | FileCheck %s

// CHECK-LABEL: func @nests_by_depth(
// CHECK-NEXT:    "stablehlo.dot"(%arg0, %arg0) {fp8.recipe = #fp8.recipe<enabled = off, margin = 2, recipe = delayed>}
// CHECK-NEXT:    "stablehlo.dot"(%arg0, %arg0) {fp8.recipe = #fp8.recipe<recipe = mxfp8>}
// CHECK-NEXT:    "stablehlo.abs"(%arg0) {mhlo.frontend_attributes = {other = "kept"}}
!m = tensor<4x4xf32>
func.func @nests_by_depth(%x: !m) {
  %0 = "stablehlo.dot"(%x, %x) {mhlo.frontend_attributes = {
      fp8_scope_10 = "margin=2 enabled=off", fp8_scope_9 = "recipe=delayed margin=1"}} : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%x, %x) {mhlo.frontend_attributes = {
      fp8_scope_0 = "recipe=delayed margin=1", fp8_scope_1 = "recipe=mxfp8"}} : (!m, !m) -> !m
  %2 = "stablehlo.abs"(%x) {mhlo.frontend_attributes = {fp8_scope_0 = "pow2", other = "kept"}} : (!m) -> !m
  return
}

// -----

!m = tensor<4x4xf32>
func.func @module_option(%x: !m) {
  // expected-error@+1 {{in an autocast scope: option 'target' concerns the whole module}}
  %0 = "stablehlo.dot"(%x, %x) {mhlo.frontend_attributes = {fp8_scope_0 = "target=cpu"}} : (!m, !m) -> !m
  return
}
