// What the back ends share: a kernel's signature in, an image out.

#ifndef FP8_TARGET_BACKEND_H
#define FP8_TARGET_BACKEND_H

#include "fp8/Dialect/FP8/IR/Layout.h"
#include "fp8/Support/ModuleOptions.h"
#include "llvm/Support/JSON.h"

namespace mlir::fp8 {

/// A kernel's buffers, with shapes in terms of a few sizes that are passed at
/// launch. Code that reads only these serves every shape.
struct KernelSignature {
  enum class Form { Cast, Product, Update };

  struct Size {
    /// B (with a batch axis only), then R C for a cast and M N K for a product.
    /// S L for an update.
    char name;
    /// The value in this module, for choosing tiles; may be dynamic.
    int64_t value;
    /// What the code assumes the size is a multiple of. A back end may raise
    /// it, and the runtime checks it.
    int64_t multiple = 1;
  };
  /// An axis has ceil(sizes[size] / block) entries, or one if block is kWhole.
  struct Axis {
    unsigned size;
    int64_t block;
  };
  using Shape = SmallVector<Axis, 3>;

  /// One pass over some rows of the domain, for a cast or a product.
  struct Sweep {
    /// In order. They use only each other's results, arguments, and the row
    /// reductions of earlier sweeps, so an op may be in several sweeps.
    SmallVector<Operation *> ops;
    /// The results of `ops` that the kernel yields, each in one sweep.
    SmallVector<Value> stores;
  };

  /// Fails, with a diagnostic, if the body has none of the three forms.
  static FailureOr<KernelSignature> get(KernelOp kernel);

  Form form;
  SmallVector<Size, 4> sizes;
  /// The body's arguments, then the values that it yields.
  SmallVector<Value> buffers;
  unsigned numInputs;
  /// The shape of every value in the body.
  DenseMap<Value, Shape> shapes;
  /// The shape of a cast's matrices, or of a product's result.
  Shape domain;
  /// Null unless the form is a product.
  DotOp dot;
  /// The scales for which isSpeculative holds.
  SmallVector<ScaleOp, 1> speculative;
  /// More than one only in a cast that uses its row reductions.
  SmallVector<Sweep, 1> sweeps;
};

/// Whether a buffer's rows go on past their size, as fp8.pad says.
inline bool isPadded(Value buffer) { return buffer.getDefiningOp<PadOp>(); }
/// Whether `op` is a stored scale that an amax of its own kernel may overrule.
/// The kernel's first run takes the stored scale. Its second one reads the amax
/// from the output, and ends at once unless that calls for another scale.
inline bool isSpeculative(Operation *op) {
  auto scale = dyn_cast_if_present<ScaleOp>(op);
  return scale && scale.getAmax() && scale.getAmax().getDefiningOp();
}
/// The operands that one run must have before `op`.
inline OperandRange getNeededOperands(Operation *op) {
  return op->getOperands().drop_back(isSpeculative(op));
}
/// Whether one task must see the whole of a row for `op`: a reduce of rows, or
/// an amax of rows that the kernel goes on to use.
bool isRowReduction(Operation *op);
/// Orders the body of a cast or a product.
SmallVector<KernelSignature::Sweep, 1> planSweeps(Block &body);

struct KernelImage {
  std::string entry;
  /// The JSON text that the runtime loads.
  std::string text;
  /// Under `check-device`: why it must not be used, or empty.
  std::string fault = {};
};

/// Wraps machine code in the image format of docs/formats.md. `launch` holds
/// the fields that belong to the back end.
KernelImage packImage(const KernelSignature &signature, StringRef target,
                      StringRef entry, llvm::json::Object launch,
                      StringRef binary, int version = 1);

/// Each back end returns one image for each kernel, and compiles identical
/// kernels once. `options` are those of OptionGroup::Target. A failure has
/// been diagnosed.
FailureOr<SmallVector<KernelImage>> compileForCPU(ArrayRef<KernelOp> kernels,
                                                  const ModuleOptions &options);
FailureOr<SmallVector<KernelImage>>
compileWithTriton(ArrayRef<KernelOp> kernels, const ModuleOptions &options);

/// Adds the dialects and translations that compileForCPU builds with.
void registerCPUDependencies(DialectRegistry &registry);

} // namespace mlir::fp8

#endif // FP8_TARGET_BACKEND_H
