// RUN: fp8-opt %s --fp8-select --fp8-tap-sites | FileCheck %s

// A site with no backward product gives nothing, and stays wide too.
// CHECK: fp8.taps = [{grouped = false, symbol = "up"}]
// CHECK: fp8.site @up {{.*}}reason = "it is tapped"
// CHECK: fp8.site @last {{.*}}reason = "it is tapped"

// CHECK-LABEL: func @main(
// CHECK-SAME:    %[[X:[^:]+]]: tensor<8x32xf32>, %[[W:[^:]+]]: tensor<32x16xf32>, %[[DY:[^:]+]]: tensor<8x16xf32>
// CHECK-SAME:    tensor<1x1x8x32xf32>, tensor<1x1x16x32xf32>, tensor<1xi32>, tensor<1x1x8x16xf32>)
// CHECK: %[[ROWS:.+]] = "stablehlo.reshape"(%[[X]])
// CHECK: %[[INPUT:.+]] = "stablehlo.optimization_barrier"(%[[ROWS]])
// CHECK: "stablehlo.transpose"(%[[W]])
// CHECK: %[[GRADS:.+]] = "stablehlo.reshape"(%[[DY]])
// CHECK: %[[GRAD:.+]] = "stablehlo.optimization_barrier"(%[[GRADS]])
// CHECK: return {{.*}}, %[[INPUT]], %{{.+}}, %{{.+}}, %[[GRAD]] :

!x = tensor<8x32xf32>
!w = tensor<32x16xf32>
!y = tensor<8x16xf32>
fp8.site @up linear "up"
fp8.site @last linear "last"
func.func @main(%x: !x, %w: !w, %dy: !y) -> (!y, !y, !w) {
  %0 = "stablehlo.dot"(%x, %w) {fp8.use = #fp8.use<@up, fprop, input, weight>} : (!x, !w) -> !y
  %1 = "stablehlo.dot"(%x, %w) {fp8.use = #fp8.use<@last, fprop, input, weight>} : (!x, !w) -> !y
  %2 = "stablehlo.dot_general"(%x, %dy) {
      dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>,
      fp8.use = #fp8.use<@up, wgrad, input, grad>} : (!x, !y) -> !w
  return %0, %1, %2 : !y, !y, !w
}
