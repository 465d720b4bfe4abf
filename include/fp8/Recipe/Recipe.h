// A recipe as data. Passes read these fields, and never a recipe's name.

#ifndef FP8_RECIPE_RECIPE_H
#define FP8_RECIPE_RECIPE_H

#include "fp8/Dialect/FP8/IR/Layout.h"

namespace mlir::fp8 {

/// The three products of a linear layer.
enum class Gemm { Fprop, Dgrad, Wgrad };

/// How one of a layer's three tensors is quantized.
struct TensorRecipe {
  Format format;
  /// For an operand that has its contracted axis last.
  BlockShape block;
  ScaleRule rule;
  /// What amax is scaled to.
  float target;
  float epsilon = 0;
  bool pow2 = false;

  // Under the rule Stored.
  int64_t margin = 0;
  int64_t interval = 1;
  int64_t historyLen = 1;
  bool mostRecent = false;
  /// Until its history is full, the tensor is scaled from its current amax.
  bool warmsUp = false;

  bool isStateful() const { return rule == ScaleRule::Stored; }
};

struct Recipe {
  /// Fails for an impossible recipe, and for an option that would do nothing.
  static llvm::Expected<Recipe> get(const Options &options);

  const TensorRecipe &operator[](TensorRole role) const {
    return tensors[unsigned(role)];
  }
  bool splitsAccumulator(Gemm gemm) const { return split[unsigned(gemm)]; }
  bool keeps(Gemm gemm) const { return kept[unsigned(gemm)]; }

  TensorRecipe tensors[3];
  bool split[3], kept[3];
  bool enabled, calibrate, keepEval;
  /// The user chose its scaling or its format.
  bool isNamed;
  bool dpa, dpaBackward, mha;
  /// Every recipe option that applies, with its value.
  Options resolved;
};

/// Puts `options` on top of their config file, and checks all that does not
/// depend on the target.
llvm::Expected<Options> mergeOptions(const Options &options);
/// The same, with the target chosen and checked.
llvm::Expected<Options> resolveOptions(const Options &options);

} // namespace mlir::fp8

#endif // FP8_RECIPE_RECIPE_H
