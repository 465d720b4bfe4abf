// RUN: fp8-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{expects a block of 2 extents that are 0 or more}}
  %0 = fp8.amax %x {block = array<i64: 1>} : (tensor<4x4xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{expects a block of 2 extents that are 0 or more}}
  %0 = fp8.amax %x {block = array<i64: 1, -2>} : (tensor<4x4xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<2x4x4xf32>) {
  // expected-error@+1 {{expects the extent 1 on the batch axis, but got 2}}
  %0 = fp8.amax %x {block = array<i64: 2, 0, 0>} : (tensor<2x4x4xf32>) -> tensor<1x1x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{expects no block for a scale that serves the whole matrix}}
  %0 = fp8.amax %x {block = array<i64: 0, 0>} : (tensor<4x4xf32>) -> tensor<1x1xf32>
  return
}

// -----

// A square matrix, where scales along the wrong axis have the right count.
func.func @f(%x: tensor<4x4xf32>, %s: tensor<1x4xf32>) {
  // expected-error@+1 {{expects one scale for each block, as in 'tensor<4x1xf32>', but got 'tensor<1x4xf32>'}}
  %0 = fp8.quantize %x, %s {block = array<i64: 1, 0>} : (tensor<4x4xf32>, tensor<1x4xf32>) -> tensor<4x4xf8E5M2>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<4x2xf32>) {
  // expected-error@+1 {{as in 'tensor<4x3xf32>'}}
  %0 = fp8.dequantize %q, %s {block = array<i64: 1, 3>} : (tensor<4x8xi8>, tensor<4x2xf32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects a target under the rule ratio}}
  %0:2 = fp8.scale ratio %a  : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects a second operand only under the rule stored}}
  %0:2 = fp8.scale ratio %a, %a {target = 1.0 : f32} : (tensor<f32>, tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects a limit to be positive and finite, and to come with an amax}}
  %0:2 = fp8.scale stored %a {limit = 1.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects no target under the rule stored}}
  %0:2 = fp8.scale stored %a {target = 1.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects a positive, finite target}}
  %0:2 = fp8.scale ratio %a {target = 0.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects no epsilon or pow2 under the rule floor}}
  %0:2 = fp8.scale floor %a {target = 448.0 : f32, pow2} : (tensor<f32>) -> (tensor<f32>, tensor<f8E8M0FNU>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects a finite epsilon that is not negative}}
  %0:2 = fp8.scale ratio %a {target = 448.0 : f32, epsilon = -1.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error@+1 {{expects inverse scales of type f8E8M0FNU under the rule rceil}}
  %0:2 = fp8.scale rceil %a {target = 448.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>) {
  // expected-error@+1 {{expects the result 'tensor<8x4xi8>'}}
  %0 = fp8.transpose %q : (tensor<4x8xi8>) -> tensor<4x8xi8>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<f32>, %r: tensor<8x4xi8>, %t: tensor<f32>) {
  // expected-error@+1 {{expects operands that agree in their batch axis and their last axis}}
  %0 = fp8.dot %q, %s, %r, %t  : (tensor<4x8xi8>, tensor<f32>, tensor<8x4xi8>, tensor<f32>) -> tensor<4x8xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<f32>, %r: tensor<2x8xi8>, %t: tensor<f32>) {
  // expected-error@+1 {{expects the result 'tensor<4x2xf32>'}}
  %0 = fp8.dot %q, %s, %r, %t  : (tensor<4x8xi8>, tensor<f32>, tensor<2x8xi8>, tensor<f32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%q: tensor<4x8xi8>, %s: tensor<4x2xf32>, %r: tensor<2x8xi8>, %t: tensor<f32>) {
  // expected-error@+1 {{expects blocks of one length along the last axis, but got 4 and 0}}
  %0 = fp8.dot %q, %s, %r, %t {lhs_block = array<i64: 1, 4>} : (tensor<4x8xi8>, tensor<4x2xf32>, tensor<2x8xi8>, tensor<f32>) -> tensor<4x2xf32>
  return
}

// -----

func.func @f(%s: tensor<3xf32>, %h: tensor<3x8xf32>, %n: tensor<3xi32>) {
  // expected-error@+1 {{expects a history for each slot, as in 'tensor<3x4xf32>'}}
  %0:3 = fp8.update_scale %s, %h, %n, %s, %s {update = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>}
      : (tensor<3xf32>, tensor<3x8xf32>, tensor<3xi32>, tensor<3xf32>, tensor<3xf32>)
      -> (tensor<3xf32>, tensor<3x8xf32>, tensor<3xi32>)
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{expects the slot's 3 states, or with an index an equal part of them, but got 1}}
  %0 = fp8.read_scale <"w", input, e4m3, margin = 0, <history_len = 4, interval = 1, most_recent = false, pow2 = false>, slices = ["[0]", "[1]", "[2]"]> : tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %i: tensor<i32>) {
  // expected-error@+1 {{expects the slot's 3 states}}
  fp8.record_amax %a, <"w", input, e4m3, margin = 0, <history_len = 4, interval = 1, most_recent = false, pow2 = false>, slices = ["[0]", "[1]", "[2]"]> [%i : tensor<i32>] : tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{expects a body that takes the operands' types}}
  %0 = fp8.kernel(%x) : (tensor<4x4xf32>) -> tensor<f32> {
  ^bb0(%in: tensor<f32>):
    fp8.yield %in : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{expects a body that yields the results' types}}
  %0 = fp8.kernel(%x) : (tensor<4x4xf32>) -> tensor<f32> {
  ^bb0(%in: tensor<4x4xf32>):
    fp8.yield %in : tensor<4x4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  %0 = fp8.kernel(%x) : (tensor<f32>) -> tensor<f32> {
  ^bb0(%in: tensor<f32>):
    // expected-error@+1 {{cannot be in a kernel}}
    %1 = math.sin %in : tensor<f32>
    fp8.yield %1 : tensor<f32>
  }
  return
}

// -----

// expected-error@+1 {{unknown option 'margn'; did you mean 'margin'?}}
module attributes {fp8.recipe = #fp8.recipe<margn = 1>} {}

// -----

// expected-error@+1 {{option 'format' takes one of e4m3, hybrid, e5m2, hif8, e4m3fnuz, hybrid-fnuz, e5m2fnuz, but got 'e3m4'}}
module attributes {fp8.recipe = #fp8.recipe<format = e3m4>} {}

// -----

// expected-error@+1 {{option 'target' concerns the whole module}}
module attributes {fp8.recipe = #fp8.recipe<target = cpu>} {}

// -----

// expected-error@+1 {{option 'margin' is given twice}}
module attributes {fp8.recipe = #fp8.recipe<margin = 1, margin = 2>} {}

// -----

// expected-error@+1 {{expects 'fp8.recipe' to be a #fp8.recipe<...>}}
module attributes {fp8.recipe = "delayed"} {}

// -----

// expected-error@+1 {{expects a recipe to be named 'fp8.recipe'}}
module attributes {fp8.recipy = #fp8.recipe<>} {}

// -----

// expected-error@+1 {{expects history_len and interval to be positive}}
module attributes {fp8.a = #fp8.update<history_len = 4, interval = 0, most_recent = false, pow2 = false>} {}

// -----

// expected-error@+1 {{option 'margin' takes an integer from -100 to 100}}
module attributes {fp8.a = #fp8.slot<"w", input, e4m3, margin = 200, <history_len = 4, interval = 1, most_recent = false, pow2 = false>>} {}

// -----

// expected-error@+1 {{expects a site's name in UTF-8}}
module attributes {fp8.a = #fp8.slot<"\FF", input, e4m3, margin = 0, <history_len = 4, interval = 1, most_recent = false, pow2 = false>>} {}

// -----

// expected-error@+1 {{expects the slices to be one or more strings}}
module attributes {fp8.a = #fp8.slot<"w", input, e4m3, margin = 0, <history_len = 4, interval = 1, most_recent = false, pow2 = false>, slices = [0]>} {}

// -----

func.func @observe_without_a_batch(%x: tensor<4x8xf32>, %codes: tensor<4x8xf8E4M3FN>, %s: tensor<f32>) {
  // expected-error @+1 {{expects a batch axis of a known size, but got 'tensor<4x8xf32>'}}
  fp8.observe input %x, %codes, %s {by_batch, sites = ["w"]} : tensor<4x8xf32>, tensor<4x8xf8E4M3FN>, tensor<f32>
  return
}

// -----

func.func @observe_too_few(%x: tensor<4x8xf32>, %codes: tensor<4x8xf8E4M3FN>, %s: tensor<f32>) {
  // expected-error @+1 {{expects a matrix for each of 2 sites, or with an index an equal part of them, but got 1}}
  fp8.observe input %x, %codes, %s {sites = ["w[0]", "w[1]"]} : tensor<4x8xf32>, tensor<4x8xf8E4M3FN>, tensor<f32>
  return
}

// -----

func.func @observe_with_other_blocks(%x: tensor<4x8xf32>, %codes: tensor<4x8xf8E4M3FN>, %s: tensor<4x1xf32>) {
  // expected-error @+1 {{expects one scale for each block}}
  fp8.observe input %x, %codes, %s {sites = ["w"]} : tensor<4x8xf32>, tensor<4x8xf8E4M3FN>, tensor<4x1xf32>
  return
}

// -----

func.func @no_format_has_this_type(%x: tensor<4x8xf32>, %scale: tensor<f32>) {
  // expected-error@+1 {{of FP8 code values, but got 'tensor<4x8xf8E3M4>'}}
  %0 = fp8.quantize %x, %scale : (tensor<4x8xf32>, tensor<f32>) -> tensor<4x8xf8E3M4>
  return
}

// -----

// expected-error@+2 {{expects a format such as e4m3, but got 'e3m4'}}
// expected-error@+1 {{failed to parse FP8_SlotAttr parameter 'format'}}
#slot = #fp8.slot<"w", input, e3m4, margin = 0, <history_len = 1, interval = 1, most_recent = false, pow2 = false>>
