// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-pipeline

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [2], rhs_contracting_dimensions = [0]>}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1, 1], rhs_contracting_dimensions = [0, 1]>}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<f32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [one], rhs_contracting_dimensions = [0]>}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.dot_general"(%x, %x) {dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>}
      : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x5xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.transpose"(%x) {permutation = array<i64: 0, 0>} : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.reshape"(%x) : (tensor<4x4xf32>) -> tensor<15xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.dynamic_slice"(%x) : (tensor<4x4xf32>) -> tensor<1x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.while"(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.case"(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "stablehlo.optimization_barrier"() : () -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{is malformed}}
  %0 = "sdy.manual_computation"(%x) ({
  ^bb0(%y: tensor<4x4xf32>):
    "sdy.return"(%y) : (tensor<4x4xf32>) -> ()
  }) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  %y = "stablehlo.abs"(%x) : (tensor<4x4xf32>) -> tensor<4x4xf32>
  // expected-error@+1 {{expected a StableHLO or a linalg module, but it has ops of both}}
  %0 = linalg.transpose ins(%x : tensor<4x4xf32>) outs(%x : tensor<4x4xf32>) permutation = [1, 0]
  return
}

// -----

// expected-error@+1 {{expected a function named 'main' or exactly one public function, but the module has 2}}
module {
  func.func @a() { return }
  func.func @b() { return }
}

// -----

// expected-error@+1 {{expected the entry function to have a body of one block}}
func.func private @main()
