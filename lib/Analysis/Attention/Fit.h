// Finds the masked softmax that a row program computes, and checks it.

#ifndef FP8_LIB_ANALYSIS_ATTENTION_FIT_H
#define FP8_LIB_ANALYSIS_ATTENTION_FIT_H

#include "Rows.h"

namespace mlir::fp8 {

struct Fit {
  /// Nothing unless `step` is a softmax of the scores.
  static std::optional<Fit> find(const RowProgram &program, size_t step);

  /// Whether `step` is that softmax, or the gradient of its scores.
  bool matches(const RowProgram &program, size_t step, bool isGradient) const;

  double factor = 0;
  /// For each of the program's masks and biases.
  SmallVector<bool> shows;
  SmallVector<double> biasFactors;
  /// Whether a query that sees no key still gets probabilities.
  bool fillsHidden = false;
  /// Whether such a row may instead be the softmax of its scores.
  bool keepsHiddenScores = false;
};

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_ATTENTION_FIT_H
