// RUN: fp8-opt %s --split-input-file --fp8-form-kernels | FileCheck %s
// RUN: fp8-opt %s --split-input-file --fp8-form-kernels='target=sm_90' \
// RUN:   | FileCheck %s --check-prefix=GPU

// CHECK-LABEL: func @amax_of_each_shard(
// CHECK:         %[[PARTS:.+]] = "sdy.manual_computation"
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      fp8.kernel({{.*}}) : (tensor<2x4xbf16>) -> tensor<f32>
// CHECK:           in_shardings = #sdy.sharding_per_value<[<@mesh, [{"a"}, {"b"}]>]>
// CHECK-SAME:      out_shardings = #sdy.sharding_per_value<[<@mesh, [{"a", "b"}]>]>
// CHECK:         "stablehlo.bitcast_convert"(%[[PARTS]]) : (tensor<4xf32>)
// CHECK:         stablehlo.maximum
!x = tensor<4x8xbf16>
module attributes {mhlo.num_partitions = 4 : i32} {
  "sdy.mesh"() <{mesh = #sdy.mesh<["a"=2, "b"=2]>, sym_name = "mesh"}> : () -> ()
  func.func @amax_of_each_shard(
      %x: !x {sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {"b"}]>}) -> tensor<f32> {
    %amax = fp8.amax %x : (!x) -> tensor<f32>
    return %amax : tensor<f32>
  }
}

// -----

// CHECK-LABEL: func @sums_the_parts_of_k(
// CHECK:           fp8.dot {{.*}} (tensor<4x16xf8E4M3FN>, {{.*}}) -> tensor<4x4xf32>
// CHECK:         out_shardings = #sdy.sharding_per_value<[<@mesh, [{"a"}, {}, {}]>]>
// CHECK:         stablehlo.add
// CHECK:         stablehlo.convert
// GPU-LABEL: func @sums_the_parts_of_k(
// GPU:           fp8.dot {{.*}} (tensor<4x16xf8E4M3FN>, {{.*}}) -> tensor<4x4xbf16>
!q = tensor<4x32xf8E4M3FN>
!f = tensor<f32>
module attributes {mhlo.num_partitions = 2 : i32} {
  "sdy.mesh"() <{mesh = #sdy.mesh<["a"=2]>, sym_name = "mesh"}> : () -> ()
  func.func @sums_the_parts_of_k(
      %q: !q {sdy.sharding = #sdy.sharding<@mesh, [{}, {"a"}]>}, %s: !f) -> tensor<4x4xbf16> {
    %y = fp8.dot %q, %s, %q, %s : (!q, !f, !q, !f) -> tensor<4x4xbf16>
    return %y : tensor<4x4xbf16>
  }
}

// -----

// CHECK-LABEL: func @leaves_what_cannot_be_split(
// CHECK-NOT:     fp8.kernel
// CHECK:         return
!f = tensor<f32>
module attributes {mhlo.num_partitions = 2 : i32} {
  "sdy.mesh"() <{mesh = #sdy.mesh<["a"=2]>, sym_name = "mesh"}> : () -> ()
  func.func @leaves_what_cannot_be_split(
      %unknown: tensor<4x8xf32>,
      %cut: tensor<4x32xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"a"}]>},
      %odd: tensor<3x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"a"}, {}]>},
      %thin: tensor<4x2xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"a"}]>},
      %symbolic: tensor<?x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"a"}]>})
      -> (!f, tensor<4x1xf32>, !f, !f, !f) {
    %0 = fp8.amax %unknown : (tensor<4x8xf32>) -> !f
    %1 = fp8.amax %cut {block = array<i64: 1, 32>} : (tensor<4x32xf32>) -> tensor<4x1xf32>
    %2 = fp8.amax %odd : (tensor<3x8xf32>) -> !f
    %3 = fp8.amax %thin : (tensor<4x2xf32>) -> !f
    %4 = fp8.amax %symbolic : (tensor<?x8xf32>) -> !f
    return %0, %1, %2, %3, %4 : !f, tensor<4x1xf32>, !f, !f, !f
  }
}
