// RUN: fp8-opt %s --split-input-file --fp8-narrow-collectives='param-gather msamp-level=O1' 2>/dev/null | FileCheck %s
// RUN: fp8-opt %s --split-input-file --fp8-narrow-collectives | FileCheck %s --check-prefix=OFF
// OFF-NOT: xi8>
// OFF-NOT: fp8.transfer

!whole = tensor<8x6xbf16>
!codes = tensor<8x6xf8E4M3FN>
!f = tensor<f32>

// CHECK:      fp8.findings = {{.*}}bytes_after = 28 : i64, bytes_before = 48 : i64{{.*}}site = "w"
// CHECK:      func @casts_the_shard(%[[W:.+]]: tensor<4x6xbf16>)
// CHECK-NEXT:   fp8.amax %[[W]]
// CHECK:        "stablehlo.all_reduce"
// CHECK:          "stablehlo.maximum"
// CHECK:        %[[SCALE:.+]], %[[INVERSE:.+]] = fp8.scale
// CHECK-NEXT:   fp8.quantize %[[W]], %[[SCALE]]
// CHECK:        "stablehlo.all_gather"{{.*}} (tensor<4x6xi8>) -> tensor<8x6xi8>
// CHECK-NEXT:   %[[CODES:.+]] = "stablehlo.bitcast_convert"
// CHECK-NEXT:   return %[[CODES]], %[[INVERSE]]
module attributes {fp8.findings = {}} {
  fp8.site @w linear "w"
  func.func @casts_the_shard(%w: tensor<4x6xbf16>) -> (!codes, !f) {
    %0 = "stablehlo.all_gather"(%w) {all_gather_dim = 0, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>,
                                     fp8.transfer = #fp8.transfer<@w, weight>} : (tensor<4x6xbf16>) -> !whole
    %amax = fp8.amax %0 : (!whole) -> !f
    %scale:2 = fp8.scale ratio %amax {target = 448.0 : f32} : (!f) -> (!f, !f)
    %1 = fp8.quantize %0, %scale#0 {fp8.weight} : (!whole, !f) -> !codes
    return %1, %scale#1 : !codes, !f
  }
}

// -----

// CHECK: fp8.findings = {{.*}}converted = false{{.*}}it does not send one tensor
// CHECK: func @leaves_a_malformed_gather(
module attributes {fp8.findings = {}} {
  fp8.site @w linear "w"
  func.func @leaves_a_malformed_gather(%w: tensor<4x6xbf16>) -> tensor<8x6xbf16> {
    %0 = "stablehlo.all_gather"(%w) {all_gather_dim = 2, replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>,
                                     fp8.transfer = #fp8.transfer<@w, weight>} : (tensor<4x6xbf16>) -> tensor<8x6xbf16>
    return %0 : tensor<8x6xbf16>
  }
}

// -----

!g = tensor<3x3xf32>
fp8.site @w linear "w"

// CHECK-LABEL: func @pads_a_sum_to_equal_parts(
// CHECK:         fp8.scale ratio {{.*}}pow2
// CHECK:         "stablehlo.all_to_all"{{.*}} (tensor<2x5xi8>) -> tensor<2x5xi8>
// CHECK:         "stablehlo.all_reduce"
// CHECK:         fp8.scale ratio {{.*}}pow2
// CHECK:         "stablehlo.all_gather"{{.*}} (tensor<5xi8>) -> tensor<10xi8>
// CHECK:         %[[SUM:.+]] = fp8.dequantize
// CHECK-NEXT:    return %[[SUM]]
func.func @pads_a_sum_to_equal_parts(%g: !g) -> !g {
  %0 = "stablehlo.all_reduce"(%g) ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>):
    %1 = "stablehlo.add"(%a, %b) : (tensor<f32>, tensor<f32>) -> tensor<f32>
    "stablehlo.return"(%1) : (tensor<f32>) -> ()
  }) {replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>, fp8.transfer = #fp8.transfer<@w, grad>} : (!g) -> !g
  return %0 : !g
}

// -----

// CHECK: fp8.findings = {{.*}}axes = ["b"], bytes_after = 32 : i64,{{.*}}ranks = 3
// CHECK: func @reads_groups_that_name_axes(
module attributes {fp8.findings = {}} {
  fp8.site @w linear "w"
  "sdy.mesh"() <{mesh = #sdy.mesh<["a"=2, "b"=3]>, sym_name = "mesh"}> : () -> ()
  func.func @reads_groups_that_name_axes(%x: tensor<4xf32>) {
    "sdy.manual_computation"(%x) <{in_shardings = #sdy.sharding_per_value<[<@mesh, [{}]>]>,
        manual_axes = #sdy<manual_axes{"a", "b"}>, out_shardings = #sdy.sharding_per_value<[]>}> ({
    ^bb0(%local: tensor<4xf32>):
      %0 = "stablehlo.all_gather"(%local) {all_gather_dim = 0, replica_groups =
          #stablehlo.replica_group_mesh_axes<mesh = @mesh, axes = [#stablehlo.axis_ref<name = "b">]>}
          : (tensor<4xf32>) -> tensor<12xf32>
      "sdy.return"() : () -> ()
    }) : (tensor<4xf32>) -> ()
    return
  }
}
