#include "fp8/Host/Foreign.h"
#include "llvm/ADT/Twine.h"

using namespace llvm;

namespace {
struct Conversion {
  /// Of the ops' names.
  StringLiteral prefix;
  StringLiteral what, command;
};
} // namespace

/// The first row that matches counts.
constexpr Conversion kConversions[] = {
    {"torch.operator \"onnx.", "ONNX ops in the torch dialect",
     "torch-mlir-opt --torch-onnx-to-torch-backend-pipeline "
     "--torch-backend-to-linalg-on-tensors-backend-pipeline"},
    {"torch.", "ops of the torch dialect",
     "torch-mlir-opt --torchdynamo-export-to-torch-backend-pipeline "
     "--torch-backend-to-linalg-on-tensors-backend-pipeline"},
    {"torch_c.", "ops of the torch_c dialect",
     "torch-mlir-opt --torch-backend-to-linalg-on-tensors-backend-pipeline"},
    {"tosa.", "ops of the tosa dialect",
     "fp8-opt --pass-pipeline='builtin.module(func.func(tosa-to-linalg-named,"
     "tosa-to-linalg,tosa-to-arith,tosa-to-tensor,canonicalize))'"},
    {"mhlo.", "ops of the mhlo dialect",
     "mlir-hlo-opt --hlo-legalize-to-stablehlo"},
    {"vhlo.", "ops of the vhlo dialect",
     "stablehlo-opt --stablehlo-deserialize"},
    {"onnx.", "ops of the onnx dialect",
     "onnx-mlir-opt --convert-onnx-to-stablehlo"},
    {"tf.", "ops of TensorFlow's dialects", "iree-import-tf SAVED_MODEL"},
    {"tf_executor.", "ops of TensorFlow's dialects",
     "iree-import-tf SAVED_MODEL"},
    {"tfl.", "ops of the tfl dialect", "iree-import-tflite MODEL.tflite"},
    {"util.func", "IREE's own functions",
     "sed -E 's/util\\.(func|call|return)/func.\\1/'"},
    {"HloModule ", "XLA's HLO text", "hlo-translate --hlo-to-mlir"},
};

std::string mlir::fp8::describeForeignOp(StringRef name) {
  for (const Conversion &each : kConversions)
    if (name.starts_with(each.prefix))
      return (each.what + "; lower it with `" + each.command + "`").str();
  return "";
}
