// `strict` also refuses the product of a weight that can have no site.
// RUN: fp8-opt %s --fp8-prepare --fp8-mark-sites | fp8-opt --fp8-select='strict exclude=params/*'
// RUN: fp8-opt %s --fp8-prepare --fp8-mark-sites --fp8-select=strict --verify-diagnostics

!x = tensor<8x32xf32>
!w = tensor<32x32xf32>
func.func @main(%x: !x {fp8.name = "x"}, %ids: tensor<32xindex>, %n: tensor<8x?xf32> {fp8.name = "x.ragged"},
                %table: !w {fp8.name = "params.table"}, %tiled: !w {fp8.name = "params.tiled"},
                %far: !w {fp8.name = "params.far"}, %off: !w {fp8.name = "params.off"},
                %any: tensor<?x32xf32> {fp8.name = "params.any"}) -> (!x, !x, !x, !x, !x) {
  %zeros = arith.constant dense<0.0> : !x
  %empty = tensor.empty() : !w
  %rows = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                          iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<32xindex>) outs(%empty : !w) {
  ^bb0(%id: index, %unused: f32):
    %j = linalg.index 1 : index
    %element = tensor.extract %table[%id, %j] : !w
    linalg.yield %element : f32
  } -> !w
  // expected-error@+1 {{a product of 'table' stays in high precision: data chooses or changes its weight}}
  %a = linalg.matmul ins(%x, %rows : !x, !w) outs(%zeros : !x) -> !x

  %b = scf.forall (%j) = (0) to (32) step (16) shared_outs(%out = %zeros) -> !x {
    %tile = tensor.extract_slice %tiled[0, %j] [32, 16] [1, 1] : !w to tensor<32x16xf32>
    %start = arith.constant dense<0.0> : tensor<8x16xf32>
    // expected-error@+1 {{a product of 'tiled' stays in high precision: it is in a region of scf.forall}}
    %part = linalg.matmul ins(%x, %tile : !x, tensor<32x16xf32>) outs(%start : tensor<8x16xf32>) -> tensor<8x16xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[0, %j] [8, 16] [1, 1] : tensor<8x16xf32> into !x
    }
  }

  %c = call @layer(%x, %far) {no_inline} : (!x, !w) -> !x

  // A scope asks for this one.
  %d = scf.execute_region -> !x {
    %y = linalg.matmul {fp8.recipe = #fp8.recipe<enabled = off>} ins(%x, %off : !x, !w) outs(%zeros : !x) -> !x
    scf.yield %y : !x
  }

  // expected-error@+1 {{a product of 'any' stays in high precision: its weight has a symbolic size}}
  %e = linalg.matmul ins(%n, %any : tensor<8x?xf32>, tensor<?x32xf32>) outs(%zeros : !x) -> !x
  return %a, %b, %c, %d, %e : !x, !x, !x, !x, !x
}

func.func private @layer(%x: !x, %w: !w) -> !x {
  %zeros = arith.constant dense<0.0> : !x
  // expected-error@+1 {{a product of 'far' stays in high precision: it is in a function that cannot be inlined}}
  %y = linalg.matmul ins(%x, %w : !x, !w) outs(%zeros : !x) -> !x
  return %y : !x
}
