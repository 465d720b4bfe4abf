// The passes that lower FP8 ops.

#ifndef FP8_CONVERSION_PASSES_TD
#define FP8_CONVERSION_PASSES_TD

include "fp8/Host/PassBase.td"

def CompileKernels : FP8_PassWithOptions<"fp8-compile-kernels"> {
  let summary = "Compiles each fp8.kernel into an fp8.launch";
  let description = [{
    The report gets the name of each product's kernel. Reads `target`, `cpu-isa`,
    `tuning` and `dump-kernels`.
  }];
}

def ConvertToHost : FP8_Pass<"fp8-convert-to-host"> {
  let summary = "Lowers all FP8 ops to the host's dialect";
  let description = [{
    A launch becomes a custom call, and equal launches share a function. Every
    other op becomes plain host ops. A dot whose scales do not change along K
    keeps its FP8 operands, so that XLA can hand it to cuBLASLt.
  }];
}

#endif // FP8_CONVERSION_PASSES_TD
