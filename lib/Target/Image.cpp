// Writes the image format that the runtime loads.

#include "fp8/Target/Backend.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Base64.h"

using namespace mlir;
using namespace mlir::fp8;

llvm::json::Array fp8::describeAxis(const KernelSignature &signature,
                                    KernelSignature::Axis axis) {
  if (axis.unit)
    return llvm::json::Array{axis.size, axis.getSpan(), axis.unit,
                             signature.groupsSize};
  return llvm::json::Array{axis.size, axis.block};
}

KernelImage fp8::packImage(const KernelSignature &signature, StringRef target,
                           StringRef entry, llvm::json::Object launch,
                           StringRef binary, int version) {
  using namespace llvm::json;
  Array sizes, buffers;
  bool isFifth = false;
  for (const KernelSignature::Size &size : signature.sizes) {
    Object fields{{"name", std::string(1, size.name)},
                  {"multiple", size.multiple}};
    if (size.least)
      fields["least"] = size.least;
    if (size.most)
      fields["most"] = size.most;
    isFifth |= size.least > 0;
    sizes.push_back(std::move(fields));
  }
  for (mlir::Value buffer : signature.buffers) {
    Array shape;
    for (KernelSignature::Axis axis : signature.shapes.at(buffer))
      shape.push_back(describeAxis(signature, axis));
    Object fields{{"type", llvm::formatv("{0}", getElementTypeOrSelf(buffer))},
                  {"shape", std::move(shape)}};
    if (isPadded(buffer)) {
      fields["pad"] = PadOp::kMultiple;
      version = 3;
    }
    if (KernelOp::Part part = signature.getPart(buffer); part.count > 1) {
      fields["parts"] = Array{part.axis, part.count};
      isFifth = true;
    }
    buffers.push_back(std::move(fields));
  }
  Object image{{"version", version},
               {"target", target},
               {"entry", entry},
               {"sizes", std::move(sizes)},
               {"inputs", signature.numInputs},
               {"buffers", std::move(buffers)},
               {"launch", std::move(launch)},
               {"binary", llvm::encodeBase64(binary)}};
  Array stored;
  for (ScaleOp scale : signature.speculative)
    stored.push_back(cast<BlockArgument>(scale.getInput()).getArgNumber());
  if (!stored.empty()) {
    image["speculates"] = std::move(stored);
    image["version"] = 4;
  }
  if (isFifth)
    image["version"] = 5;
  return {entry.str(),
          llvm::formatv("{0}", llvm::json::Value(std::move(image)))};
}
