// Stock tools read the output, and lower it to LLVM.

// DEFINE: %{lower} = mlir-opt --one-shot-bufferize='bufferize-function-boundaries allow-return-allocs-from-loops' \
// DEFINE:   --convert-linalg-to-loops \
// DEFINE:   --expand-strided-metadata --lower-affine --convert-scf-to-cf --convert-to-llvm \
// DEFINE:   --reconcile-unrealized-casts | mlir-translate --mlir-to-llvmir
// RUN: fp8-opt %s --fp8-pipeline='recipe=delayed calibrate=on' | %{lower} | FileCheck %s --check-prefix=PORTABLE
// RUN: fp8-opt %s --fp8-pipeline='recipe=mxfp8' | %{lower} | FileCheck %s --check-prefix=PORTABLE
// RUN: fp8-opt %s --fp8-pipeline='target=cpu' -o %t
// RUN: FileCheck %s < %t
// RUN: cat %t | %{lower} | FileCheck %s --check-prefix=CPU

// A module that stopped at FP8 ops still knows its host.
// RUN: fp8-opt %s --fp8-pipeline='target=dialect' --mlir-print-debuginfo | fp8-opt --fp8-pipeline='target=cpu' | diff - %t

// PORTABLE-NOT: fp8ModuleLaunch
// PORTABLE:     define {{.*}} @main(
// CPU:          call void @fp8ModuleLaunch(ptr @fp8_kernel_[[ENTRY:.+]], ptr @fp8_image_[[ENTRY]], i64

// CHECK:      module attributes {fp8.host = "linalg"
// Tensors become buffers only inside functions that are never inlined. Elsewhere,
// CSE could merge two such reads of a tensor whose buffer is then reused.
// CHECK:      func.func @main
// CHECK-NOT:  bufferization
// CHECK:      return
// CHECK:      func.func private @fp8_sized_{{.*}} attributes {no_inline}
// CHECK:      bufferization.to_buffer %{{.*}} read_only
// CHECK:      %[[OUT:.+]] = memref.alloc(%arg
// CHECK:      call @[[LAUNCHER:fp8_launch_[a-z0-9_]+]]({{.*}}%[[OUT]]
// CHECK:      bufferization.to_tensor %[[OUT]] restrict writable
// CHECK:      func.func private @[[LAUNCHER]]({{.*}} attributes {no_inline}
// CHECK:      call @fp8ModuleLaunch
func.func @main(%w: tensor<32x32xf32>, %x: tensor<?x32xf32>, %init: tensor<?x32xf32>) -> tensor<?x32xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.for %i = %c0 to %c4 step %c1 iter_args(%sum = %init) -> tensor<?x32xf32> {
    %next = linalg.matmul ins(%x, %w : tensor<?x32xf32>, tensor<32x32xf32>) outs(%sum : tensor<?x32xf32>) -> tensor<?x32xf32>
    scf.yield %next : tensor<?x32xf32>
  }
  return %y : tensor<?x32xf32>
}
