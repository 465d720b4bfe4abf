// RUN: fp8-opt %s --emit-op-list | %python -c "import json, sys; m = json.load(sys.stdin); body = m['blocks'][0]['ops'][0]['blocks'][0]; [print(json.dumps(x)) for x in (m['attributes'], body['arguments'], *body['ops'])]" | FileCheck %s

// Text that looks like syntax is only text.
// CHECK: {"a.note": "%0 = \"x\"(\n"}
module attributes {a.note = "%0 = \22x\22(\0A"} {
  // CHECK-NEXT: [{"element": "f32", "id": [[#X:]], "shape": [null, 2]}]
  func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
    // CHECK-NEXT: "attributes": {"value": "0000803F000000400000000000000080"}
    // CHECK-SAME: "id": [[#W:]],
    %w = "stablehlo.constant"() <{value = dense<[[1.0, 2.0], [0.0, -0.0]]> : tensor<2x2xf32>}> : () -> tensor<2x2xf32>
    // CHECK-NEXT: "attributes": {"value": "010001"}
    %mask = "stablehlo.constant"() {value = dense<[true, false, true]> : tensor<3xi1>} : () -> tensor<3xi1>
    // CHECK-NEXT: "attributes": {"value": "01"}
    %all = "stablehlo.constant"() {value = dense<true> : tensor<9xi1>} : () -> tensor<9xi1>
    // CHECK-NEXT: {"dot_dimension_numbers": {"lhs_contracting_dimensions": [1], "rhs_contracting_dimensions": [0]}, "torch.part": 7}
    // CHECK-SAME: "locations": ["a", "b"], "name": "stablehlo.dot_general", "operands": {{\[}}[[#X]], [[#W]]]
    %y = "stablehlo.dot_general"(%x, %w) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>, torch.part = 7} : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32> loc(fused["a", "b"])
    // CHECK-NEXT: "attributes": {"comparison_direction": "LT"}
    %less = "stablehlo.compare"(%w, %w) {comparison_direction = #stablehlo<comparison_direction LT>} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xi1>
    // CHECK-NEXT: "name": "func.return"
    return %y : tensor<?x2xf32>
  }
}
