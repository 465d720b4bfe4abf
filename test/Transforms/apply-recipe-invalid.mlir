// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-apply-recipe=pow2

!m = tensor<32x32xf32>
func.func @main(%x: !m, %w: !m) -> !m {
  // expected-error@+1 {{option 'margin' does not apply to the recipe current, but to delayed}}
  %0 = "stablehlo.dot"(%x, %w) {fp8.recipe = #fp8.recipe<margin = 1>} : (!m, !m) -> !m
  return %0 : !m
}

// -----

// expected-warning@+1 {{nothing was converted to FP8: the graph has no matrix product}}
func.func @main() { return }

// -----

// expected-error@+1 {{the module has been compiled by fp8-opt already}}
module attributes {fp8.version = 1 : i32} {}

// -----

// expected-error@+1 {{the module has its recipe already, so it takes no recipe options}}
module attributes {fp8.report = "{}"} {}

// -----

module attributes {fp8.recipe = #fp8.recipe<recipe = delayed, amax_axes = [batch]>} {
  "sdy.mesh"() <{mesh = #sdy.mesh<["data"=2, "model"=2]>, sym_name = "mesh"}> : () -> ()
  // expected-error@+1 {{option 'amax-axes' names 'batch', but the mesh axes are: data, model}}
  func.func @main() { return }
}
