// What exports hold beside products. Each function is run, and its values checked.

// RUN: fp8-run %s --entry=constants | FileCheck %s --check-prefix=CONSTANTS
// CONSTANTS:      result0: 2x2xf32 = {{\[\[}}1, 2], [3, 4]]
// CONSTANTS-NEXT: result1: 2xf8E4M3FN = [1.5, -448]
// CONSTANTS-NEXT: result2: 3xi1 = [1, 0, 1]
// CONSTANTS-NEXT: result3: 2xbf16 = [0.5, 0.5]
func.func @constants() -> (tensor<2x2xf32>, tensor<2xf8E4M3FN>, tensor<3xi1>, tensor<2xbf16>) {
  %0 = arith.constant dense_resource<weight> : tensor<2x2xf32>
  %1 = arith.constant dense<[1.5, -448.0]> : tensor<2xf8E4M3FN>
  %2 = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %3 = arith.constant dense<0.5> : tensor<2xbf16>
  return %0, %1, %2, %3 : tensor<2x2xf32>, tensor<2xf8E4M3FN>, tensor<3xi1>, tensor<2xbf16>
}

// A global keeps its value between steps.
// RUN: fp8-run %s --entry=seed --steps=3 | FileCheck %s --check-prefix=SEED
// SEED:      result0: i64 = 40
// SEED-NEXT: result1: i64 = 20
ml_program.global private mutable @global_seed(dense<5> : tensor<i64>) : tensor<i64>
func.func @seed() -> (tensor<i64>, tensor<i64>) {
  %old = ml_program.global_load @global_seed : tensor<i64>
  %new = arith.addi %old, %old : tensor<i64>
  ml_program.global_store @global_seed = %new : tensor<i64>
  return %new, %old : tensor<i64>, tensor<i64>
}

// RUN: fp8-run %s --entry=math --input=1e-10 --input=3 | FileCheck %s --check-prefix=MATH
// MATH:      result0: f32 = 1.00000001e-10
// MATH-NEXT: result1: f32 = 1.1283{{[0-9]+}}e-10
// MATH-NEXT: result2: f32 = 100000
// MATH-NEXT: result3: f32 = 1{{.*}}e-30
// MATH-NEXT: result4: i64 = 27
func.func @math(%x: f32, %n: i64) -> (f32, f32, f32, f32, i64) {
  %0 = math.expm1 %x : f32
  %1 = math.erf %x : f32
  %2 = math.rsqrt %x : f32
  %3 = math.fpowi %x, %n : f32, i64
  %4 = math.ipowi %n, %n : i64
  return %0, %1, %2, %3, %4 : f32, f32, f32, f32, i64
}

// The C library has none of these. T5's relative positions need the first.
// RUN: fp8-run %s --entry=beyond_libm --input=-2 --input=-6 | FileCheck %s --check-prefix=BEYOND
// BEYOND:      result0: i64 = 6
// BEYOND-NEXT: result1: i64 = 62
// BEYOND-NEXT: result2: f32 = -1
// BEYOND-NEXT: result3: f32 = 1
// BEYOND-NEXT: result4: i1 = 0
// BEYOND-NEXT: result5: i1 = 1
func.func @beyond_libm(%x: f32, %n: i64) -> (i64, i64, f32, f32, i1, i1) {
  %one = arith.constant 1.0 : f32
  %0 = math.absi %n : i64
  %1 = math.ctpop %n : i64
  %2 = math.copysign %one, %x : f32
  %3 = math.clampf %x to [%one, %one] : f32
  %4 = math.isnan %x : f32
  %5 = math.isfinite %x : f32
  return %0, %1, %2, %3, %4, %5 : i64, i64, f32, f32, i1, i1
}

// Each op rounds, ties go to even, and subnormals are kept.
// RUN: fp8-run %s --entry=narrow --input=256 --input=1 --input=1e-39 --input=257 | FileCheck %s --check-prefix=NARROW
// NARROW:      result0: bf16 = 256
// NARROW-NEXT: result1: bf16 = 0.76171875
// NARROW-NEXT: result2: bf16 = 1.01019046e-39
// NARROW-NEXT: result3: bf16 = 256
// NARROW-NEXT: result4: f16 = 257
func.func @narrow(%a: bf16, %b: bf16, %tiny: f32, %wide: f64) -> (bf16, bf16, bf16, bf16, f16) {
  %once = arith.addf %a, %b : bf16
  %0 = arith.addf %once, %b : bf16
  %1 = math.tanh %b : bf16
  %2 = arith.truncf %tiny : f32 to bf16
  %3 = arith.truncf %wide : f64 to bf16
  %4 = arith.truncf %wide : f64 to f16
  return %0, %1, %2, %3, %4 : bf16, bf16, bf16, bf16, f16
}

// RUN: fp8-run %s --entry=moves --input=2x1=7 | FileCheck %s --check-prefix=MOVES
// MOVES:      result0: 2x3xf32 = {{\[\[}}7, 0, 7], [7, 0, 7]]
// MOVES-NEXT: result1: 2x3xf32 = {{\[\[}}0.4997{{[0-9]*}}, 0.00045{{[0-9]*}}, 0.4997
// RUN: fp8-run %s --entry=moves --input=0x1=7 | FileCheck %s --check-prefix=EMPTY
// EMPTY: result0: 0x3xf32 = []
func.func @moves(%x: tensor<?x1xf32>) -> (tensor<?x3xf32>, tensor<?x3xf32>) {
  %zero = arith.constant 0.0 : f32
  %padded = tensor.pad %x low[0, 0] high[0, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<?x1xf32> to tensor<?x2xf32>
  %0 = tensor.concat dim(1) %padded, %x : (tensor<?x2xf32>, tensor<?x1xf32>) -> tensor<?x3xf32>
  %1 = linalg.softmax dimension(1) ins(%0 : tensor<?x3xf32>) outs(%0 : tensor<?x3xf32>) -> tensor<?x3xf32>
  return %0, %1 : tensor<?x3xf32>, tensor<?x3xf32>
}

// An argument is never written, so each step sees the same one.
// RUN: fp8-run %s --entry=loop --input=1 --input=3 --steps=2 | FileCheck %s --check-prefix=LOOP
// LOOP:      result0: 2xf32 = [8, 8]
// LOOP-NEXT: result1: 2xf32 = [1, 1]
func.func @loop(%x: tensor<2xf32>, %n: index) -> (tensor<2xf32>, tensor<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %x) -> tensor<2xf32> {
    %next = func.call @twice(%sum) : (tensor<2xf32>) -> tensor<2xf32>
    scf.yield %next : tensor<2xf32>
  }
  return %0, %x : tensor<2xf32>, tensor<2xf32>
}
func.func private @twice(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = linalg.add ins(%x, %x : tensor<2xf32>, tensor<2xf32>) outs(%x : tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// RUN: fp8-run %s --entry=checks --input=4x=2 --input=3 | FileCheck %s --check-prefix=CHECKS
// CHECKS: result0: f32 = 2
// RUN: not fp8-run %s --entry=checks --input=4x=2 --input=0 2>&1 | FileCheck %s --check-prefix=ASSERT
// RUN: not fp8-run %s --entry=checks --input=4x=2 --input=4 2>&1 | FileCheck %s --check-prefix=BOUNDS
// RUN: not fp8-run %s --entry=checks --input=6x=2 --input=2 2>&1 | FileCheck %s --check-prefix=RESHAPE
func.func @checks(%x: tensor<?xf32>, %i: index) -> (f32, tensor<?x2xf32>) {
  %c0 = arith.constant 0 : index
  %ok = arith.cmpi ne, %i, %c0 : index
  // ASSERT: error: step 1 of '{{.*}}' failed: must not be 0, at {{.*}}ops.mlir:[[#@LINE+1]]
  cf.assert %ok, "must not be 0"
  // BOUNDS: failed: tensor.extract: out-of-bounds access
  %0 = tensor.extract %x[%i] : tensor<?xf32>
  %c2 = arith.constant 2 : index
  // RESHAPE: failed: the inputs' sizes do not agree in tensor.expand_shape
  %1 = tensor.expand_shape %x [[0, 1]] output_shape [%c2, 2] : tensor<?xf32> into tensor<?x2xf32>
  return %0, %1 : f32, tensor<?x2xf32>
}

{-# dialect_resources: {builtin: {weight: "0x040000000000803F000000400000404000008040"}} #-}
