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

func.func @main(%x: tensor<4x4xf32>, %y: tensor<4x8xf32>) {
  %r = fp8.kernel(%x, %y) : (tensor<4x4xf32>, tensor<4x8xf32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>, %ky: tensor<4x8xf32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    // expected-error@+1 {{must read a matrix of its kernel's one shape}}
    %b = fp8.amax %ky : (tensor<4x8xf32>) -> tensor<f32>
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
  %r = fp8.kernel(%x, %q, %a) : (tensor<4x4xf32>, tensor<4x4xi8>, tensor<f32>) -> tensor<f32> {
  ^bb0(%kx: tensor<4x4xf32>, %kq: tensor<4x4xi8>, %ka: tensor<f32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    // expected-error@+1 {{in a kernel must take the kernel's arguments}}
    %y = fp8.dot %kq, %m, %kq, %ka : (tensor<4x4xi8>, tensor<f32>, tensor<4x4xi8>, tensor<f32>) -> tensor<4x4xf32>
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

// -----

func.func @main(%q: tensor<4x4xi8>, %a: tensor<f32>) {
  %r = fp8.kernel(%q, %q, %a) : (tensor<4x4xi8>, tensor<4x4xi8>, tensor<f32>) -> tensor<4x1xf32> {
  ^bb0(%l: tensor<4x4xi8>, %r: tensor<4x4xi8>, %ka: tensor<f32>):
    %y = fp8.dot %l, %ka, %r, %ka : (tensor<4x4xi8>, tensor<f32>, tensor<4x4xi8>, tensor<f32>) -> tensor<4x4xf32>
    // expected-error@+1 {{needs whole rows, which a product never has}}
    %s = fp8.reduce sum %y {block = array<i64: 1, 0>} : (tensor<4x4xf32>) -> tensor<4x1xf32>
    fp8.yield %s : tensor<4x1xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>, %b: tensor<1x4xf32>) {
  %r:2 = fp8.kernel(%x, %b) : (tensor<4x4xf32>, tensor<1x4xf32>) -> (tensor<f32>, tensor<1x4xf32>) {
  ^bb0(%kx: tensor<4x4xf32>, %kb: tensor<1x4xf32>):
    %m = fp8.amax %kx : (tensor<4x4xf32>) -> tensor<f32>
    // expected-error@+1 {{can be yielded only if it has an entry for each row}}
    %n = arith.negf %kb : tensor<1x4xf32>
    fp8.yield %m, %n : tensor<f32>, tensor<1x4xf32>
  }
  return
}

// -----

func.func @main(%b: tensor<1x4xf32>) {
  // expected-error@+1 {{expects an operand of its matrices' shape}}
  %r = fp8.kernel(%b) : (tensor<1x4xf32>) -> tensor<f32> {
  ^bb0(%kb: tensor<1x4xf32>):
    %x = fp8.broadcast %kb : (tensor<1x4xf32>) -> tensor<4x4xf32>
    %m = fp8.amax %x : (tensor<4x4xf32>) -> tensor<f32>
    fp8.yield %m : tensor<f32>
  }
  return
}

// -----

func.func @main(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{can work in place only as a product}}
  %r:2 = fp8.kernel(%x) {fp8.in_place = array<i64: 1, 0>} : (tensor<4x4xf32>) -> (tensor<f32>, tensor<4x4xf32>) {
  ^bb0(%kx: tensor<4x4xf32>):
    %n = arith.negf %kx : tensor<4x4xf32>
    %m = fp8.amax %n : (tensor<4x4xf32>) -> tensor<f32>
    fp8.yield %m, %n : tensor<f32>, tensor<4x4xf32>
  }
  return
}
