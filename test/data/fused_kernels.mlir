// Kernels of each fused form, for the back ends' tests. They check each against its own body.

!x = tensor<70x200xbf16>
!f = tensor<70x200xf32>
!m = tensor<70x200xi1>
!row = tensor<70x1xf32>
!col = tensor<1x200xf32>
!s = tensor<f32>
!q = tensor<70x200xf8E4M3FN>
!qt = tensor<200x70xf8E4M3FN>
!g = tensor<70x200xf8E5M2>
!lhs = tensor<70x96xf8E4M3FN>
!rhs = tensor<200x96xf8E4M3FN>

func.func @layer_norm(%x: !x, %gain: !col, %stored: !s) -> (!q, !qt, !s, !s, !row, !row) {
  %r:6 = fp8.kernel(%x, %gain, %stored) : (!x, !col, !s) -> (!q, !qt, !s, !s, !row, !row) {
  ^bb0(%in: !x, %w: !col, %old: !s):
    %wide = arith.extf %in : !x to !f
    %n = arith.constant dense<200.0> : !s
    %count = fp8.broadcast %n : (!s) -> !row
    %sum = fp8.reduce sum %wide {block = array<i64: 1, 0>} : (!f) -> !row
    %mean = arith.divf %sum, %count : !row
    %means = fp8.broadcast %mean : (!row) -> !f
    %centred = arith.subf %wide, %means : !f
    %squares = arith.mulf %centred, %centred : !f
    %total = fp8.reduce sum %squares {block = array<i64: 1, 0>} : (!f) -> !row
    %variance = arith.divf %total, %count : !row
    %rstd = math.rsqrt %variance : !row
    %rstds = fp8.broadcast %rstd : (!row) -> !f
    %normal = arith.mulf %centred, %rstds : !f
    %gains = fp8.broadcast %w : (!col) -> !f
    %scaled = arith.mulf %normal, %gains : !f
    %y = arith.truncf %scaled : !f to !x
    %scale, %inverse = fp8.scale stored %old : (!s) -> (!s, !s)
    %q = fp8.quantize %y, %scale : (!x, !s) -> !q
    %t = fp8.transpose %q : (!q) -> !qt
    %amax = fp8.amax %y : (!x) -> !s
    fp8.yield %q, %t, %amax, %inverse, %mean, %rstd : !q, !qt, !s, !s, !row, !row
  }
  return %r#0, %r#1, %r#2, %r#3, %r#4, %r#5 : !q, !qt, !s, !s, !row, !row
}

func.func @two_gradients(%g: !x, %a: !x, %keep: tensor<70x200xi8>, %s: !s) -> (!g, !g, !row, tensor<3x200xf32>) {
  %r:4 = fp8.kernel(%g, %a, %keep, %s) : (!x, !x, tensor<70x200xi8>, !s) -> (!g, !g, !row, tensor<3x200xf32>) {
  ^bb0(%kg: !x, %ka: !x, %bytes: tensor<70x200xi8>, %scale: !s):
    %dy = arith.extf %kg : !x to !f
    %x = arith.extf %ka : !x to !f
    %mask = arith.trunci %bytes : tensor<70x200xi8> to !m
    %positive = arith.cmpf ogt, %x, %dy : !f
    %both = arith.andi %mask, %positive : !m
    %power = math.exp %x : !f
    %first = arith.select %both, %power, %dy : !m, !f
    %curve = math.erfc %x : !f
    %second = arith.mulf %curve, %dy : !f
    %q = fp8.quantize %first, %scale : (!f, !s) -> !g
    %amax = fp8.amax %second {block = array<i64: 1, 0>} : (!f) -> !row
    %own, %inverse = fp8.scale ratio %amax {target = 57344.0 : f32} : (!row) -> (!row, !row)
    %p = fp8.quantize %second, %own {block = array<i64: 1, 0>} : (!f, !row) -> !g
    %sums = fp8.reduce sum %first {block = array<i64: 32, 1>} : (!f) -> tensor<3x200xf32>
    fp8.yield %q, %p, %inverse, %sums : !g, !g, !row, tensor<3x200xf32>
  }
  return %r#0, %r#1, %r#2, %r#3 : !g, !g, !row, tensor<3x200xf32>
}

func.func @epilogue(%a: !lhs, %b: !rhs, %s: !s, %bias: !col) -> (!x, !q, tensor<70x7xf8E8M0FNU>, !s) {
  %r:4 = fp8.kernel(%a, %s, %b, %s, %bias) : (!lhs, !s, !rhs, !s, !col) -> (!x, !q, tensor<70x7xf8E8M0FNU>, !s) {
  ^bb0(%ka: !lhs, %sa: !s, %kb: !rhs, %sb: !s, %c: !col):
    %dot = fp8.dot %ka, %sa, %kb, %sb : (!lhs, !s, !rhs, !s) -> !x
    %wide = arith.extf %dot : !x to !f
    %biases = fp8.broadcast %c : (!col) -> !f
    %sum = arith.addf %wide, %biases : !f
    %h = arith.truncf %sum : !f to !x
    %rounded = arith.extf %h : !x to !f
    %curve = math.tanh %rounded : !f
    %y = arith.mulf %curve, %rounded : !f
    %amax = fp8.amax %y {block = array<i64: 1, 32>} : (!f) -> tensor<70x7xf32>
    %scale, %inverse = fp8.scale rceil %amax {target = 448.0 : f32} : (tensor<70x7xf32>) -> (tensor<70x7xf32>, tensor<70x7xf8E8M0FNU>)
    %q = fp8.quantize %y, %scale {block = array<i64: 1, 32>} : (!f, tensor<70x7xf32>) -> !q
    %whole = fp8.amax %y : (!f) -> !s
    fp8.yield %h, %q, %inverse, %whole : !x, !q, tensor<70x7xf8E8M0FNU>, !s
  }
  return %r#0, %r#1, %r#2, %r#3 : !x, !q, tensor<70x7xf8E8M0FNU>, !s
}
