// RUN: rm -rf %t && fp8-opt %s --fp8-compile-kernels='target=sm_90 dump-kernels=%t/sm_90' -o /dev/null
// RUN: cat %t/sm_90/*.py | FileCheck %s --check-prefixes=CHECK,SCALED
// RUN: fp8-opt %s --fp8-compile-kernels='target=sm_100 dump-kernels=%t/sm_100' -o /dev/null
// RUN: cat %t/sm_100/*.py | FileCheck %s --check-prefixes=CHECK,NATIVE

// CHECK: in1: "*i8", # [M, K_by_32]
// CHECK: in3: "*i8", # [N_by_32, K_by_32]

// SCALED: K: "i32", # a multiple of 32
// SCALED: for K_step0 in
// SCALED: factors = {{.*}}[:, None] * {{.*}}[None, :]
// SCALED-NEXT: acc = tl.fma(tl.dot(lhs, tl.trans(rhs)), factors, acc)

// NATIVE: K: "i32", # a multiple of 128
// NATIVE: acc = tl.zeros((128, 256), tl.float32)
// NATIVE: for K_step0 in
// NATIVE: acc = tl.dot_scaled(lhs, exponents, "e5m2", tl.trans(rhs), exponents1, "e4m3", acc)

// CHECK: product = tl.cast({{.*}}, tl.bfloat16)
// CHECK-NEXT: tl.store(out0 {{.*}} product,

!lhs = tensor<?x256xf8E5M2>
!lhs_inv = tensor<?x8xf8E8M0FNU>
!rhs = tensor<4096x256xf8E4M3FN>
!rhs_inv = tensor<128x8xf8E8M0FNU>
!result = tensor<?x4096xbf16>
func.func @mx_tiles(%x: !lhs, %xi: !lhs_inv, %w: !rhs, %wi: !rhs_inv) -> !result {
  %r = fp8.kernel(%x, %xi, %w, %wi) : (!lhs, !lhs_inv, !rhs, !rhs_inv) -> !result {
  ^bb0(%a: !lhs, %ai: !lhs_inv, %b: !rhs, %bi: !rhs_inv):
    %y = fp8.dot %a, %ai, %b, %bi {lhs_block = array<i64: 1, 32>, rhs_block = array<i64: 32, 32>}
        : (!lhs, !lhs_inv, !rhs, !rhs_inv) -> !result
    fp8.yield %y : !result
  }
  return %r : !result
}
