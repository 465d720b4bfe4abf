// A recipe as data. Passes read these fields, and never a recipe's name.

#ifndef FP8_RECIPE_RECIPE_H
#define FP8_RECIPE_RECIPE_H

#include "fp8/Dialect/FP8/IR/Layout.h"
#include "fp8/Support/Targets.h"

namespace mlir::fp8 {

/// The three products of a linear layer.
enum class Gemm { Fprop, Dgrad, Wgrad };

/// How one operand of one product is quantized.
struct TensorRecipe {
  TensorRole role;
  /// The product takes it as it is.
  bool isWide = false;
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

  /// The tensor where it is first used. Its state follows that.
  const TensorRecipe &operator[](TensorRole role) const;
  /// An operand of a product. Attention pairs tensors as no layer does, and
  /// then gets them as they are first used.
  const TensorRecipe &get(Gemm gemm, TensorRole role) const;
  bool splitsAccumulator(Gemm gemm) const { return split[unsigned(gemm)]; }
  /// Whether the product stays in high precision.
  bool keeps(Gemm gemm) const {
    return operands[unsigned(gemm)][0].isWide &&
           operands[unsigned(gemm)][1].isWide;
  }
  Granularity getGranularity() const;
  /// Whether the tensor cores of `gpu` lack its formats or scales.
  bool isEmulatedOn(Gpu gpu) const;

  /// Two for each Gemm.
  TensorRecipe operands[3][2];
  bool split[3];
  bool enabled, calibrate, keepEval, weightOnly;
  /// The user chose its scaling or its format.
  bool isNamed;
  bool dpa, mha;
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
