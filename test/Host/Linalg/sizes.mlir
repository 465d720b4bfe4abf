// A size that one operand knows may be dynamic in the other, or in the result.

// DEFINE: %{run} = fp8-run %t --compare=%s --tolerance=0.06 --input=random --input=5x32=random --input=random --input=0x32=random
// RUN: fp8-opt %s --fp8-pipeline='strict=on recipe=mxfp8 target=cpu' -o %t
// RUN: %{run}
// RUN: fp8-opt %s --fp8-pipeline='strict=on recipe=rowwise' -o %t
// RUN: %{run}

func.func @main(%w: tensor<32x16xf32> {fp8.name = "w"}, %x: tensor<?x?xf32>, %known: tensor<5x32xf32> {fp8.name = "x"}, %none: tensor<?x32xf32>)
    -> (tensor<5x16xf32>, tensor<?x?xf32>, tensor<?x16xf32>) {
  %zeros = arith.constant dense<0.0> : tensor<5x16xf32>
  %a = linalg.matmul ins(%x, %w : tensor<?x?xf32>, tensor<32x16xf32>) outs(%zeros : tensor<5x16xf32>) -> tensor<5x16xf32>
  %unsized = tensor.cast %zeros : tensor<5x16xf32> to tensor<?x?xf32>
  %b = linalg.matmul ins(%known, %w : tensor<5x32xf32>, tensor<32x16xf32>) outs(%unsized : tensor<?x?xf32>) -> tensor<?x?xf32>

  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %none, %c0 : tensor<?x32xf32>
  %empty = tensor.splat %zero[%rows] : tensor<?x16xf32>
  %c = linalg.matmul ins(%none, %w : tensor<?x32xf32>, tensor<32x16xf32>) outs(%empty : tensor<?x16xf32>) -> tensor<?x16xf32>
  return %a, %b, %c : tensor<5x16xf32>, tensor<?x?xf32>, tensor<?x16xf32>
}
