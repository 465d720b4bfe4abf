// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-compile-kernels=target=sm_90

func.func @odd_block(%x: tensor<4x96xf32>) -> tensor<4x2xf32> {
  %r = fp8.kernel(%x) : (tensor<4x96xf32>) -> tensor<4x2xf32> {
  ^bb0(%in: tensor<4x96xf32>):
    // expected-error @+1 {{GPU casts need blocks whose sides are powers of two up to 128, or whole axes, but got 48}}
    %amax = fp8.amax %in {block = array<i64: 1, 48>} : (tensor<4x96xf32>) -> tensor<4x2xf32>
    fp8.yield %amax : tensor<4x2xf32>
  }
  return %r : tensor<4x2xf32>
}

// -----

func.func @long_block(%x: tensor<512x4xf32>, %s: tensor<2x4xf32>) -> tensor<512x4xf8E5M2> {
  %r = fp8.kernel(%x, %s) : (tensor<512x4xf32>, tensor<2x4xf32>) -> tensor<512x4xf8E5M2> {
  ^bb0(%in: tensor<512x4xf32>, %scale: tensor<2x4xf32>):
    // expected-error @+1 {{up to 128, or whole axes, but got 256}}
    %codes = fp8.quantize %in, %scale {block = array<i64: 256, 1>}
        : (tensor<512x4xf32>, tensor<2x4xf32>) -> tensor<512x4xf8E5M2>
    fp8.yield %codes : tensor<512x4xf8E5M2>
  }
  return %r : tensor<512x4xf8E5M2>
}

// -----

!codes = tensor<4x32xf8E4M3FN>
!scales = tensor<4x2xf32>
func.func @shallow_block(%x: !codes, %s: !scales) -> tensor<4x4xf32> {
  %r = fp8.kernel(%x, %s, %x, %s) : (!codes, !scales, !codes, !scales) -> tensor<4x4xf32> {
  ^bb0(%a: !codes, %sa: !scales, %b: !codes, %sb: !scales):
    // expected-error @+1 {{GPU products need blocks whose length along K is a multiple of 32, but got 16}}
    %y = fp8.dot %a, %sa, %b, %sb {lhs_block = array<i64: 1, 16>, rhs_block = array<i64: 1, 16>}
        : (!codes, !scales, !codes, !scales) -> tensor<4x4xf32>
    fp8.yield %y : tensor<4x4xf32>
  }
  return %r : tensor<4x4xf32>
}

// -----

func.func @long_axis(%x: tensor<1x2147483648xf32>) -> tensor<f32> {
  // expected-error @+1 {{GPU kernels take axes of at most 2147483647 elements, but got 2147483648}}
  %r = fp8.kernel(%x) : (tensor<1x2147483648xf32>) -> tensor<f32> {
  ^bb0(%in: tensor<1x2147483648xf32>):
    %amax = fp8.amax %in : (tensor<1x2147483648xf32>) -> tensor<f32>
    fp8.yield %amax : tensor<f32>
  }
  return %r : tensor<f32>
}
