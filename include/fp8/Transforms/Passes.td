#ifndef FP8_PASSES_TD
#define FP8_PASSES_TD

include "mlir/Pass/PassBase.td"

class FP8_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::fp8::FP8Dialect"];
}

// A pass that takes the pipeline's options, written as for the pipeline.
class FP8_PassWithOptions<string name> : FP8_Pass<name> {
  let options = [Option<"optionsText", "options", "std::string", "",
                        "Options, which may also be given directly">];
}

def FormKernels : FP8_PassWithOptions<"fp8-form-kernels"> {
  let summary = "Groups FP8 ops into kernels";
  let description = [{
    All amax and quantize ops of one matrix share a kernel, with their scales
    and transposed copies, unless one needs an amax that is complete only when
    that kernel ends. Each dot and each update gets a kernel of its own.

    Ops that the host's compiler will split among devices are left alone, since
    it would run a kernel whole on each. Reads `fuse` and `gemm`.
  }];
}

def CompileKernels : FP8_PassWithOptions<"fp8-compile-kernels"> {
  let summary = "Compiles each fp8.kernel into an fp8.launch";
  let description = [{
    Reads `target`, `cpu-isa` and `dump-kernels`.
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

#endif // FP8_PASSES_TD
