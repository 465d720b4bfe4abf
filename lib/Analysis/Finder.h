// The stages of Sites::find, and what they share.

#ifndef FP8_LIB_ANALYSIS_FINDER_H
#define FP8_LIB_ANALYSIS_FINDER_H

#include "Numbering.h"
#include "Sources.h"
#include <unordered_map>
#include <unordered_set>

namespace mlir::fp8 {

/// Counts a product's runs. If no site can have it, such as where state cannot
/// reach, its role is Other and it has an obstacle.
Product examineProduct(const Contraction &dot, func::FuncOp entry,
                       const Host &host);

/// A product while its role is being found.
struct Candidate {
  Operation *getOp() const { return product->dot.op; }
  bool isFree() const {
    return !product->site && product->role == Role::Activation;
  }

  Product *product;
  Phase phase;
  Source sources[2];
  /// Numbers of the operands' free and contracted axes.
  size_t free[2], contracted[2];
  std::optional<unsigned> weightSide = std::nullopt;
};

/// Two products with a softmax between them.
struct SoftmaxPair {
  Candidate *scores, *mix;
  unsigned keySide, probabilitySide;
};

/// Numbers may be any size_t, which DenseMap does not allow.
template <typename T>
using NumberMap = std::unordered_map<size_t, T>;

class Finder {
public:
  Finder(func::FuncOp entry, const Host &host, Sources sources, Sites &result);
  void run();

private:
  // Attention/Pairs.cpp
  SmallVector<SoftmaxPair> findSoftmaxPairs();
  void addAttentionSites(ArrayRef<SoftmaxPair> pairs);

  // Weights.cpp
  void findWeights(ArrayRef<SoftmaxPair> pairs);
  void findLateWeights();
  bool mayBeWeight(const Candidate &candidate, unsigned side) const;
  int rateWeight(const Candidate &candidate, unsigned side);
  size_t getWeightNumber(const Candidate &candidate) {
    return numbers.getRoot(
        candidate.product->origins[*candidate.weightSide].root);
  }

  // Roles.cpp
  void assignLayerRoles();
  bool feedsTrainedLayer(const Site &site) const;
  void assignWgrads();
  void dropOptimizerProducts();
  friend class LayerRoles;

  // Missed.cpp
  /// The fprops of each input.
  using Readers = DenseMap<Value, SmallVector<Candidate *, 1>>;
  SmallVector<std::pair<Product *, Value>> findMissedWeights();
  bool isWeightLeaf(Value leaf) const;
  Value findUnreachedWeight(Operation *op) const;
  Value findShapedWeight(const Candidate &candidate) const;
  static Value findPerExampleWeight(const Candidate &candidate,
                                    const Readers &readers);

  // SiteNames.cpp
  void nameSites();

  // Sites.cpp
  void join(Site &site, Candidate &candidate, Role role);
  Candidate &getCandidate(const Product &product) {
    return *byOp.at(product.dot.op);
  }

  func::FuncOp entry;
  const Host &host;
  Sources sources;
  Numbering numbers;
  Sites &result;
  std::deque<Candidate> candidates;
  DenseMap<Operation *, Candidate *> byOp;
  /// Leaves that were found to be data, and ones that were found to be weights.
  DenseSet<Value> data, weights;
  /// Leaves that are multiplied by a parameter.
  DenseSet<Value> squared;
  /// The numbers of all that any product contracts.
  std::unordered_set<size_t> contractedAxes;
};

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_FINDER_H
