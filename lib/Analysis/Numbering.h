// Numbers that are equal for values that are computed alike, such as an
// activation and its recomputation. A loop's iterations share their numbers.

#ifndef FP8_LIB_ANALYSIS_NUMBERING_H
#define FP8_LIB_ANALYSIS_NUMBERING_H

#include "fp8/Analysis/Sites.h"

namespace mlir::fp8 {

class Numbering {
public:
  Numbering(func::FuncOp entry, const Host &host);

  size_t getRoot(Value root);
  /// For some axes of an operand, in whatever view it is seen. A backward
  /// product contracts the axes that its forward product left free, so the two
  /// find each other by these.
  size_t getAxes(const Product &product, unsigned side,
                 ArrayRef<int64_t> axes) {
    const Origin &origin = product.origins[side];
    return llvm::hash_combine(getRoot(origin.root),
                              hashPieces(origin.getPieces(axes)));
  }
  size_t getFree(const Product &product, unsigned side) {
    return getAxes(product, side, product.dot.getFree(side));
  }
  size_t getContracted(const Product &product, unsigned side) {
    return getAxes(product, side, product.dot.contracted[side]);
  }

private:
  size_t get(Value value, Operation *user);
  size_t compute(Value root);

  const Host &host;
  DenseMap<Value, size_t> roots;
};

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_NUMBERING_H
