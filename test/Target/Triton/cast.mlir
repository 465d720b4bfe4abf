// RUN: rm -rf %t && fp8-opt %s --fp8-compile-kernels='target=sm_90 dump-kernels=%t/new/sm_90' | FileCheck %s
// RUN: ls %t/new/sm_90 | FileCheck %s --check-prefix=FILES
// RUN: cat %t/new/sm_90/*.py | FileCheck %s --check-prefix=SOURCE
// RUN: not grep -r -e secret -e /tmp %t/new/sm_90

// RUN: fp8-opt %s --fp8-compile-kernels='target=sm_89 dump-kernels=%t/sm_89' -o /dev/null
// RUN: cat %t/sm_89/*.py | FileCheck %s --check-prefix=SOURCE

// RUN: not fp8-opt %s --fp8-compile-kernels='target=sm_90 dump-kernels=%s/folder' 2>&1 | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: cannot make the dump-kernels folder '{{.*}}cast.mlir/folder'

// RUN: env PYTHONPATH=%S/Inputs/absent:%S/../../../python not fp8-opt %s --fp8-compile-kernels=target=sm_90 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: GPU targets need Triton 3.6 to 3.9, but {{.*}} cannot import it (No module named 'triton'); install the extra `fp8opt[gpu]`

// RUN: env PYTHONPATH=%S/Inputs/old:%S/../../../python not fp8-opt %s --fp8-compile-kernels=target=sm_90 2>&1 | FileCheck %s --check-prefix=OLD
// OLD: error: GPU targets need Triton 3.6 to 3.9, but {{.*}} has version 3.5.1; install the extra

// Two shapes with the same multiples share one kernel.
// CHECK: fp8.launch "[[ENTRY:cast_[0-9a-f]{16}]]"
// CHECK-SAME: \22grid\22:{{\[\[\[}}0,64],[1,128]],[],[]]
// CHECK-SAME: \22zero\22:[3]
// CHECK-SAME: \22sizes\22:[{\22multiple\22:1,\22name\22:\22R\22},{\22multiple\22:16,\22name\22:\22C\22}]
// CHECK: fp8.launch "[[ENTRY]]"

// FILES: [[ENTRY:cast_[0-9a-f]{16}]].cubin
// FILES-NEXT: [[ENTRY]].ptx
// FILES-NEXT: [[ENTRY]].py
// FILES-NEXT: [[ENTRY]].ttir
// FILES-NEXT: problems

// SOURCE: in0: "*bf16", # [R, C]
// SOURCE-NEXT: in1: "*fp32", # []
// SOURCE-NEXT: out0: "*fp8e4nv", # [R, C]
// SOURCE-NEXT: out1: "*fp32", # []
// SOURCE-NEXT: R: "i32",{{$}}
// SOURCE-NEXT: C: "i32", # a multiple of 16
// SOURCE: tl.load(in0 + tl.cast({{.*}}, tl.int64) * C +
// SOURCE-NOT: tl.load(in0
// SOURCE: cvt.rn.satfinite.e4m3x2.f32
// SOURCE: tl.store(out0
// SOURCE: tl.atomic_max(tl.cast(out1, tl.pointer_type(tl.int32))

func.func @secret(%x: tensor<5x32xbf16>, %y: tensor<1000x48xbf16>, %s: tensor<f32>)
    -> (tensor<5x32xf8E4M3FN>, tensor<1000x48xf8E4M3FN>) {
  %a:2 = fp8.kernel(%x, %s) : (tensor<5x32xbf16>, tensor<f32>) -> (tensor<5x32xf8E4M3FN>, tensor<f32>) {
  ^bb0(%in: tensor<5x32xbf16>, %scale: tensor<f32>):
    %codes = fp8.quantize %in, %scale : (tensor<5x32xbf16>, tensor<f32>) -> tensor<5x32xf8E4M3FN>
    %amax = fp8.amax %in : (tensor<5x32xbf16>) -> tensor<f32>
    fp8.yield %codes, %amax : tensor<5x32xf8E4M3FN>, tensor<f32>
  } loc("../secret\n")
  %b:2 = fp8.kernel(%y, %s) : (tensor<1000x48xbf16>, tensor<f32>) -> (tensor<1000x48xf8E4M3FN>, tensor<f32>) {
  ^bb0(%in: tensor<1000x48xbf16>, %scale: tensor<f32>):
    %codes = fp8.quantize %in, %scale : (tensor<1000x48xbf16>, tensor<f32>) -> tensor<1000x48xf8E4M3FN>
    %amax = fp8.amax %in : (tensor<1000x48xbf16>) -> tensor<f32>
    fp8.yield %codes, %amax : tensor<1000x48xf8E4M3FN>, tensor<f32>
  }
  return %a#0, %b#0 : tensor<5x32xf8E4M3FN>, tensor<1000x48xf8E4M3FN>
}
