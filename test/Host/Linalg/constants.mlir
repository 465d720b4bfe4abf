// RUN: fp8-opt %s --fp8-pipeline='min-size=0 target=dialect report=%t.json' | FileCheck %s
// RUN: %python %S/Inputs/list_gemms.py %t.json | FileCheck %s --check-prefix=REPORT

// REPORT:      fc/weight fprop 1 converted
// REPORT-NEXT: const0 fprop 1 converted

// The weight is [[1, 2], [4, -8]], so its scale is 56. One whose bytes were
// left out of the file is quantized when the module runs.
// CHECK-LABEL: func @main(
// CHECK-DAG:     %[[CODES:.+]] = arith.constant dense<{{\[}}[5.600000e+01, 1.120000e+02], [2.240000e+02, -4.480000e+02]]> : tensor<2x2xf8E4M3FN>
// CHECK-DAG:     %[[ELIDED:.+]] = arith.constant dense_resource<__elided__>
// CHECK:         fp8.dot %{{.*}}, %{{.*}}, %[[CODES]]
// CHECK:         fp8.quantize %[[ELIDED]]
// CHECK-NOT:   weight:
func.func @main(%x: tensor<3x2xf32> {fp8.name = "inputs.0"}) -> tensor<3x2xf32> {
  %w = arith.constant {fp8.name = "params.fc.weight"} dense_resource<weight> : tensor<2x2xf32>
  %v = arith.constant dense_resource<__elided__> : tensor<2x2xf32>
  %empty = tensor.empty() : tensor<2x2xf32>
  %wt = linalg.transpose ins(%w : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : tensor<3x2xf32>
  %h = linalg.matmul ins(%x, %wt : tensor<3x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<3x2xf32>) -> tensor<3x2xf32>
  %y = linalg.matmul ins(%h, %v : tensor<3x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<3x2xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

{-#
  dialect_resources: {
    builtin: {
      weight: "0x040000000000803F0000004000008040000000C1"
    }
  }
#-}
