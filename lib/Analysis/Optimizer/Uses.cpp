// Follows a parameter forward to its products, and its gradient back.

#include "../Names.h"
#include "Adam.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Origin.h"
#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;
using namespace mlir::fp8;

/// The leading axes of `shape` that have `count` entries; 0 if none do.
static int64_t countLeadingAxes(ArrayRef<int64_t> shape, int64_t count) {
  for (size_t axes = 1; axes < shape.size(); ++axes)
    if (llvm::product_of(shape.take_front(axes)) == count)
      return axes;
  return 0;
}

/// The leading axes of the root that an index, or the first axis of the value,
/// runs along. Unlike a count of entries, that holds for a device's shard too.
static int64_t countLeadingAxes(const Origin &origin) {
  Pieces pieces = origin.slicedPieces;
  pieces.append(origin.axes.front());
  int64_t axes = 0;
  for (auto [axis, size] :
       llvm::enumerate(typeOf(origin.root).getShape().drop_back())) {
    if (llvm::any_of(pieces, [&, axis = int64_t(axis)](Piece piece) {
          return piece.axis == axis && piece.stride == 1;
        }))
      axes = axis + 1;
    else if (size != 1)
      break;
  }
  return axes;
}

Value fp8::findWhole(const Host &host, Value part) {
  for (;;) {
    Value root = Origin::trace(host, part).root;
    Operation *op = root.getDefiningOp();
    if (!op || op->getNumResults() != 1 || !host.getFixedStart(root))
      return root;
    part = op->getOperand(0);
  }
}

WeightUses WeightUses::find(const Host &host, BlockArgument argument,
                            OpOperand *only) {
  WeightUses uses;
  // Its products are in another module.
  auto entry = cast<func::FuncOp>(argument.getOwner()->getParentOp());
  auto role = entry.getArgAttrOfType<StringAttr>(argument.getArgNumber(),
                                                 kOptimizerAttr);
  uses.isKept = role && role == "weight";
  ArrayRef<int64_t> shape = typeOf(argument).getShape();
  DenseSet<int64_t> fixed;
  auto addLayers = [&](int64_t axes) {
    uses.layerAxes = std::max(uses.layerAxes, axes);
  };
  walkForward(host, argument, [&](OpOperand &use) {
    Operation *op = use.getOwner();
    Value value = use.get();
    if (only && value == argument && &use != only)
      return WalkResult::skip();
    if (isa<AmaxOp, QuantizeOp>(op) &&
        llvm::any_of(value.getUsers(), [](Operation *user) {
          return user->hasAttr(kWeightAttr);
        })) {
      uses.isCast = true;
      if (typeOf(value).getRank() == 3 && typeOf(value).getDimSize(0) > 1) {
        Origin origin = Origin::trace(host, value, op);
        addLayers(origin.root == argument
                      ? countLeadingAxes(origin)
                      : countLeadingAxes(shape, typeOf(value).getDimSize(0)));
      }
    }
    if (isa_and_present<FP8Dialect>(op->getDialect()))
      return WalkResult::skip();

    // Only the products of a kept site still have their marks.
    if (auto mark = op->getAttrOfType<UseAttr>(UseAttr::kAttrName);
        mark && use.getOperandNumber() < 2)
      uses.isKept |= mark.getOperand(use.getOperandNumber()) == Operand::Weight;

    Value result = op->getNumResults() == 1 ? op->getResult(0) : Value();
    std::optional<View> view = result ? host.getView(result) : std::nullopt;
    OpKind kind = host.getKind(op);
    if (kind == OpKind::Lookup || kind == OpKind::Reduce ||
        (kind == OpKind::Broadcast && !view) || host.getContraction(op) ||
        isa<func::ReturnOp>(op)) {
      uses.isReadWide = true;
      return WalkResult::skip();
    }

    std::optional<int64_t> index =
        result ? host.getFixedIndex(result) : std::nullopt;
    if (!index && (!view || view->kind != View::Kind::Index))
      return WalkResult::advance();
    Origin origin = Origin::trace(host, value, op);
    if (origin.root != argument)
      return WalkResult::advance();
    // Constants choose layers only if they choose all of them.
    if (index)
      fixed.insert(*index);
    if (!index || int64_t(fixed.size()) == typeOf(value).getDimSize(0))
      addLayers(countLeadingAxes(origin));
    return WalkResult::advance();
  });
  return uses;
}

/// Whether every path from `root` to one of `ends` passes through `cut`.
static bool isCut(const Lineage &lineage, Value root, ArrayRef<Value> ends,
                  Value cut) {
  llvm::SetVector<Value> reached;
  reached.insert(root);
  for (size_t i = 0; i < reached.size(); ++i) {
    if (reached[i] == cut)
      continue;
    if (llvm::is_contained(ends, reached[i]))
      return false;
    reached.insert_range(lineage.getInputs(reached[i]));
  }
  return true;
}

/// Automatic differentiation adds up the uses of a shared weight, which are no
/// micro-batches.
static bool isInBackwardPass(Operation *op) {
  return getPhase(op) == Phase::Backward;
}

/// The sum of the micro-batches before the last one in `sum`; may be null.
static Value findEarlierSum(const Host &host, Value sum) {
  Lineage lineage(host, sum);
  auto getSources = [&](Value value) { return Lineage(host, value).sources; };
  while (lineage.sources.size() > 1) {
    SmallVector<Value, 3> parts;
    for (Value input : lineage.getInputs(sum))
      if (!getSources(input).empty())
        parts.push_back(input);
    if (parts.size() == 2 &&
        getSources(parts[0]).size() + getSources(parts[1]).size() ==
            lineage.sources.size()) {
      Operation *a = getSources(parts[0]).front().getDefiningOp(),
                *b = getSources(parts[1]).front().getDefiningOp();
      if (isInBackwardPass(sum.getDefiningOp()) || !a || !b ||
          a->getBlock() != b->getBlock())
        return nullptr;
      return parts[b->isBeforeInBlock(a)];
    }
    auto whole = llvm::find_if(parts, [&](Value part) {
      return getSources(part).size() == lineage.sources.size();
    });
    if (whole == parts.end())
      return nullptr;
    sum = *whole;
  }
  return nullptr;
}

SmallVector<Value> fp8::findGradientSums(const Host &host,
                                         const Parameter &parameter) {
  Value root = getNext(parameter.first);
  Lineage lineage(host, root);
  if (lineage.sources.empty())
    return {};
  SmallVector<Value> ends(lineage.sources);
  if (parameter.sum)
    ends.push_back(parameter.sum->argument);
  Value gradient = *llvm::find_if(lineage.values, [&](Value value) {
    return isCut(lineage, root, ends, value);
  });
  if (Lineage(host, gradient).contains(parameter.first.argument))
    return lineage.sources;
  SmallVector<Value> sums;
  for (; gradient; gradient = findEarlierSum(host, gradient))
    sums.push_back(gradient);
  return sums;
}

bool fp8::sumsMicroBatches(const Host &host, Value value) {
  auto result = dyn_cast<OpResult>(value);
  if (!result || host.getKind(result.getOwner()) != OpKind::Loop ||
      isInBackwardPass(result.getOwner()))
    return false;
  Operation *loop = result.getOwner();
  Lineage next(
      host, host.getLoopBody(loop).back().getOperand(result.getResultNumber()));
  Value sum = host.getCarried(loop)[result.getResultNumber()];
  return next.contains(sum) && next.sources.size() > 1;
}
