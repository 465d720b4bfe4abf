// One step of gradient descent on a linear layer, for any number of rows.
#each = affine_map<(i, j) -> (i, j)>
#one = affine_map<(i, j) -> ()>

func.func @main(%w: tensor<32x16xf32> {fp8.name = "params.fc.weight"},
                %x: tensor<?x32xf32> {fp8.name = "x"}, %y: tensor<?x16xf32> {fp8.name = "y"},
                %rate: tensor<f32> {fp8.name = "rate"}) -> (tensor<f32>, tensor<32x16xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x32xf32>
  %rows_out = tensor.empty(%rows) : tensor<?x16xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%rows_out : tensor<?x16xf32>) -> tensor<?x16xf32>
  %guess = linalg.matmul ins(%x, %w : tensor<?x32xf32>, tensor<32x16xf32>)
      outs(%zeros : tensor<?x16xf32>) -> tensor<?x16xf32>
  %error = linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%guess, %y : tensor<?x16xf32>, tensor<?x16xf32>) outs(%rows_out : tensor<?x16xf32>) {
  ^bb0(%a: f32, %b: f32, %unused: f32):
    %difference = arith.subf %a, %b : f32
    linalg.yield %difference : f32
  } -> tensor<?x16xf32>

  %start = arith.constant dense<0.0> : tensor<f32>
  %loss = linalg.generic {indexing_maps = [#each, #one], iterator_types = ["reduction", "reduction"]}
      ins(%error : tensor<?x16xf32>) outs(%start : tensor<f32>) {
  ^bb0(%e: f32, %sum: f32):
    %square = arith.mulf %e, %e : f32
    %next = arith.addf %sum, %square : f32
    linalg.yield %next : f32
  } -> tensor<f32>

  %xt_out = tensor.empty(%rows) : tensor<32x?xf32>
  %xt = linalg.transpose ins(%x : tensor<?x32xf32>) outs(%xt_out : tensor<32x?xf32>) permutation = [1, 0]
  %w_out = tensor.empty() : tensor<32x16xf32>
  %w_zeros = linalg.fill ins(%zero : f32) outs(%w_out : tensor<32x16xf32>) -> tensor<32x16xf32>
  %grad = linalg.matmul ins(%xt, %error : tensor<32x?xf32>, tensor<?x16xf32>)
      outs(%w_zeros : tensor<32x16xf32>) -> tensor<32x16xf32>
  %new = linalg.generic {indexing_maps = [#each, #each, #one, #each], iterator_types = ["parallel", "parallel"]}
      ins(%w, %grad, %rate : tensor<32x16xf32>, tensor<32x16xf32>, tensor<f32>)
      outs(%w_out : tensor<32x16xf32>) {
  ^bb0(%old: f32, %g: f32, %r: f32, %unused: f32):
    %change = arith.mulf %g, %r : f32
    %next = arith.subf %old, %change : f32
    linalg.yield %next : f32
  } -> tensor<32x16xf32>
  return %loss, %new : tensor<f32>, tensor<32x16xf32>
}
