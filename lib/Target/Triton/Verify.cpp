#include "Verify.h"
#include "Writer.h"
#include "fp8/Support/System.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;
namespace json = llvm::json;

/// Sizes that are quick to check, and that leave the same part of a last tile
/// as the real ones do. A product still has more tiles than a card has
/// multiprocessors.
static json::Array chooseSizes(const Problem &problem) {
  constexpr int64_t tile = 256;
  json::Array sizes;
  for (const KernelSignature::Size &size : problem.signature.sizes) {
    // Two heads of keys, with two of queries each.
    if (problem.signature.attention && StringRef("HNP").contains(size.name)) {
      sizes.push_back(size.name == 'H' ? 4 : 2);
      continue;
    }
    int64_t most = size.name == 'B'                       ? 2
                   : size.name == 'M' || size.name == 'N' ? 9 * tile
                   : size.name == 'C'                     ? 32 * tile
                   : size.name == 'K'                     ? 3 * tile
                                                          : 2 * tile;
    if (ShapedType::isDynamic(size.value))
      sizes.push_back(tile + (size.name == 'K'   ? tile / 2
                              : size.name == 'W' ? PadOp::kMultiple
                                                 : 3));
    else if (size.name == 'L' || size.name == 'G' || size.value <= most)
      sizes.push_back(size.value);
    else
      sizes.push_back(size.name == 'B' ? most : most + size.value % tile);
  }
  return sizes;
}

/// Whether the body fixes every bit of its results.
static bool isExact(KernelOp kernel) {
  return llvm::none_of(*kernel.getBody(), [](Operation &op) {
    return isa<DotOp, ReduceOp, AttentionOp, AttentionGradOp>(op) ||
           op.getName().getDialectNamespace() == "math";
  });
}

/// A copy for the CPU, which pads nothing. `places` gets the index of its
/// result for each of the original's.
static OwningOpRef<KernelOp> withoutPadding(KernelOp kernel,
                                            json::Array &places) {
  OpBuilder b(kernel.getContext());
  OwningOpRef<KernelOp> copy = kernel.clone();
  Block &body = *copy->getBody();
  for (auto pad : llvm::make_early_inc_range(body.getOps<PadOp>())) {
    pad.replaceAllUsesWith(pad.getInput());
    pad.erase();
  }
  llvm::SetVector<Value> yielded(llvm::from_range, body.back().getOperands());
  for (Value value : body.back().getOperands())
    places.push_back(llvm::find(yielded, value) - yielded.begin());
  body.back().setOperands(yielded.getArrayRef());
  OwningOpRef<KernelOp> plain =
      KernelOp::create(b, kernel.getLoc(), body.back().getOperandTypes(),
                       kernel.getInputs(), kernel.getPartsAttr());
  plain->getRegion().takeBody(copy->getRegion());
  return plain;
}

namespace {
/// For each kernel: its fault, an empty text if it has none, or nothing if
/// there is no verdict yet.
using Verdicts = std::vector<std::optional<std::string>>;
} // namespace

static llvm::Expected<Verdicts> ask(const json::Array &kernels,
                                    int64_t device) {
  llvm::Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  json::Value job =
      json::Object{{"device", device}, {"kernels", json::Array(kernels)}};
  if (auto error = writeFile(*folder / "job.json", subst("{0}", job)))
    return error;
  if (auto error = runPython("fp8opt._verify", folder->getPath()))
    return error;
  llvm::Expected<std::string> text = readFile(*folder / "verdicts.json");
  return text ? json::parse<Verdicts>(*text) : text.takeError();
}

llvm::Error triton::verifyOnCard(ArrayRef<Problem> problems,
                                 MutableArrayRef<KernelImage> images,
                                 int64_t device) {
  json::Array kernels;
  for (auto [problem, image] : llvm::zip_equal(problems, images))
    kernels.push_back(json::Object{{"image", image.text},
                                   {"sizes", chooseSizes(problem)},
                                   {"exact", isExact(problem.kernel)}});
  // Most verdicts are in the cache, and need no reference.
  llvm::Expected<Verdicts> verdicts = ask(kernels, device);
  if (!verdicts)
    return verdicts.takeError();

  std::vector<OwningOpRef<KernelOp>> copies;
  SmallVector<json::Object *> open;
  for (auto [problem, kernel, verdict] :
       llvm::zip(problems, kernels, *verdicts)) {
    if (verdict)
      continue;
    json::Array places;
    copies.push_back(withoutPadding(problem.kernel, places));
    open.push_back(kernel.getAsObject());
    (*open.back())["places"] = std::move(places);
  }
  if (!open.empty()) {
    FailureOr<SmallVector<KernelImage>> references = compileForCPU(
        llvm::map_to_vector(copies, [](auto &copy) { return copy.get(); }),
        ModuleOptions());
    if (failed(references))
      return makeError("cannot compile the references that check GPU kernels");
    for (auto [kernel, reference] : llvm::zip_equal(open, *references))
      (*kernel)["reference"] = reference.text;
    if (auto error = ask(kernels, device).moveInto(*verdicts))
      return error;
  }
  verdicts->resize(images.size());
  for (auto [image, verdict] : llvm::zip_equal(images, *verdicts))
    image.fault = verdict.value_or("could not be checked");
  return llvm::Error::success();
}
