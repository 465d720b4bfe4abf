// Which products are converted, under which recipe, and why the others are not.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_SELECTION_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_SELECTION_H

#include "fp8/Analysis/Sites.h"
#include "fp8/Recipe/Recipe.h"
#include <map>

namespace mlir::fp8 {

struct Decision {
  bool isConverted() const { return reason.empty(); }

  /// Null for a product that has no site.
  const Recipe *recipe = nullptr;
  std::string reason;
  /// An option asked for high precision, so `strict` allows it.
  bool isWanted = false;
  /// It stays in high precision, and records amax.
  bool calibrates = false;
  /// Nothing but keep-layers keeps it in high precision.
  bool isKeptKind = false;
  /// The slices of a converted product that stay in high precision; may be
  /// empty.
  BitVector keptSlices;
};

struct Selection {
  /// A failure has been diagnosed.
  static FailureOr<Selection> make(const Sites &sites, func::FuncOp entry,
                                   const Host &host, const Options &options);

  const Decision &operator[](const Product &product) const {
    return decisions.at(product.dot.op);
  }

  DenseMap<Operation *, Decision> decisions;
  /// The recipe of the entry function.
  const Recipe *outermost = nullptr;
  /// By the text of their options.
  std::map<std::string, Recipe> recipes;
};

/// For each site that keep-first or keep-last concerns, the slices that they
/// keep. A site with no slices has one.
DenseMap<const Site *, BitVector> findKeptLayers(const Sites &sites,
                                                 int64_t first, int64_t last);

/// Applies keep-layers to the decisions that all else has led to.
void keepLayerKinds(Selection &selection, const Sites &sites,
                    func::FuncOp entry, const Host &host,
                    const Options &options);

/// Attention's backward products count as dgrad, and its others as fprop.
Gemm getGemm(const Product &product);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_SELECTION_H
