// RUN: fp8-opt %s --split-input-file --verify-diagnostics

!q = tensor<4x9x272xf8E4M3FN>
!k = tensor<2x9x272xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @a_wide_head(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects heads of a known size from 1 to 256}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x?x9xf8E4M3FN>
!f = tensor<f32>
func.func @a_symbolic_head(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects heads of a known size from 1 to 256}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<3x9x16xf8E4M3FN>
!v = tensor<3x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @uneven_groups_of_heads(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects the keys' heads to divide the queries'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x8xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @other_features(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects k to be 'tensor<2x9x16xf8E4M3FN>'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x8xf8E4M3FN>
!f = tensor<f32>
func.func @fewer_values_than_keys(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects v to be 'tensor<2x16x9xf8E4M3FN>'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @a_far_window(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects first_key and last_key to fit 31 bits}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32, last_key = 4294967296}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @an_empty_bias(%q: !q, %k: !k, %v: !v, %s: !f, %bias: tensor<0x9x1xf32>) {
  // expected-error@+1 {{expects each head to have an entry of the bias}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s, %bias
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f, tensor<0x9x1xf32>) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @a_bias_for_other_keys(%q: !q, %k: !k, %v: !v, %s: !f, %bias: tensor<1x8x1xf32>) {
  // expected-error@+1 {{expects the bias to be 'tensor<1x9x1xf32>'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s, %bias
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f, tensor<1x8x1xf32>) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @rounds_to_f16(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects to round to FP8 codes or to bf16, but got 'f16'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f16, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @an_odd_tile(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects a tile of 32, 64 or 128 keys}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 48, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @a_scale_of_zero(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects a positive, finite p_scale}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 0.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @another_output(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects the output to be 'tensor<4x9x16xf32>'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x8xf32>, tensor<4x9x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!v = tensor<2x16x9xf8E4M3FN>
!f = tensor<f32>
func.func @another_max(%q: !q, %k: !k, %v: !v, %s: !f) {
  // expected-error@+1 {{expects max to be 'tensor<4x9x1xf32>'}}
  %0:3 = fp8.attention %q, %s, %k, %s, %v, %s
      {factor = 1.0 : f32, tile = 128, p_type = f8E4M3FN, p_scale = 256.0 : f32}
      : (!q, !f, !k, !f, !v, !f) -> (tensor<4x9x16xf32>, tensor<4x1x1xf32>, tensor<4x9x1xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!g = tensor<4x8x16xbf16>
!r = tensor<4x9x1xf32>
!f = tensor<f32>
func.func @another_gradient(%q: !q, %k: !k, %g: !g, %r: !r, %s: !f) {
  // expected-error@+1 {{expects grad to be 'tensor<4x9x16xbf16>'}}
  %0:3 = fp8.attention_grad %q, %s, %k, %s, %k, %s, %g, %s, %r, %r, %r, %s, %s
      {factor = 1.0 : f32, p_type = bf16, dp_type = bf16}
      : (!q, !f, !k, !f, !k, !f, !g, !f, !r, !r, !r, !f, !f)
      -> (tensor<4x9x16xf32>, tensor<2x9x16xf32>, tensor<2x9x16xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!g = tensor<4x9x16xbf16>
!r = tensor<4x9x1xf32>
!f = tensor<f32>
func.func @a_gradient_for_each_query_head(%q: !q, %k: !k, %g: !g, %r: !r, %s: !f) {
  // expected-error@+1 {{expects dk to be 'tensor<2x9x16xf32>'}}
  %0:3 = fp8.attention_grad %q, %s, %k, %s, %k, %s, %g, %s, %r, %r, %r, %s, %s
      {factor = 1.0 : f32, p_type = bf16, dp_type = bf16}
      : (!q, !f, !k, !f, !k, !f, !g, !f, !r, !r, !r, !f, !f)
      -> (tensor<4x9x16xf32>, tensor<4x9x16xf32>, tensor<2x9x16xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!g = tensor<4x9x16xbf16>
!r = tensor<4x9x1xf32>
!f = tensor<f32>
func.func @unrounded_slopes(%q: !q, %k: !k, %g: !g, %r: !r, %s: !f) {
  // expected-error@+1 {{expects to round to FP8 codes or to bf16, but got 'f32'}}
  %0:3 = fp8.attention_grad %q, %s, %k, %s, %k, %s, %g, %s, %r, %r, %r, %s, %s
      {factor = 1.0 : f32, p_type = bf16, dp_type = f32}
      : (!q, !f, !k, !f, !k, !f, !g, !f, !r, !r, !r, !f, !f)
      -> (tensor<4x9x16xf32>, tensor<2x9x16xf32>, tensor<2x9x16xf32>)
  return
}

// -----

!q = tensor<4x9x16xf8E4M3FN>
!k = tensor<2x9x16xf8E4M3FN>
!g = tensor<4x9x16xbf16>
!r = tensor<2x9x1xf32>
!f = tensor<f32>
func.func @other_figures(%q: !q, %k: !k, %g: !g, %r: !r, %s: !f) {
  // expected-error@+1 {{expects each row's figure to be 'tensor<4x9x1xf32>'}}
  %0 = fp8.attention_amax %q, %s, %k, %s, %k, %s, %g, %s, %r, %r, %r {factor = 1.0 : f32}
      : (!q, !f, !k, !f, !k, !f, !g, !f, !r, !r, !r) -> !f
  return
}

// -----

func.func @other_delta(%g: tensor<4x9x16xbf16>, %s: tensor<f32>) {
  // expected-error@+1 {{expects the result to be 'tensor<4x9x1xf32>'}}
  %0 = fp8.attention_delta %g, %s, %g
      : (tensor<4x9x16xbf16>, tensor<f32>, tensor<4x9x16xbf16>) -> tensor<4x9x16xf32>
  return
}
