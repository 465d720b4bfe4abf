// A calibrated state serves a module whose weight is packed once, beforehand.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: fp8-opt %s --fp8-pipeline='recipe=delayed calibrate=on target=cpu' -o calibrate.mlir
// RUN: fp8-run calibrate.mlir --input=1000 --input=2 --state=scales.safetensors
// RUN: fp8-opt %s --fp8-pipeline='recipe=delayed reuse-weights=on target=cpu' -o packed.mlir
// RUN: fp8-run packed.mlir --entry=pack --input=1000 --state=scales.safetensors --output=@a.npy --output=@b.npy
// RUN: fp8-run packed.mlir --input=2 --input=@a.npy --input=@b.npy --state=scales.safetensors | FileCheck %s
// Without the scales, 1000 would saturate at 448.
// CHECK: result0: 1x16xf32 = {{\[\[(64000|63999\.9)}}

// RUN: not fp8-run packed.mlir --entry=pack --input=1 --state=absent.safetensors 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: cannot read 'absent.safetensors'
func.func @main(%w: tensor<32x16xf32> {fp8.name = "params.w"}, %x: tensor<1x32xf32> {fp8.name = "x"})
    -> tensor<1x16xf32> {
  %zeros = arith.constant dense<0.0> : tensor<1x16xf32>
  %y = linalg.matmul ins(%x, %w : tensor<1x32xf32>, tensor<32x16xf32>)
      outs(%zeros : tensor<1x16xf32>) -> tensor<1x16xf32>
  return %y : tensor<1x16xf32>
}
