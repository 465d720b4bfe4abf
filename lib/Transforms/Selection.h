// What becomes of each product, by the recipe or the reason on its site.

#ifndef FP8_LIB_TRANSFORMS_SELECTION_H
#define FP8_LIB_TRANSFORMS_SELECTION_H

#include "StoredWeights.h"
#include "fp8/Analysis/Sites.h"
#include "fp8/Recipe/Recipe.h"
#include "fp8/Support/ModuleOptions.h"
#include <map>

namespace mlir::fp8 {

struct Decision {
  bool isConverted() const { return reason.empty(); }

  /// Null for a product that has no site.
  const Recipe *recipe = nullptr;
  std::string reason;
  /// The product has the reason to itself, and no option asked for it.
  bool isObstructed = false;
  /// It stays in high precision, and records amax.
  bool calibrates = false;
  /// It would be converted, but that its site is `kept`.
  bool isKeptKind = false;
  /// The slices of a converted product that stay in high precision; may be
  /// empty.
  BitVector keptSlices;
  std::optional<StoredWeight> stored;
};

struct Selection {
  /// What fp8-select has left on the module. Nothing if it has not run.
  static std::optional<Options> readOptions(ModuleOp module);
  static void writeOptions(ModuleOp module, const Options &options);
  /// A failure has been diagnosed.
  static FailureOr<Selection> read(const Sites &sites, ModuleOp module,
                                   const Host &host);

  const Decision &operator[](const Product &product) const {
    return decisions.at(product.dot.op);
  }

  ModuleOptions options;
  DenseMap<Operation *, Decision> decisions;
  /// The recipe of the entry function.
  const Recipe *outermost = nullptr;
  /// By their attributes.
  std::map<const void *, Recipe> recipes;
};

/// An entry function, with its own products.
struct EntrySites {
  func::FuncOp function;
  Sites sites;
  Selection selection;
};
using Entries = std::deque<EntrySites>;

/// Leaves their selections empty. A failure has been diagnosed.
FailureOr<Entries> readEntries(ArrayRef<func::FuncOp> functions,
                               const Host &host);

/// Attention's backward products count as dgrad, and its others as fprop.
Gemm getGemm(const Product &product);

/// Fails, after a diagnostic, for the final output of fp8-opt.
LogicalResult checkIsNotCompiled(ModuleOp module);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_SELECTION_H
