// Which operand of a product is a weight.

#include "Finder.h"
#include "fp8/Analysis/Flow.h"

using namespace mlir;
using namespace mlir::fp8;
using Hint = ArgumentName::Hint;

bool Finder::mayBeWeight(const Candidate &candidate, unsigned side) const {
  const Source &source = candidate.sources[side];
  const Contraction &dot = candidate.product->dot;
  RankedTensorType type = dot.getType(side);
  if (dot.groups && dot.batch[side].empty())
    return false;
  if (source.kind != Source::Kind::Parameter || data.contains(source.leaf) ||
      sources.getHint(source.leaf) < Hint::None || !type.hasStaticShape())
    return false;
  // A vector holds weights only if they were flattened into it.
  auto leaf = cast<ShapedType>(source.leaf.getType());
  return type.getRank() >= 2 &&
         (leaf.getRank() >= 2 ||
          leaf.getNumElements() >= type.getNumElements());
}

/// Where both operands may be weights, as in a first layer on float data, the
/// one that rates higher is.
int Finder::rateWeight(const Candidate &candidate, unsigned side) {
  const Source &source = candidate.sources[side];
  const Contraction &dot = candidate.product->dot;
  int rating = 64 * weights.contains(source.leaf) +
               32 * (sources.getHint(source.leaf) == Hint::Weight) +
               4 * (isa<OpResult>(source.leaf) && !source.splat) +
               2 * source.isPlain + side;

  // An optimizer updates it, from a product that shares the other operand.
  rating += 16 * (contractedAxes.count(candidate.free[1 - side]) &&
                  sources.isUpdated(source.leaf));

  // The next layer contracts the features, which the weight's free axes became.
  int64_t first = dot.batch[0].size() + (side ? dot.getFree(0).size() : 0),
          end = first + dot.getFree(side).size();
  Value product = dot.op->getResult(0);
  ArrayRef<int64_t> shape = cast<ShapedType>(product.getType()).getShape();
  walkForward(host, product, [&](OpOperand &use) {
    auto type = dyn_cast<RankedTensorType>(use.get().getType());
    Candidate *next = byOp.lookup(use.getOwner());
    if (!type || type.getShape() != shape ||
        use.getOwner()->getName().stripDialect() == "transpose")
      return WalkResult::skip();
    if (!next)
      return WalkResult::advance();
    unsigned used = use.getOperandNumber();
    Value leaf = next->sources[1 - used].leaf;
    // The gradient of a sum is a splat too.
    if (next->sources[1 - used].splat && !candidate.sources[0].splat &&
        !candidate.sources[1].splat)
      return WalkResult::skip();
    // A wgrad contracts the tokens, and its gradient may be an argument.
    if ((next->phase == Phase::Backward &&
         candidate.phase != Phase::Backward) ||
        !mayBeWeight(*next, 1 - used) || leaf == candidate.sources[0].leaf ||
        leaf == candidate.sources[1].leaf)
      return WalkResult::skip();
    rating += 8 * llvm::all_of(next->product->dot.contracted[used],
                               [&](int64_t axis) {
                                 return axis >= first && axis < end;
                               });
    return WalkResult::interrupt();
  });
  return rating;
}

/// Keys and values that are arguments look like weights.
static bool isCache(const SoftmaxPair &pair, const Sources &sources) {
  const Source &keys = pair.scores->sources[pair.keySide],
               &values = pair.mix->sources[1 - pair.probabilitySide];
  if (keys.isPlain && sources.getHint(keys.leaf) == Hint::Weight)
    return false;
  return !pair.scores->product->dot.batch[0].empty() ||
         (keys.leaf && values.leaf &&
          keys.leaf.getType() == values.leaf.getType());
}

void Finder::findWeights(ArrayRef<SoftmaxPair> pairs) {
  DenseSet<Candidate *> attention;
  for (const SoftmaxPair &pair : pairs)
    if (isCache(pair, sources))
      attention.insert_range(std::array{pair.scores, pair.mix});

  // For each input or gradient of a layer so far, its weight's free size.
  NumberMap<SmallVector<int64_t, 1>> layerSizes;
  auto isLikeWgrad = [&](const Candidate &candidate, unsigned weightSide) {
    const Contraction &dot = candidate.product->dot;
    Value leaf = candidate.sources[weightSide].leaf;
    auto found = layerSizes.find(candidate.contracted[1 - weightSide]);
    return found != layerSizes.end() && !weights.contains(leaf) &&
           sources.getHint(leaf) != Hint::Weight &&
           llvm::is_contained(found->second, getSize(dot.getType(weightSide),
                                                     dot.getFree(weightSide)));
  };

  for (Candidate &candidate : candidates) {
    const Contraction &dot = candidate.product->dot;
    if (dot.contracted[0].empty() || attention.contains(&candidate))
      continue;
    bool may[2];
    for (unsigned side : {0, 1})
      may[side] = mayBeWeight(candidate, side) &&
                  !isLikeWgrad(candidate, side) &&
                  (candidate.phase != Phase::Backward ||
                   weights.contains(candidate.sources[side].leaf));
    if (!may[0] && !may[1])
      continue;
    if (sources.isWeightProduct(dot.op) ||
        (may[0] && may[1] &&
         candidate.sources[0].isPlain == candidate.sources[1].isPlain &&
         candidate.sources[0].leaf == candidate.sources[1].leaf)) {
      candidate.product->role = Role::Other;
      candidate.product->obstacle = "both operands are parameters";
      for (const Source &source : candidate.sources)
        squared.insert(source.leaf);
      continue;
    }

    unsigned side = may[0] && may[1]
                        ? rateWeight(candidate, 1) > rateWeight(candidate, 0)
                        : may[1];
    candidate.weightSide = side;
    weights.insert(candidate.sources[side].leaf);
    layerSizes[candidate.free[1 - side]].push_back(
        getSize(dot.getType(side), dot.getFree(side)));
    Value other = candidate.sources[1 - side].leaf;
    if (other && !weights.contains(other) &&
        sources.getHint(other) != Hint::Weight)
      data.insert(other);
  }
}

/// A layer whose output nothing needs has only backward products.
void Finder::findLateWeights() {
  bool found = false;
  for (Candidate &candidate : candidates) {
    if (!candidate.isFree() || candidate.phase != Phase::Backward ||
        candidate.product->dot.contracted[0].empty())
      continue;
    for (unsigned side : {0, 1}) {
      if (mayBeWeight(candidate, side) &&
          sources.getHint(candidate.sources[side].leaf) == Hint::Weight) {
        candidate.weightSide = side;
        found = true;
      }
    }
  }
  if (found) {
    assignLayerRoles();
    assignWgrads();
  }
}
