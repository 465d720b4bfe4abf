// RUN: fp8-opt %s --split-input-file --verify-diagnostics --fp8-thread-state | FileCheck %s

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>
#x = #fp8.slot<"fc", input, e4m3, margin = 0, #u>
#g = #fp8.slot<"fc", grad, e5m2, margin = 1, #u>
!f = tensor<f32>

// CHECK:      fp8.state_layout = {{.*}}updates = true
// CHECK:      func @records_combine_by_maximum(%[[A:.+]]: tensor<f32>, %[[B:.+]]: tensor<f32>,
// CHECK-SAME:   %[[S:.+]]: tensor<2xf32> {fp8.state}, %[[H:.+]]: tensor<2x4xf32> {fp8.state}, %[[N:.+]]: tensor<2xi32> {fp8.state})
// CHECK-SAME:   -> (tensor<f32>, tensor<2xf32> {fp8.state}, tensor<2x4xf32> {fp8.state}, tensor<2xi32> {fp8.state})
// CHECK:        %[[MAX:.+]] = "stablehlo.maximum"
// CHECK:        "stablehlo.slice"(%[[S]]) {limit_indices = array<i64: 2>, start_indices = array<i64: 1>
// CHECK:        "stablehlo.concatenate"(%[[MAX]],
// CHECK:        %[[T:.+]] = "stablehlo.constant"() {value = dense<[4.480000e+02, 2.867200e+04]>
// CHECK-NEXT:   %[[S2:.+]], %[[H2:.+]], %[[N2:.+]] = fp8.update_scale %[[S]], %[[H]], %[[N]], %{{.+}}, %[[T]]
// CHECK-NEXT:   return %{{.+}}, %[[S2]], %[[H2]], %[[N2]]
func.func @records_combine_by_maximum(%a: !f, %b: !f) -> !f {
  fp8.record_amax %a, #x : !f
  fp8.record_amax %b, #x : !f
  %0 = fp8.read_scale #g : !f
  return %0 : !f
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>

// CHECK:     fp8.state_layout = {{.*}}w[0][1]{{.*}}w[1][0]{{.*}}updates = false
// CHECK:     func @evaluation_changes_nothing(
// CHECK-NOT:   fp8.update_scale
// CHECK:       return %{{.+}}, %arg0, %arg1, %arg2
func.func @evaluation_changes_nothing() -> tensor<4xf32> {
  %0 = fp8.read_scale <"w", input, e4m3, margin = 0, #u, slices = ["[0][0]", "[0][1]", "[1][0]", "[1][1]"]> : tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>
#w = #fp8.slot<"w", input, e4m3, margin = 0, #u, slices = ["[0]", "[1]", "[2]"]>
!i = tensor<i32>

// CHECK-LABEL: func @leaves_branches_and_loops(
// CHECK:         %[[LOOP:.+]]:2 = "stablehlo.while"
// CHECK:         }, {
// CHECK-NEXT:    ^bb0(%[[I:.+]]: tensor<i32>, %[[SO_FAR:.+]]: tensor<3xi32>):
// CHECK-NEXT:      %[[TAKEN:.+]] = "stablehlo.case"
// CHECK:             "stablehlo.dynamic_update_slice"(%{{.+}}, %{{.+}}, %[[I]],
// CHECK:           }, {
// CHECK-NEXT:        dense<0>
// CHECK:           %[[MAX:.+]] = "stablehlo.maximum"(%[[SO_FAR]], %[[TAKEN]])
// CHECK-NEXT:      "stablehlo.return"(%[[I]], %[[MAX]])
// CHECK:         "stablehlo.bitcast_convert"(%[[LOOP]]#1)
func.func @leaves_branches_and_loops(%a: tensor<f32>, %start: !i, %more: tensor<i1>) {
  %0 = "stablehlo.while"(%start) ({
  ^bb0(%i: !i):
    "stablehlo.return"(%more) : (tensor<i1>) -> ()
  }, {
  ^bb0(%i: !i):
    "stablehlo.case"(%i) ({
      fp8.record_amax %a, #w [%i : !i] : tensor<f32>
      "stablehlo.return"() : () -> ()
    }, {
      "stablehlo.return"() : () -> ()
    }) : (!i) -> ()
    "stablehlo.return"(%i) : (!i) -> ()
  }) : (!i) -> !i
  return
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>
#x = #fp8.slot<"fc", input, e4m3, margin = 0, #u>

// CHECK-LABEL: func @reduces_over_devices(
// CHECK-NEXT:    %[[EACH:.+]] = "sdy.manual_computation"(%arg0, %arg1)
// CHECK-SAME:      in_shardings = #sdy.sharding_per_value<[<@mesh, []>, <@mesh, [{}]>]>
// CHECK-SAME:      out_shardings = #sdy.sharding_per_value<[<@mesh, [{"a"}, {"b"}, {}]>]>
// CHECK:         }) : (tensor<f32>, tensor<1xf32>) -> tensor<2x3x1xi32>
// CHECK:         "sdy.manual_computation"({{.+}}, %[[EACH]])
// CHECK:           "stablehlo.all_reduce"
// CHECK:           replica_groups = dense<{{\[}}[0, 1, 2, 3, 4, 5]]>
// CHECK:           fp8.update_scale
"sdy.mesh"() <{mesh = #sdy.mesh<["a"=2, "b"=3]>, sym_name = "mesh"}> : () -> ()
func.func @reduces_over_devices(%a: tensor<f32>) {
  "sdy.manual_computation"(%a) <{in_shardings = #sdy.sharding_per_value<[<@mesh, []>]>,
      manual_axes = #sdy<manual_axes{"b", "a"}>, out_shardings = #sdy.sharding_per_value<[]>}> ({
  ^bb0(%local: tensor<f32>):
    %0 = fp8.read_scale #x : tensor<f32>
    fp8.record_amax %local, #x : tensor<f32>
    "sdy.return"() : () -> ()
  }) : (tensor<f32>) -> ()
  return
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>

// CHECK:      fp8.state_layout = {{.*}}axes = ["b"]{{.*}}ranks = 3{{.*}}fc@0{{.*}}fc@1{{.*}}fc@2
// CHECK:      func @reduces_over_some_axes(
// CHECK-SAME:   tensor<3x4xf32> {fp8.state, sdy.sharding = #sdy.sharding<@mesh, [{"b"}, {}]>}
// CHECK:        replica_groups = dense<{{\[}}[0, 3], [1, 4], [2, 5]]>
// CHECK:        fp8.update_scale {{.*}} -> (tensor<1xf32>, tensor<1x4xf32>, tensor<1xi32>)
"sdy.mesh"() <{mesh = #sdy.mesh<["a"=2, "b"=3]>, sym_name = "mesh"}> : () -> ()
func.func @reduces_over_some_axes(%a: tensor<f32>) {
  "sdy.manual_computation"(%a) <{in_shardings = #sdy.sharding_per_value<[<@mesh, []>]>,
      manual_axes = #sdy<manual_axes{"b", "a"}>, out_shardings = #sdy.sharding_per_value<[]>}> ({
  ^bb0(%local: tensor<f32>):
    fp8.record_amax %local, <"fc", input, e4m3, margin = 0, #u, amax_axes = ["a"]> : tensor<f32>
    "sdy.return"() : () -> ()
  }) : (tensor<f32>) -> ()
  return
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>

// CHECK-LABEL: func @keeps_replicas_apart(
// CHECK-NOT:     all_reduce
// CHECK:         return
module attributes {mhlo.num_replicas = 2 : i32} {
  func.func @keeps_replicas_apart(%a: tensor<f32>) {
    fp8.record_amax %a, <"fc", input, e4m3, margin = 0, #u, amax_axes = []> : tensor<f32>
    return
  }
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>

// CHECK-LABEL: func @reduces_over_replicas(
// CHECK:         "stablehlo.all_reduce"
// CHECK:           "stablehlo.maximum"
// CHECK:         replica_groups = dense<{{\[}}[0, 1]]>
module attributes {mhlo.num_replicas = 2 : i32} {
  func.func @reduces_over_replicas(%a: tensor<f32>) {
    fp8.record_amax %a, <"fc", input, e4m3, margin = 0, #u> : tensor<f32>
    return
  }
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>
func.func @main() {
  %0 = fp8.read_scale <"fc", input, e4m3, margin = 0, #u> : tensor<f32>
  // expected-error@+1 {{expects one slot for each site and tensor}}
  %1 = fp8.read_scale <"fc", input, e4m3, margin = 1, #u> : tensor<f32>
  return
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>
func.func @main() { return }
func.func private @other() {
  // expected-error@+1 {{must be in the entry function}}
  %0 = fp8.read_scale <"fc", input, e4m3, margin = 0, #u> : tensor<f32>
  return
}

// -----

#u = #fp8.update<history_len = 4, interval = 1, most_recent = false, pow2 = false>
module attributes {fp8.state_layout = "{}"} {
  // expected-error@+1 {{the module has its state already}}
  func.func @main() {
    %0 = fp8.read_scale <"fc", input, e4m3, margin = 0, #u> : tensor<f32>
    return
  }
}
