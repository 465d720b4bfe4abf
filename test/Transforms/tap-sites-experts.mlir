// RUN: fp8-opt %s --fp8-select --fp8-tap-sites | FileCheck %s

// Only the weight has an entry for each expert, and the groups' ends follow the gradient.
// Indices from a ranking come last, and a new argument can replace them.
// CHECK: fp8.taps = [{grouped = true, symbol = "up"}]
// CHECK-LABEL: func @main(
// CHECK-SAME:    %[[GIVEN:[^: ]+]]: tensor<1x8x1xi32>) ->
// CHECK-SAME:    tensor<1x1x8x32xf32>, tensor<1x2x16x32xf32>, tensor<1xi32>, tensor<1x1x8x16xf32>, tensor<1x2xi32>, tensor<1x8x1xi32>)
// CHECK: %[[TOP:.+]]:2 = "chlo.top_k"
// CHECK: (%[[GIVEN]]
// CHECK: %[[USED:.+]] = "stablehlo.select"({{.*}}, %[[TOP]]#1)
// CHECK: %[[ROUTE:.+]] = "stablehlo.reshape"(%[[USED]])
// CHECK: return %{{.+}}, %{{.+}}, %[[USED]], {{.*}}, %[[ROUTE]] :

!x = tensor<8x32xf32>
!w = tensor<2x32x16xf32>
!y = tensor<8x16xf32>
!ends = tensor<2xi32>
!chosen = tensor<8x1xi32>
fp8.site @up linear "up"
func.func @main(%x: !x, %w: !w, %dy: !y, %ends: !ends) -> (!y, !w, !chosen) {
  %top:2 = "chlo.top_k"(%x) {k = 1} : (!x) -> (tensor<8x1xf32>, !chosen)
  %0 = fp8.grouped %x, %w, %ends {fp8.use = #fp8.use<@up, fprop, input, weight>} : (!x, !w, !ends) -> !y
  %1 = fp8.grouped %x, %dy, %ends {fp8.use = #fp8.use<@up, wgrad, input, grad>} : (!x, !y, !ends) -> !w
  return %0, %1, %top#1 : !y, !w, !chosen
}
