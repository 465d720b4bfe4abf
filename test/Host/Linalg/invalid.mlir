// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-pipeline

// RUN: echo '%%0 = torch.aten.relu %%x : !torch.vtensor<[2],f32>' | not fp8-opt 2>&1 | FileCheck %s
// CHECK: holds ops of the torch dialect; lower it with `torch-mlir-opt

func.func @main(%x: tensor<4xf32>, %values: tensor<2xf32>, %places: tensor<2xi32>) -> tensor<2xf32> {
  // expected-error@+1 {{run `torch-mlir-opt --tm-tensor-bufferize --tm-tensor-to-loops` first}}
  %0:2 = tm_tensor.topk dimension(0) ins(%x : tensor<4xf32>) outs(%values, %places : tensor<2xf32>, tensor<2xi32>) {
  ^bb0(%a: f32, %b: f32):
    %1 = arith.cmpf ogt, %a, %b : f32
    tm_tensor.yield %1 : i1
  } -> tensor<2xf32>, tensor<2xi32>
  return %0#0 : tensor<2xf32>
}

// -----

func.func @main(%x: tensor<1x2x2xf32>) -> tensor<1x2x2xf32> {
  // expected-error@+1 {{is not an attention, scan, scatter or sort that fp8-opt can lower}}
  %0 = tm_tensor.attention {window = 4} ins(%x, %x, %x : tensor<1x2x2xf32>, tensor<1x2x2xf32>, tensor<1x2x2xf32>) outs(%x : tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  return %0 : tensor<1x2x2xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error@+1 {{is not an attention, scan, scatter or sort that fp8-opt can lower}}
  %0 = "tm_tensor.scatter"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

// expected-error@+1 {{expected 'fp8.name' to be a string, but got 3 : i64}}
func.func @main(%x: tensor<4xf32> {fp8.name = 3}) {
  return
}

// -----

// expected-error@+1 {{expected 'fp8.host' to be "linalg", but got "tosa"}}
module attributes {fp8.host = "tosa"} {}

// -----

func.func @main(%x: memref<4x4xf32>, %y: memref<4x4xf32>) {
  // expected-error@+1 {{this product is on buffers; run fp8-opt before bufferization}}
  linalg.matmul ins(%x, %x : memref<4x4xf32>, memref<4x4xf32>) outs(%y : memref<4x4xf32>)
  return
}

// -----

func.func @main(%q: tensor<1x2x4xf32>, %k: tensor<1x2x3xf32>) -> tensor<1x2x4xf32> {
  // expected-error@+1 {{dimension #2 to be 4, but found 3}}
  %0 = tm_tensor.attention ins(%q, %k, %q : tensor<1x2x4xf32>, tensor<1x2x3xf32>, tensor<1x2x4xf32>) outs(%q : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}
