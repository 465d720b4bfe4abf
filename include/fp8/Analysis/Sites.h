// Which product is fprop, dgrad or wgrad of which weight.
//
// Roles choose formats and scales, and never what is multiplied. So a wrong
// role can cost accuracy or speed, but cannot change the meaning of a graph.

#ifndef FP8_ANALYSIS_SITES_H
#define FP8_ANALYSIS_SITES_H

#include "fp8/Analysis/Origin.h"
#include <deque>

namespace mlir::fp8 {

enum class Role { Fprop, Dgrad, Wgrad, Activation, Other };
StringRef stringifyRole(Role role);

/// The operands of attention's products.
enum class AttentionTensor { Q, K, V, S, DO, DP };

struct Site;

struct Product {
  bool isBackward() const { return role == Role::Dgrad || role == Role::Wgrad; }

  Contraction dot;
  Origin origins[2] = {};
  Role role = Role::Activation;
  bool recomputed = false;
  /// Executions in one step.
  std::optional<int64_t> runs = std::nullopt;
  /// Why it has no site, or cannot be converted where it is.
  std::string obstacle = {};

  Site *site = nullptr;
  /// What each operand is to a layer, or to attention.
  TensorRole tensors[2] = {};
  AttentionTensor parts[2] = {};
  /// The site's slices, with the indices that choose one here.
  SmallVector<Slice, 1> slices = {};
};

/// One use of one weight, or one attention.
struct Site {
  /// The product that the others belong to.
  Product &getFirst() const { return *products.front(); }

  /// With the suffixes of its use and of constant indices: `w#2[5]`.
  std::string name;
  /// Other names that a pattern may match.
  SmallVector<std::string, 3> aliases;
  /// The first entry that a constant index takes from a stack of weights.
  std::optional<int64_t> fixedIndex;
  SmallVector<Product *, 4> products;

  bool isAttention = false;
  /// Of attention: the layer that makes Q, which it is named after; may be
  /// null.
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
  /// Reads the option `weights`. Calls must have been inlined.
  static llvm::Expected<Sites> find(func::FuncOp entry, const Host &host,
                                    const Options &options);

  /// Every contraction of the module, in order.
  std::deque<Product> products;
  std::deque<Site> sites;
  bool hasGradients = false;
};

/// The product of some sizes of `type`; dynamic if one of them is.
int64_t getSize(ShapedType type, ArrayRef<int64_t> axes);

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_SITES_H
