// Follows the axes of the scores through the ops between attention's products.

#ifndef FP8_LIB_ANALYSIS_ATTENTION_LAYOUTS_H
#define FP8_LIB_ANALYSIS_ATTENTION_LAYOUTS_H

#include "fp8/Analysis/AttentionForm.h"

namespace mlir::fp8 {

/// The layout in which each axis is itself.
ScoreLayout getOwnLayout(Value scores);
Pieces getPieces(const ScoreLayout &layout, ArrayRef<int64_t> axes);

/// The same elements, before all the views that pieces can follow.
Placed findSource(const Host &host, Placed place, Operation *user);
/// An input of the pointwise op that makes a value of `layout`.
Placed placeInput(const Pointwise::Input &input, const ScoreLayout &layout);

/// Finds the way from one of `roots` to `value` on which no element is
/// repeated. Gives that root, and the layout that `value` then has.
std::optional<Placed> findLayout(const Host &host, Value value, Operation *user,
                                 ArrayRef<Value> roots,
                                 const DenseSet<Value> &reached);

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_ATTENTION_LAYOUTS_H
