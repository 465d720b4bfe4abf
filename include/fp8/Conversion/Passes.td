// The passes that lower FP8 ops.

#ifndef FP8_CONVERSION_PASSES_TD
#define FP8_CONVERSION_PASSES_TD

include "fp8/Host/PassBase.td"

def PlaceProducts : FP8_PassWithOptions<"fp8-place-products"> {
  let summary = "Gives a GPU's products to the vendor's library";
  let description = [{
    Each dot that the library has becomes the host's call to it. Where the call
    takes no f32 scales, host ops apply them afterwards, and `fp8-form-kernels`
    fuses those into the next cast. Codes whose K is no multiple of 16 are padded,
    also for the dots that stay, and those get their block scales with K first. Each
    pass of attention that cuDNN has becomes a call too. Nothing changes for a CPU.

    Reads `target`, `gpu`, `gemm`, `library`, `library-lacks` and `tuning`.
  }];
}

def CompileKernels : FP8_PassWithOptions<"fp8-compile-kernels"> {
  let summary = "Compiles each fp8.kernel into an fp8.launch";
  let description = [{
    The report gets the name of each product's kernel. Under `check-device`, a
    kernel that does not match its reference on that GPU becomes plain ops again.
    Also reads `target`, `cpu-isa`, `tuning`, `overlap` and `dump-kernels`.
  }];
}

def ConvertToHost : FP8_PassWithOptions<"fp8-convert-to-host"> {
  let summary = "Lowers all FP8 ops to the host's dialect";
  let description = [{
    A launch becomes a custom call, and equal launches share a function. Every
    other op becomes plain host ops. A dot whose scales do not change along K
    keeps its FP8 operands. Any other multiplies in bf16 if its scales are powers
    of two, and else in f32. Reads `target`, `gpu` and `library`.
  }];
}

#endif // FP8_CONVERSION_PASSES_TD
