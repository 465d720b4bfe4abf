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
  enum class Form { Cast, Product, Update, Attention };

  struct Size {
    /// B (with a batch axis only), then R C for a cast and M N K for a product.
    /// Then G, if groups divide the rows. S L for an update. H T D N S E for an
    /// attention, then W for the length of a row of `v`, and P for the bias.
    char name;
    /// The value in this module, for choosing tiles; may be dynamic.
    int64_t value;
    /// What the code assumes the size is a multiple of. A back end may raise
    /// it, and the runtime checks it.
    int64_t multiple = 1;
    /// The range that the runtime checks, where `most` is not 0.
    int64_t least = 0, most = 0;
  };
  /// An axis has ceil(sizes[size] / block) entries, or one if block is kWhole.
  /// With a `unit`, each group has entries of its own, and there are
  /// `unit * (sizes[size] / getSpan() + G + 1)` in all.
  struct Axis {
    /// The rows for which a group gets `unit` more entries, or kWhole.
    int64_t getSpan() const { return block == 1 ? unit : block; }
    bool operator==(Axis other) const {
      return size == other.size && block == other.block && unit == other.unit;
    }

    unsigned size;
    int64_t block;
    int64_t unit = 0;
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

  /// Fails, with a diagnostic, if the body has none of the four forms.
  static FailureOr<KernelSignature> get(KernelOp kernel);

  /// The index of the size that is named so.
  unsigned findSize(char name) const {
    return llvm::find_if(sizes, [&](Size size) { return size.name == name; }) -
           sizes.begin();
  }
  /// The part of its operand that `buffer` is.
  KernelOp::Part getPart(Value buffer) const;
  /// What a group's first column is a multiple of, if the groups divide K.
  int64_t getDepthSlot() const;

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
  /// The argument that has the groups' ends, or null; the size that they
  /// divide, and the size that counts them.
  Value groups;
  unsigned raggedSize = 0, groupsSize = 0;
  /// The fp8.attention or fp8.attention_grad of that form.
  Operation *attention = nullptr;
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
/// The operands that one run must have before `op`. Groups are not among them,
/// since a task works inside one.
inline OperandRange getNeededOperands(Operation *op) {
  return op->getOperands().drop_back(isSpeculative(op) || getGroups(op));
}
/// Whether one task must see the whole of a row for `op`: a reduce of rows, or
/// an amax of rows that the kernel goes on to use.
bool isRowReduction(Operation *op);
/// Fills in the sizes and shapes of an attention, or fails after a diagnostic.
LogicalResult readAttention(Block &body, KernelSignature &signature);
/// Orders the body of a cast or a product.
SmallVector<KernelSignature::Sweep, 1> planSweeps(Block &body);

struct KernelImage {
  std::string entry;
  /// The JSON text that the runtime loads.
  std::string text;
  /// Under `check-device`: why it must not be used, or empty.
  std::string fault = {};
};

/// As an image has it.
llvm::json::Array describeAxis(const KernelSignature &signature,
                               KernelSignature::Axis axis);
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
