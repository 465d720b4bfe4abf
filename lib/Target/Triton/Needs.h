// What the values of a cast or a product need: other values, and room in a
// tile.

#ifndef FP8_TARGET_TRITON_NEEDS_H
#define FP8_TARGET_TRITON_NEEDS_H

#include "fp8/Target/Backend.h"

namespace mlir::fp8::triton {

/// The sizes that the domain's rows and columns run along.
inline unsigned getRowSize(const KernelSignature &signature) {
  return signature.domain.end()[-2].size;
}
inline unsigned getColumnSize(const KernelSignature &signature) {
  return signature.domain.back().size;
}

/// Whether `value` has more than one entry along `size`.
bool variesAlong(const KernelSignature &signature, Value value, unsigned size);
/// Whether `value` has an entry for each element of a matrix.
bool isMatrix(const KernelSignature &signature, Value value);

/// The values that the kernel yields, in the order of the ops that make them.
SmallVector<Value> getOutputs(const KernelSignature &signature);

/// `roots` and all that one tile computes them from, operands first. That ends
/// at arguments, a dot, and row reductions.
SetVector<Value> getSources(ArrayRef<Value> roots);

/// Those sources of `roots` whose blocks have more than `step` columns.
SmallVector<Value> getWideSources(const KernelSignature &signature,
                                  ArrayRef<Value> roots, int64_t step);
/// The fewest columns that a tile of `width` can be worked on at once. A block
/// may be wider than a step only if it is as wide as the tile.
int64_t getLeastStep(const KernelSignature &signature, int64_t width);

/// The least tile that can compute some values.
struct Footprint {
  int64_t rows = 1, cols = 1;
  /// Few rows would make for narrow stores, or for many atomics.
  bool isTall = false;
};
Footprint getFootprint(const KernelSignature &signature, ArrayRef<Value> roots);

} // namespace mlir::fp8::triton

#endif // FP8_TARGET_TRITON_NEEDS_H
