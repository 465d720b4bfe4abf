// RUN: fp8-opt %s --split-input-file --fp8-mark-sites | FileCheck %s

// CHECK:       @s0 linear "a"
// CHECK-NEXT:  @s1 head "table"
// CHECK-LABEL: func @a_head_is_an_embeddings_table(
!x = tensor<8x32xf32>
!t = tensor<100x32xf32>
!m = tensor<32x32xf32>
#nt = #stablehlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1]>
func.func @a_head_is_an_embeddings_table(%t: !t loc("p['table']"), %a: !m loc("p['a']"),
                                         %ids: tensor<8x1xi32>) -> tensor<8x100xf32> {
  %0 = "stablehlo.gather"(%t, %ids) : (!t, tensor<8x1xi32>) -> !x
  %1 = "stablehlo.dot"(%0, %a) : (!x, !m) -> !x
  %2 = "stablehlo.dot_general"(%1, %t) <{dot_dimension_numbers = #nt}> : (!x, !t) -> tensor<8x100xf32>
  return %2 : tensor<8x100xf32>
}

// -----

// Neither a square layer beside a table of positions, nor one that returns to the model's width.
// CHECK:       @s0 linear "up"
// CHECK-NEXT:  @s1 linear "output"
// CHECK-NEXT:  @s2 linear "pooler"
// CHECK-NEXT:  @s3 head "classifier/out_proj"
// CHECK-NEXT:  @s4 head "score"
// CHECK-LABEL: func @last_layers(
!x = tensor<8x32xf32>
!h = tensor<8x64xf32>
!m = tensor<32x32xf32>
!up = tensor<32x64xf32>
!down = tensor<64x32xf32>
func.func @last_layers(%t: !m loc("p['positions']"), %up: !up loc("p['up']"), %down: !down loc("p['output']"),
                       %pool: !m loc("p['pooler']"), %out: !up loc("p['classifier']['out_proj']"),
                       %score: !up loc("p['score']"), %ids: tensor<8x1xi32>) -> (!x, !x, !h, !h) {
  %0 = "stablehlo.gather"(%t, %ids) : (!m, tensor<8x1xi32>) -> !x
  %1 = "stablehlo.dot"(%0, %up) : (!x, !up) -> !h
  %2 = "stablehlo.dot"(%1, %down) : (!h, !down) -> !x
  %3 = "stablehlo.dot"(%0, %pool) : (!x, !m) -> !x
  %4 = "stablehlo.dot"(%0, %out) : (!x, !up) -> !h
  %5 = "stablehlo.dot"(%0, %score) : (!x, !up) -> !h
  return %2, %3, %4, %5 : !x, !x, !h, !h
}

// -----

// CHECK:       @s0 router "a"
// CHECK-NEXT:  @s1 linear "b"
// CHECK-LABEL: func @a_router_feeds_a_choice(
!m = tensor<32x32xf32>
!i = tensor<32x2xi32>
func.func @a_router_feeds_a_choice(%x: !m loc("x"), %a: !m loc("params['a']"), %b: !m loc("params['b']")) -> (!i, !m) {
  %0 = "stablehlo.dot"(%x, %a) : (!m, !m) -> !m
  %1:2 = "chlo.top_k"(%0) <{k = 2}> : (!m) -> (tensor<32x2xf32>, !i)
  %2 = "stablehlo.dot"(%x, %b) : (!m, !m) -> !m
  return %1#1, %2 : !i, !m
}

// -----

// With `lora` in their names, the rank may be any.
// CHECK:       @s0 linear "base"
// CHECK-NEXT:  @s1 adapter "a"
// CHECK-NEXT:  @s2 adapter "b"
// CHECK-NEXT:  @s3 adapter "lora_a"
// CHECK-NEXT:  @s4 adapter "lora_b"
// CHECK-LABEL: func @an_adapter_is_added_to_its_base(
!m = tensor<32x32xf32>
!down = tensor<32x4xf32>
!up = tensor<4x32xf32>
func.func @an_adapter_is_added_to_its_base(%x: !m loc("x"), %w: !m loc("params['base']"), %a: !down loc("params['a']"),
    %b: !up loc("params['b']"), %c: !m loc("params['lora_a']"), %d: !down loc("params['lora_b']")) -> !down {
  %0 = "stablehlo.dot"(%x, %w) : (!m, !m) -> !m
  %1 = "stablehlo.dot"(%x, %a) : (!m, !down) -> !down
  %2 = "stablehlo.dot"(%1, %b) : (!down, !up) -> !m
  %3 = "stablehlo.add"(%0, %2) : (!m, !m) -> !m
  %4 = "stablehlo.dot"(%3, %c) : (!m, !m) -> !m
  %5 = "stablehlo.dot"(%4, %d) : (!m, !down) -> !down
  return %5 : !down
}
