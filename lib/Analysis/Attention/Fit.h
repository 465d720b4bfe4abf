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

  /// Whether a hidden key gets nothing while another is shown, for any biases
  /// within their `bounds`.
  bool outweighsBiases(const RowProgram &program, size_t step,
                       ArrayRef<double> bounds) const;
  /// Whether a query that sees no key treats all keys alike, whichever masks
  /// hide them, and gives their scores no gradient.
  bool ignoresHiddenRows(const RowProgram &program, size_t step,
                         ArrayRef<double> bounds) const;
  /// The 16-bit type to which a score plus that bias is rounded; or null.
  FloatType findNarrowSum(const RowProgram &program, size_t step,
                          size_t bias) const;

  double factor = 0;
  /// For each of the program's masks and biases.
  SmallVector<bool> shows;
  SmallVector<double> biasFactors;
  /// Whether a query that sees no key still gets probabilities.
  bool fillsHidden = false;
};

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_ATTENTION_FIT_H
