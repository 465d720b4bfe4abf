// The FP8 dialect and passes, for a stock mlir-opt.

#include "fp8/Pipelines/Pipelines.h"
#include "fp8/Support/Config.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

extern "C" DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "FP8", FP8_VERSION,
          [](DialectRegistry *registry) { fp8::registerDialects(*registry); }};
}

extern "C" PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "FP8", FP8_VERSION, fp8::registerPasses};
}
