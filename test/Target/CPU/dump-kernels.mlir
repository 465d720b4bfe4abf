// REQUIRES: x86_64
// DEFINE: %{isa} = avx512bf16
// DEFINE: %{compile} = rm -rf %t && fp8-opt %s \
// DEFINE:   --fp8-pipeline='target=cpu cpu-isa=%{isa} dump-kernels=%t/new' -o /dev/null

// Two shapes share each kernel, which leaves two files.
// RUN: %{compile}
// RUN: ls %t/new | FileCheck %s --check-prefix=FILES --implicit-check-not=_
// FILES: cast_[[FIRST:[0-9a-f]+]].ll
// FILES: cast_[[FIRST]].s
// FILES: product_[[SECOND:[0-9a-f]+]].ll
// FILES: product_[[SECOND]].s

// A cast is vector code with one rounding for each operation.
// RUN: cat %t/new/cast_*.ll | FileCheck %s --check-prefix=IR
// IR: define i64 @cast_{{.*}}_begin(
// IR: fmul <32 x float>
// RUN: cat %t/new/cast_*.s | FileCheck %s --check-prefix=CAST --implicit-check-not=vfmadd
// CAST: vmulps {{.*}}zmm

// RUN: cat %t/new/product_*.s | FileCheck %s --check-prefix=BF16
// BF16: vdpbf16ps

// Each lower level leaves out the instructions of those above it.
// REDEFINE: %{isa} = avx512
// RUN: %{compile} && cat %t/new/*.s | FileCheck %s --check-prefix=AVX512 \
// RUN:   --implicit-check-not=vdpbf16ps --implicit-check-not='vperm{{(t2|i2)?}}b'
// AVX512: vfmadd{{.*}}zmm
// REDEFINE: %{isa} = avx2
// RUN: %{compile} && cat %t/new/*.s | FileCheck %s --check-prefix=AVX2 --implicit-check-not=zmm
// AVX2: vfmadd{{.*}}ymm
// REDEFINE: %{isa} = generic
// RUN: %{compile} && cat %t/new/*.s | FileCheck %s --check-prefix=SSE --implicit-check-not=ymm
// SSE: mulps

// RUN: not fp8-opt %s --fp8-pipeline='target=cpu dump-kernels=%s/below' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOLDER
// FOLDER: error: cannot create the folder '{{.*}}below' for dump-kernels

!scale = tensor<f32>
func.func @main(%x: tensor<40x70xbf16>, %y: tensor<300x9xbf16>, %s: !scale, %t: !scale)
    -> (tensor<40x40xf32>, tensor<300x300xf32>) {
  %a = fp8.quantize %x, %s : (tensor<40x70xbf16>, !scale) -> tensor<40x70xf8E4M3FN>
  %b = fp8.quantize %y, %s : (tensor<300x9xbf16>, !scale) -> tensor<300x9xf8E4M3FN>
  %aa = fp8.dot %a, %t, %a, %t
      : (tensor<40x70xf8E4M3FN>, !scale, tensor<40x70xf8E4M3FN>, !scale) -> tensor<40x40xf32>
  %bb = fp8.dot %b, %t, %b, %t
      : (tensor<300x9xf8E4M3FN>, !scale, tensor<300x9xf8E4M3FN>, !scale) -> tensor<300x300xf32>
  return %aa, %bb : tensor<40x40xf32>, tensor<300x300xf32>
}
