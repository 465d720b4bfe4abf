// Which product is fprop, dgrad or wgrad of which weight.
//
// Roles choose formats and scales, and never what is multiplied. So a wrong
// role can cost accuracy or speed, but cannot change the meaning of a graph.

#ifndef FP8_ANALYSIS_SITES_H
#define FP8_ANALYSIS_SITES_H

#include "fp8/Analysis/Origin.h"
#include <deque>

namespace mlir::fp8 {

class Globs;
struct Site;

struct Product {
  bool isBackward() const { return role == Role::Dgrad || role == Role::Wgrad; }

  bool hasIndices() const {
    return llvm::all_of(slices, [](Slice slice) { return bool(slice.index); });
  }

  Contraction dot;
  Origin origins[2] = {};
  Role role = Role::Activation;
  bool recomputed = false;
  /// Executions in one step.
  std::optional<int64_t> runs = std::nullopt;
  /// Why it has no site, or cannot be converted where it is.
  std::string obstacle = {};
  /// If it has a weight but no site: the names that a site would have.
  ArrayAttr aliases = {}, qualified = {};

  Site *site = nullptr;
  /// What each operand is to a layer, or to attention.
  TensorRole tensors[2] = {};
  Operand parts[2] = {};
  /// The site's slices, with the indices that choose one here.
  SmallVector<Slice, 1> slices = {};
};

/// One use of one weight, or one attention.
struct Site {
  /// The product that the others belong to.
  Product &getFirst() const { return *products.front(); }

  /// The name of a slice: `w#2[5]`.
  std::string getName(size_t slice) const {
    return base + getSuffix(positions[slice]);
  }
  /// The name of them all: `w#2`, unless constants choose the only one.
  std::string getName() const {
    return getFirst().slices.empty() ? getName(0) : base;
  }
  static std::string getSuffix(ArrayRef<int64_t> position);
  bool isAttention() const { return kind == SiteKind::Attention; }

  /// Null until the site is in the IR.
  mutable SiteOp op;
  SiteKind kind = SiteKind::Linear;
  std::string base;
  /// Where each slice is in its parameter, however loops divide that. A site
  /// with no slices has one position, which may be empty.
  SmallVector<Axes, 1> positions;
  /// Other names that a pattern may match: those of the weight, and ones that
  /// start with its argument's name or number.
  SmallVector<std::string, 2> aliases, qualified;
  SmallVector<Product *, 4> products;

  /// The argument of the entry function that holds the weight.
  std::optional<int64_t> argument;
  /// Each slice's place among the model's layers; empty if it is in none.
  SmallVector<int64_t, 1> layers;
  /// Of attention: the layer that makes Q, which it is named after; may be
  /// null, and is so when the site is read from the IR.
  Site *queryLayer = nullptr;
  /// The sizes of the weight, with its axes flattened.
  int64_t batch = 1, k = 0, n = 0;
  bool isBatched = false;
  /// The first use of the same weight; may be this one.
  Site *firstUse = nullptr;
  /// The first site that multiplies the very same input; may be this one.
  Site *firstReader = nullptr;
};

struct Sites {
  /// `weights` are the patterns of that option. Calls must have been inlined.
  static Sites find(func::FuncOp entry, const Host &host, Globs &weights);

  /// Puts all this in the IR, as the ops and attributes of FP8Sites.td.
  void mark(func::FuncOp entry, const Host &host);
  /// Whether the module has such marks, from fp8-mark-sites or another pass.
  static bool areMarked(ModuleOp module);
  /// Reads them back. A failure has
  /// been diagnosed.
  static FailureOr<Sites> read(func::FuncOp entry, const Host &host);

  /// Every contraction that the entry answers for, in order.
  std::deque<Product> products;
  std::deque<Site> sites;
  bool hasGradients = false;
};

/// The site's product in the loop that `path` first leaves, if a value can
/// follow the path from there.
const Product *findForwardTwin(const Host &host, const Site &site,
                               ArrayRef<Step> path);

/// The product of some sizes of `type`; dynamic if one of them is.
int64_t getSize(ShapedType type, ArrayRef<int64_t> axes);

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_SITES_H
