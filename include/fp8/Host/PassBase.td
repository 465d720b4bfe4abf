// What all passes share. PassBase.h has the C++ side.

#ifndef FP8_HOST_PASSBASE_TD
#define FP8_HOST_PASSBASE_TD

include "mlir/Pass/PassBase.td"

class FP8_Pass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::mlir::fp8::FP8Dialect"];
}

// A pass that takes the pipeline's options, written as for the pipeline.
class FP8_PassWithOptions<string name> : FP8_Pass<name> {
  let options = [Option<"optionsText", "options", "std::string", "",
                        "Options, which may also be given directly">];
}

#endif // FP8_HOST_PASSBASE_TD
