// Changes the results of an op with regions, which means replacing it. Each
// function leaves the builder after the new op.

#ifndef FP8_LIB_HOST_REBUILD_H
#define FP8_LIB_HOST_REBUILD_H

#include "mlir/IR/Builders.h"

namespace mlir::fp8 {

inline void appendOperands(Operation *op, ValueRange values) {
  op->insertOperands(op->getNumOperands(), values);
}

/// Returns the new results.
ValueRange appendResults(OpBuilder &b, Operation *op, TypeRange types);
void eraseResults(OpBuilder &b, Operation *op, const BitVector &unused);
/// `yield` runs with the builder before the terminator of each region.
Value addBranchResult(OpBuilder &b, Operation *op,
                      function_ref<Value(Block &)> yield);

} // namespace mlir::fp8

#endif // FP8_LIB_HOST_REBUILD_H
