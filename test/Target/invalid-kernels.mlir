// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-compile-kernels=target=cpu

func.func @main(%x: tensor<4x4xf32>) {
  %r = fp8.kernel(%x) : (tensor<4x4xf32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>):
    // expected-error@+1 {{over a whole axis can only be yielded}}
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    %s, %i = fp8.scale ratio %m {target = 448.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
    fp8.yield %s : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>, %y: tensor<4x4xf32>) {
  %r = fp8.kernel(%x, %y) : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>, %ky: tensor<4x4xf32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    // expected-error@+1 {{must read the one matrix that its kernel takes}}
    %b = fp8.amax %ky : (tensor<4x4xf32>) -> tensor<f32>
    fp8.yield %m : tensor<f32>
  }
  return
}

// -----

func.func @main(%a: tensor<f32>) {
  // expected-error@+1 {{expects an amax, a quantize, a dot or an update_scale}}
  %r = fp8.kernel(%a) : (tensor<f32>) -> tensor<f32> {
  ^bb0(%ka: tensor<f32>):
    %s, %i = fp8.scale ratio %ka {target = 448.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
    fp8.yield %s : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>, %a: tensor<f32>) {
  %r = fp8.kernel(%x, %a) : (tensor<4x4xf32>, tensor<f32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>, %ka: tensor<f32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    // expected-error@+1 {{in a kernel must serve an amax or a quantize}}
    %s, %i = fp8.scale ratio %ka {target = 448.0 : f32} : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
    fp8.yield %m : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  %r = fp8.kernel(%x) : (tensor<4x4xf32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    // expected-error@+1 {{in a kernel must take the codes or inverse scales that the kernel makes}}
    %t = fp8.transpose %kx : (tensor<4x4xf32>) -> tensor<4x4xf32>
    fp8.yield %m : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>, %a: tensor<f32>) {
  // expected-error@+1 {{expects a body that uses every argument}}
  %r = fp8.kernel(%x, %a) : (tensor<4x4xf32>, tensor<f32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>, %ka: tensor<f32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    fp8.yield %m : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>, %q: tensor<4x4xi8>, %a: tensor<f32>) {
  // expected-error@+1 {{expects a dot or an update_scale to be alone}}
  %r = fp8.kernel(%x, %q, %a) : (tensor<4x4xf32>, tensor<4x4xi8>, tensor<f32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>, %kq: tensor<4x4xi8>, %ka: tensor<f32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    %y = fp8.dot %kq, %ka, %kq, %ka : (tensor<4x4xi8>, tensor<f32>, tensor<4x4xi8>, tensor<f32>) -> tensor<4x4xf32>
    fp8.yield %m : tensor<f32>
  }
  return
}

// -----

func.func @main(%q: tensor<4x4xi8>, %a: tensor<f32>) {
  %r = fp8.kernel(%q, %a) : (tensor<4x4xi8>, tensor<f32>) -> tensor<4x4xf32> {
  // expected-error@+1 {{a value of a kernel is used with two different blocks}}
  ^bb0(%kq: tensor<4x4xi8>, %ka: tensor<f32>):
    %y = fp8.dot %kq, %ka, %kq, %ka : (tensor<4x4xi8>, tensor<f32>, tensor<4x4xi8>, tensor<f32>) -> tensor<4x4xf32>
    fp8.yield %y : tensor<4x4xf32>
  }
  return
}
