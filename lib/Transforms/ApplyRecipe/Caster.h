// Quantizes the operands of products, each as near to its origin as pays.
//
// Every use builds its own ops. Uses of one tensor build equal ones, which CSE
// then merges.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_CASTER_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_CASTER_H

#include "../Selection.h"

namespace mlir::fp8 {

/// How one tensor of a site gets its scale.
struct Scaling {
  TensorRecipe recipe;
  /// Under the rule Stored: where the scale is read, and where amax is recorded
  /// if this use is the one to record it.
  SlotAttr read = {}, record = {};
  /// One scale serves all entries of a batch.
  bool ignoresBatch = false;
  /// Stands in for the tensor's own amax.
  Value sharedAmax = {};
  /// Under `stats`: the name of each slice of the site, and the tensor's role.
  ArrayAttr observed = {};
  TensorRole role = {};
};

/// An operand as a matrix, in the orientation that memory has it. It is wide,
/// unless it is a weight that arrives in FP8.
struct Matrix {
  Value value;
  /// The op before which its casts go.
  Operation *anchor;
  /// The contracted axis is not the last.
  bool isTransposed = false;
  bool isWeight = false;
  /// The slices that are chosen before the matrix, and those that it stacks.
  SmallVector<Slice, 1> chosen = {}, stacked = {};
  /// How it gets from a forward loop to the product, if it does.
  SmallVector<Step, 0> crossing = {};
  /// The ends of the groups that divide its rows, if any do.
  Value groups = {};
};

struct Quantized {
  Value codes, scaleInv;
  DenseI64ArrayAttr block;
};

class Caster {
public:
  Caster(const Host &host, const Selection &selection, HostBuilder &b)
      : host(host), selection(selection), b(b) {}

  /// An operand of `product`, with its contracted axes in the given order.
  /// Unless `mayMove`, it is made right before the product.
  Matrix place(const Product &product, unsigned side,
               ArrayRef<int64_t> contracted, bool mayMove);
  Value buildAmax(const Matrix &matrix, const Scaling &scaling);
  void record(const Product &product, const Matrix &matrix,
              const Scaling &scaling);
  /// Records as well. The result is [free, contracted], and ready at `product`.
  Quantized quantize(const Product &product, const Matrix &matrix,
                     const Scaling &scaling);
  /// The same for a weight that arrives in FP8.
  Quantized takeCodes(const Product &product, const Matrix &matrix);

  /// For a tensor that no op casts: the scale in its slot, and the record.
  Value readScale(const Product &product, const Scaling &scaling, Value amax);
  void recordAmax(const Product &product, const Scaling &scaling, Value amax);

  /// The row-major position of the chosen slice; null if there are no slices.
  Value buildIndex(ArrayRef<Slice> slices);

private:
  bool paysToStack(ArrayRef<Step> path, const Origin &origin) const;
  bool feedsOnlyConverted(Value value) const;
  Value buildMatrix(Value root, Pieces batch, Pieces rows, Pieces cols,
                    bool isBatched);
  DenseI64ArrayAttr getBlock(const Matrix &matrix, const Scaling &scaling);
  Value bringToProduct(Value value, const Product &product,
                       const Matrix &matrix, bool isPerTensor);

  const Host &host;
  const Selection &selection;
  HostBuilder &b;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_CASTER_H
