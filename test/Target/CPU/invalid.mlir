// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-compile-kernels=target=cpu

func.func @block_of_three(%x: tensor<6x8xbf16>) -> tensor<2x8xf32> {
  %result = fp8.kernel(%x) : (tensor<6x8xbf16>) -> tensor<2x8xf32> {
  ^bb0(%matrix: tensor<6x8xbf16>):
    // expected-error @+1 {{has a block extent of 3, but target=cpu takes a whole axis or a power of two from 1 to 128; use target=portable}}
    %0 = fp8.amax %matrix {block = array<i64: 3, 1>} : (tensor<6x8xbf16>) -> tensor<2x8xf32>
    fp8.yield %0 : tensor<2x8xf32>
  }
  return %result : tensor<2x8xf32>
}

// -----

!codes = tensor<1x512xf8E5M2>
!scales = tensor<1x2xf32>
func.func @block_deeper_than_a_chunk(%a: !codes, %b: !scales) -> tensor<1x1xf32> {
  %result = fp8.kernel(%a, %b, %a, %b) : (!codes, !scales, !codes, !scales) -> tensor<1x1xf32> {
  ^bb0(%x: !codes, %s: !scales, %w: !codes, %t: !scales):
    // expected-error @+1 {{has a block extent of 256, but target=cpu takes a whole axis or a power of two from 2 to 128}}
    %0 = fp8.dot %x, %s, %w, %t
        {lhs_block = array<i64: 1, 256>, rhs_block = array<i64: 1, 256>}
        : (!codes, !scales, !codes, !scales) -> tensor<1x1xf32>
    fp8.yield %0 : tensor<1x1xf32>
  }
  return %result : tensor<1x1xf32>
}
