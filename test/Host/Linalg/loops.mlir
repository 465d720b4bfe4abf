// Three stacked layers, forward and backward, as loops and unrolled. Both must
// give the same bits and the same state.

// RUN: split-file %s %t
// RUN: fp8-opt %t/loops.mlir --fp8-pipeline='recipe=delayed target=dialect report=%t/report.json' | FileCheck %s
// RUN: %python %S/Inputs/list_gemms.py %t/report.json | FileCheck %s --check-prefix=REPORT
// RUN: cat %t/unrolled.mlir %t/layer.mlir > %t/plain.mlir

// DEFINE: %{options} =
// DEFINE: %{same} = fp8-opt %t/loops.mlir --fp8-pipeline='%{options}' -o %t/a.mlir && \
// DEFINE:   fp8-opt %t/plain.mlir --fp8-pipeline='%{options}' -o %t/b.mlir && \
// DEFINE:   fp8-run %t/a.mlir --compare=%t/b.mlir --tolerance=1e-6 --steps=2 --input=random --input=random --input=random
// REDEFINE: %{options} = recipe=delayed target=cpu
// RUN: %{same}
// REDEFINE: %{options} = recipe=mxfp8 keep-first=1
// RUN: %{same}

// REPORT:      stack fprop 3 converted
// REPORT-NEXT: stack dgrad 3 converted
// REPORT-NEXT: stack wgrad 3 converted

// The weights are quantized before the loops, and the inputs are kept as FP8.
// CHECK:     fp8.quantize {{.*}} -> tensor<3x32x32xf8E4M3FN>
// CHECK:     scf.for {{.*}} -> (tensor<8x32xf32>, {{.*}}tensor<3x32x8xi8>
// CHECK:       fp8.dot
// CHECK:     scf.for
// CHECK-COUNT-2: fp8.dot
// CHECK:     fp8.update_scale

//--- loops.mlir
func.func @main(%w: tensor<3x32x32xf32> {fp8.name = "params.stack"}, %x: tensor<8x32xf32> {fp8.name = "x"}, %dy: tensor<8x32xf32> {fp8.name = "dy"})
    -> (tensor<8x32xf32>, tensor<8x32xf32>, tensor<3x32x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %rows = arith.constant dense<0.0> : tensor<8x32xf32>
  %square = arith.constant dense<0.0> : tensor<32x32xf32>
  %no_inputs = tensor.empty() : tensor<3x8x32xf32>
  %no_grads = tensor.empty() : tensor<3x32x32xf32>
  %y, %inputs = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %x, %saved = %no_inputs) -> (tensor<8x32xf32>, tensor<3x8x32xf32>) {
    %layer = tensor.extract_slice %w[%i, 0, 0] [1, 32, 32] [1, 1, 1] : tensor<3x32x32xf32> to tensor<32x32xf32>
    %next = linalg.matmul ins(%h, %layer : tensor<8x32xf32>, tensor<32x32xf32>) outs(%rows : tensor<8x32xf32>) -> tensor<8x32xf32>
    %more = tensor.insert_slice %h into %saved[%i, 0, 0] [1, 8, 32] [1, 1, 1] : tensor<8x32xf32> into tensor<3x8x32xf32>
    scf.yield %next, %more : tensor<8x32xf32>, tensor<3x8x32xf32>
  }
  %dx, %dw = scf.for %j = %c0 to %c3 step %c1 iter_args(%g = %dy, %grads = %no_grads) -> (tensor<8x32xf32>, tensor<3x32x32xf32>) {
    %i = arith.subi %c2, %j : index
    %layer = tensor.extract_slice %w[%i, 0, 0] [1, 32, 32] [1, 1, 1] : tensor<3x32x32xf32> to tensor<32x32xf32>
    %h = tensor.extract_slice %inputs[%i, 0, 0] [1, 8, 32] [1, 1, 1] : tensor<3x8x32xf32> to tensor<8x32xf32>
    %before = linalg.contract indexing_maps = [affine_map<(m, k, n) -> (m, n)>, affine_map<(m, k, n) -> (k, n)>, affine_map<(m, k, n) -> (m, k)>]
        ins(%g, %layer : tensor<8x32xf32>, tensor<32x32xf32>) outs(%rows : tensor<8x32xf32>) -> tensor<8x32xf32>
    %grad = linalg.contract indexing_maps = [affine_map<(k, n, m) -> (m, k)>, affine_map<(k, n, m) -> (m, n)>, affine_map<(k, n, m) -> (k, n)>]
        ins(%h, %g : tensor<8x32xf32>, tensor<8x32xf32>) outs(%square : tensor<32x32xf32>) -> tensor<32x32xf32>
    %more = tensor.insert_slice %grad into %grads[%i, 0, 0] [1, 32, 32] [1, 1, 1] : tensor<32x32xf32> into tensor<3x32x32xf32>
    scf.yield %before, %more : tensor<8x32xf32>, tensor<3x32x32xf32>
  }
  return %y, %dx, %dw : tensor<8x32xf32>, tensor<8x32xf32>, tensor<3x32x32xf32>
}

//--- unrolled.mlir
func.func @main(%w: tensor<3x32x32xf32> {fp8.name = "params.stack"}, %x: tensor<8x32xf32> {fp8.name = "x"}, %dy: tensor<8x32xf32> {fp8.name = "dy"})
    -> (tensor<8x32xf32>, tensor<8x32xf32>, tensor<3x32x32xf32>) {
  %w0 = tensor.extract_slice %w[0, 0, 0] [1, 32, 32] [1, 1, 1] : tensor<3x32x32xf32> to tensor<32x32xf32>
  %w1 = tensor.extract_slice %w[1, 0, 0] [1, 32, 32] [1, 1, 1] : tensor<3x32x32xf32> to tensor<32x32xf32>
  %w2 = tensor.extract_slice %w[2, 0, 0] [1, 32, 32] [1, 1, 1] : tensor<3x32x32xf32> to tensor<32x32xf32>
  %h1 = call @forward(%x, %w0) : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  %h2 = call @forward(%h1, %w1) : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  %y = call @forward(%h2, %w2) : (tensor<8x32xf32>, tensor<32x32xf32>) -> tensor<8x32xf32>
  %g2, %dw2 = call @backward(%h2, %w2, %dy) : (tensor<8x32xf32>, tensor<32x32xf32>, tensor<8x32xf32>) -> (tensor<8x32xf32>, tensor<1x32x32xf32>)
  %g1, %dw1 = call @backward(%h1, %w1, %g2) : (tensor<8x32xf32>, tensor<32x32xf32>, tensor<8x32xf32>) -> (tensor<8x32xf32>, tensor<1x32x32xf32>)
  %dx, %dw0 = call @backward(%x, %w0, %g1) : (tensor<8x32xf32>, tensor<32x32xf32>, tensor<8x32xf32>) -> (tensor<8x32xf32>, tensor<1x32x32xf32>)
  %dw = tensor.concat dim(0) %dw0, %dw1, %dw2 : (tensor<1x32x32xf32>, tensor<1x32x32xf32>, tensor<1x32x32xf32>) -> tensor<3x32x32xf32>
  return %y, %dx, %dw : tensor<8x32xf32>, tensor<8x32xf32>, tensor<3x32x32xf32>
}

//--- layer.mlir
func.func private @forward(%h: tensor<8x32xf32>, %w: tensor<32x32xf32>) -> tensor<8x32xf32> {
  %rows = arith.constant dense<0.0> : tensor<8x32xf32>
  %y = linalg.matmul ins(%h, %w : tensor<8x32xf32>, tensor<32x32xf32>) outs(%rows : tensor<8x32xf32>) -> tensor<8x32xf32>
  return %y : tensor<8x32xf32>
}

func.func private @backward(%h: tensor<8x32xf32>, %w: tensor<32x32xf32>, %g: tensor<8x32xf32>) -> (tensor<8x32xf32>, tensor<1x32x32xf32>) {
  %rows = arith.constant dense<0.0> : tensor<8x32xf32>
  %square = arith.constant dense<0.0> : tensor<32x32xf32>
  %before = linalg.contract indexing_maps = [affine_map<(m, k, n) -> (m, n)>, affine_map<(m, k, n) -> (k, n)>, affine_map<(m, k, n) -> (m, k)>]
      ins(%g, %w : tensor<8x32xf32>, tensor<32x32xf32>) outs(%rows : tensor<8x32xf32>) -> tensor<8x32xf32>
  %grad = linalg.contract indexing_maps = [affine_map<(k, n, m) -> (m, k)>, affine_map<(k, n, m) -> (m, n)>, affine_map<(k, n, m) -> (k, n)>]
      ins(%h, %g : tensor<8x32xf32>, tensor<8x32xf32>) outs(%square : tensor<32x32xf32>) -> tensor<32x32xf32>
  %entry = tensor.expand_shape %grad [[0, 1], [2]] output_shape [1, 32, 32] : tensor<32x32xf32> into tensor<1x32x32xf32>
  return %before, %entry : tensor<8x32xf32>, tensor<1x32x32xf32>
}
