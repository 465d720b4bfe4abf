// Finds attention: scores, a softmax, and its product with the values.

#include "../Calls.h"
#include "../Finder.h"
#include "fp8/Analysis/Flow.h"

using namespace mlir;
using namespace mlir::fp8;

/// Scaling, masks, biases, soft caps and dropout add few ops.
constexpr size_t kMaxOps = 48;

namespace {
/// A root, and those of its axes that are being followed.
struct Trail {
  Value root;
  Axes axes;
};
} // namespace

static Trail follow(const Host &host, Value value, ArrayRef<int64_t> axes,
                    Operation *user) {
  Origin origin = Origin::trace(host, value, user);
  Trail trail{origin.root,
              llvm::map_to_vector<4>(origin.getPieces(axes),
                                     [](Piece piece) { return piece.axis; })};
  // With dynamic sizes, a reshape is no view. Around attention's products, it
  // merges or splits the batch axes alone, and those come first.
  Value source = host.getReshaped(trail.root);
  if (!source || host.getView(trail.root))
    return trail;
  int64_t added = typeOf(source).getRank() - typeOf(trail.root).getRank();
  Axes shifted;
  for (int64_t axis : trail.axes)
    if (axis + added >= 0)
      shifted.push_back(axis + added);
  return follow(host, source, shifted, user);
}

/// Whether `op` only adds keys to `operand` or drops some, as a sink does that
/// joins the scores for the softmax.
static bool changesKeys(Operation *op, RankedTensorType operand,
                        const Trail &trail) {
  auto result = dyn_cast<RankedTensorType>(trail.root.getType());
  if (!result || result.getRank() != operand.getRank() ||
      !(op->hasAttr("torch.starts") ||
        isCalled(op, {"slice", "concat", "aten.cat"})))
    return false;
  return llvm::all_of(llvm::seq(result.getRank()), [&](int64_t axis) {
    return result.getDimSize(axis) == operand.getDimSize(axis) ||
           llvm::is_contained(trail.axes, axis);
  });
}

/// Walks back through views, elementwise ops and changes of the keys, to the
/// first op that passes.
static std::optional<Trail> findBefore(const Host &host, Trail start,
                                       function_ref<bool(Operation *)> passes) {
  SmallVector<Trail> trails{start};
  for (size_t next = 0; next < std::min(trails.size(), kMaxOps); ++next) {
    Trail trail = trails[next];
    Operation *op = trail.root.getDefiningOp();
    if (op && passes(op))
      return trail;
    if (!op)
      continue;
    // A broadcast between dynamic sizes may be written as a lookup.
    bool isElementwise = llvm::is_contained(
        {OpKind::Elementwise, OpKind::Lookup}, host.getKind(op));
    auto type = dyn_cast<RankedTensorType>(trail.root.getType());
    for (Value operand : host.getInputs(op))
      if (auto other = dyn_cast<RankedTensorType>(operand.getType());
          type && other &&
          ((isElementwise && other.getShape() == type.getShape()) ||
           changesKeys(op, other, trail)))
        trails.push_back(follow(host, operand, trail.axes, op));
  }
  return std::nullopt;
}

/// A sigmoid has an exponential too, but no sum of it.
static bool isSummedExponential(const Host &host, Operation *op) {
  if (host.getKind(op) != OpKind::Exponential || op->getNumOperands() == 0 ||
      op->getResultTypes() != TypeRange(op->getOperand(0).getType()))
    return false;
  bool isSummed = false;
  walkForward(host, op->getResult(0), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    isSummed |= host.getKind(user) == OpKind::Reduce;
    // A masked softmax selects the terms of its sum.
    bool selects = host.getKind(user) == OpKind::Elementwise &&
                   host.getInputs(user).size() == 3;
    return user->getNumResults() == 1 &&
                   (selects || host.getView(user->getResult(0)))
               ? WalkResult::advance()
               : WalkResult::skip();
  });
  return isSummed;
}

SmallVector<SoftmaxPair> Finder::findSoftmaxPairs() {
  SmallVector<SoftmaxPair> pairs;
  DenseSet<Candidate *> paired;
  auto isProduct = [&](Operation *op) { return byOp.contains(op); };
  for (Candidate &mix : candidates) {
    const Contraction &dot = mix.product->dot;
    for (unsigned side : {0, 1}) {
      if (mix.phase == Phase::Backward || dot.contracted[side].empty())
        break;
      std::optional<Trail> trail = findBefore(
          host,
          follow(host, dot.op->getOperand(side), dot.contracted[side], dot.op),
          [&](Operation *op) { return isSummedExponential(host, op); });
      if (!trail)
        continue;
      Operation *exponential = trail->root.getDefiningOp();
      trail = findBefore(
          host,
          follow(host, exponential->getOperand(0), trail->axes, exponential),
          isProduct);
      if (!trail)
        continue;

      // The gradient of a cross-entropy is a softmax as well, but it is
      // multiplied by an operand of the logits.
      Candidate &scores = *byOp.at(trail->root.getDefiningOp());
      if (llvm::is_contained(scores.free, mix.contracted[1 - side]) &&
          scores.product->origins[0].root != scores.product->origins[1].root)
        continue;
      if (!paired.insert(&scores).second)
        continue;
      const Contraction &first = scores.product->dot;
      int64_t lhsEnd = first.batch[0].size() + first.getFree(0).size();
      pairs.push_back({&scores, &mix,
                       trail->axes.empty() || trail->axes.front() >= lhsEnd,
                       side});
    }
  }
  return pairs;
}

void Finder::addAttentionSites(ArrayRef<SoftmaxPair> pairs) {
  using Part = Operand;
  struct Member {
    Site *site;
    Part part, other;
  };
  // What a later product is that contracts an operand's free axes, or the same
  // axes again.
  NumberMap<Member> backward, repeated;
  DenseMap<Candidate *, const SoftmaxPair *> starts;
  for (const SoftmaxPair &pair : pairs)
    starts[pair.scores] = &pair;
  auto add = [&](Candidate &candidate, unsigned side, Member operand) {
    candidate.product->parts[side] = operand.part;
    candidate.product->parts[1 - side] = operand.other;
    for (unsigned each : {0, 1})
      candidate.product->tensors[each] =
          candidate.product->parts[each] >= Part::DO ? TensorRole::Grad
                                                     : TensorRole::Input;
    join(*operand.site, candidate, Role::Activation);
  };
  auto addForward = [&](Candidate &candidate, unsigned side, Member operand,
                        Part gradient) {
    add(candidate, side, operand);
    repeated.insert(
        {llvm::hash_combine(candidate.contracted[0], candidate.contracted[1]),
         {operand.site, candidate.product->parts[0],
          candidate.product->parts[1]}});
    for (unsigned each : {0, 1})
      backward[candidate.free[each]] = {
          operand.site, candidate.product->parts[each], gradient};
  };

  for (Candidate &candidate : candidates) {
    if (!candidate.isFree())
      continue;
    auto repeat = repeated.find(
        llvm::hash_combine(candidate.contracted[0], candidate.contracted[1]));
    const SoftmaxPair *pair = starts.lookup(&candidate);
    if (repeat != repeated.end() && candidate.phase != Phase::Forward) {
      add(candidate, 0, repeat->second);
      candidate.product->recomputed = true;
    } else if (pair && pair->mix->isFree()) {
      Site &site = result.sites.emplace_back();
      site.kind = SiteKind::Attention;
      addForward(candidate, pair->keySide, {&site, Part::K, Part::Q}, Part::DP);
      addForward(*pair->mix, pair->probabilitySide, {&site, Part::S, Part::V},
                 Part::DO);
    } else if (candidate.phase != Phase::Forward) {
      for (unsigned side : {0, 1})
        if (auto found = backward.find(candidate.contracted[side]);
            found != backward.end() && candidate.isFree())
          add(candidate, side, found->second);
    }
  }
}
