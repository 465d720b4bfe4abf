// Casts each device's shard of a weight, and gathers the codes.
//
//   quantize(all_gather(w))  ->  all_gather(quantize(w))
//
// The codes stay the same: an amax that spans shards is reduced, and the scales
// of smaller blocks are gathered too. A later cast of the gathered weight, as a
// backward pass has, reads the dequantized codes and finds their values again.

#include "Link.h"
#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Origin.h"
#include "fp8/Support/System.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// Where the shards lie in a tensor: `axis` is [outer, ranks, the rest].
struct Seam {
  int64_t axis, outer;
};

/// An amax or a quantize in the gather's block, and the views that lead to it.
struct Cast {
  DenseI64ArrayAttr getBlock() const {
    return op->getAttrOfType<DenseI64ArrayAttr>("block");
  }
  /// The length of its blocks across the shards.
  int64_t getExtent() const {
    return getBlock() ? getBlock()[seam.axis] : BlockShape::kWhole;
  }

  Operation *op;
  SmallVector<Step> views;
  Seam seam = {};
};

class Gatherer {
public:
  Gatherer(Link &link, const Host &host)
      : link(link), host(host), b(link.b), gather(link.original.op),
        ranks(link.original.ranks) {}

  llvm::Error analyze();
  Value rewrite();

private:
  bool onlyMoves(OpOperand &use) const;
  bool isLocal(const Step &step) const;
  llvm::Error addCast(Operation *op);
  llvm::Error checkScale(const Cast &cast) const;
  Value buildShard(const Cast &cast);
  Value gatherAt(Value shard, Seam seam);
  Value findAmax(const Cast &cast);
  void hoist(Value value);
  std::pair<Value, Value> quantizeShard(const Cast &cast);

  Link &link;
  const Host &host;
  HostBuilder &b;
  Operation *gather;
  int64_t ranks;
  SmallVector<Cast, 2> quantizes, amaxes;
  /// The casts that are elsewhere.
  SmallVector<Operation *> later;
  /// A shard's views, which an amax and its quantize share.
  DenseMap<Value, Value> shards;
};
} // namespace

static ScaleOp getScale(Operation *quantize) {
  return cast<QuantizeOp>(quantize).getScale().getDefiningOp<ScaleOp>();
}

/// Null unless the scale is a delayed one.
static ReadScaleOp getRead(Operation *quantize) {
  return getScale(quantize).getInput().getDefiningOp<ReadScaleOp>();
}

/// Whether the use passes its value on, to uses that walkForward visits.
bool Gatherer::onlyMoves(OpOperand &use) const {
  Operation *op = use.getOwner(), *parent = op->getParentOp();
  bool isInLoop = host.getKind(parent) == OpKind::Loop;
  auto isStacked = [&](OpOperand &yield) {
    if (!isInLoop || yield.getOwner() != &host.getLoopBody(parent).back())
      return false;
    return host.getStackedEntry(parent->getResult(yield.getOperandNumber()))
        .has_value();
  };
  if (op == &op->getBlock()->back())
    return isInLoop ? isa<BlockArgument>(use.get()) || isStacked(use)
                    : !isa<func::FuncOp>(parent);
  if (llvm::is_contained({OpKind::Loop, OpKind::PerDevice, OpKind::Barrier},
                         host.getKind(op)))
    return true;
  return op->getNumResults() == 1 &&
         (host.getView(op->getResult(0)) ||
          (op->hasOneUse() && isStacked(*op->use_begin())));
}

bool Gatherer::isLocal(const Step &step) const {
  Operation *op = step.result.getDefiningOp();
  return op && op->getBlock() == gather->getBlock() &&
         (step.is(View::Kind::Transpose) || step.is(View::Kind::Reshape) ||
          host.getKind(op) == OpKind::Elementwise);
}

/// Nothing if a reshape divides the ranks among axes.
static std::optional<Seam> follow(Seam seam, const Step &step, int64_t ranks) {
  const Axes &permutation = step.view.permutation;
  if (step.is(View::Kind::Transpose))
    seam.axis = llvm::find(permutation, seam.axis) - permutation.begin();
  if (!step.is(View::Kind::Reshape))
    return seam;
  int64_t outer =
      seam.outer *
      llvm::product_of(
          typeOf(step.view.source).getShape().take_front(seam.axis));
  for (auto [axis, size] : llvm::enumerate(typeOf(step.result).getShape())) {
    if (size % (outer * ranks) == 0)
      return Seam{int64_t(axis), outer};
    if (outer % size != 0)
      break;
    outer /= size;
  }
  return std::nullopt;
}

llvm::Error Gatherer::addCast(Operation *op) {
  SmallVector<Step> path = findPath(host, op->getOperand(0), op);
  ArrayRef<Step> views = ArrayRef(path).drop_until(
      [&](const Step &step) { return step.result == gather->getResult(0); });
  if (isa<QuantizeOp>(op) && (!op->hasAttr(kWeightAttr) || !getScale(op)))
    return makeError("it is also cast as another tensor");
  // No path leads back from a whole stack of gathered weights.
  bool isStack = views.empty();
  views = views.drop_front(!isStack);
  if (isStack || op->getBlock() != gather->getBlock() ||
      !llvm::all_of(views, [&](const Step &step) { return isLocal(step); })) {
    later.push_back(op);
    return llvm::Error::success();
  }

  Cast cast{op, llvm::to_vector(views), {link.original.axis, 1}};
  for (const Step &step : views) {
    std::optional<Seam> seam = follow(cast.seam, step, ranks);
    if (!seam)
      return makeError("a reshape divides its shards among several axes");
    cast.seam = *seam;
  }
  int64_t length = typeOf(op->getOperand(0)).getDimSize(cast.seam.axis) /
                   (cast.seam.outer * ranks);
  if (int64_t extent = cast.getExtent(); extent && length % extent != 0)
    return makeError("its shards of {0} cut through its blocks of {1}", length,
                     extent);
  (isa<AmaxOp>(op) ? amaxes : quantizes).push_back(std::move(cast));
  return llvm::Error::success();
}

llvm::Error Gatherer::checkScale(const Cast &cast) const {
  ReadScaleOp read = getRead(cast.op);
  if (cast.getExtent() != BlockShape::kWhole &&
      !getScale(cast.op).getInput().getDefiningOp<AmaxOp>())
    return makeError(read ? "it is divided by layer or expert, and each of "
                            "those has a stored scale; shard another axis"
                          : "a later gather shares its scales among other "
                            "ranks; gather along that axis first");
  ArrayRef<std::string> axes = link.original.meshAxes;
  if (read && read.getSlot().getAmaxAxes() &&
      (axes.empty() || !llvm::all_of(axes, [&](StringRef axis) {
         return read.getSlot().isAmaxReduced(axis);
       })))
    return makeError("each of these ranks has a scale of its own; reduce amax "
                     "over the axes that it is gathered along");
  return llvm::Error::success();
}

/// Whether `op`, on what `first` has rounded, rounds no further.
static bool repeats(Operation *op, QuantizeOp first) {
  if (isa<AmaxOp>(op))
    return llvm::all_of(op->getUsers(), llvm::IsaPred<ScaleOp>);
  auto again = cast<QuantizeOp>(op);
  auto describe = [](QuantizeOp each) {
    ReadScaleOp read = getRead(each);
    return std::tuple(
        getElementTypeOrSelf(each.getInput()), each.getType().getElementType(),
        each.getType().getShape().take_back(2),
        BlockShape::get(each.getBlockAttr()),
        getScale(each)->getAttrDictionary(), read ? read.getSlot() : nullptr);
  };
  return describe(again) == describe(first);
}

llvm::Error Gatherer::analyze() {
  SmallVector<Operation *> casts;
  bool isReadWide = false;
  walkForward(host, gather->getResult(0), [&](OpOperand &use) {
    if (isa<AmaxOp, QuantizeOp>(use.getOwner())) {
      casts.push_back(use.getOwner());
      return WalkResult::skip();
    }
    isReadWide = !onlyMoves(use);
    return isReadWide ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (isReadWide)
    return makeError("something other than an FP8 product reads it, or it is "
                     "divided after it is gathered");
  for (Operation *op : casts)
    if (llvm::Error error = addCast(op))
      return error;
  if (quantizes.empty())
    return makeError("it is not multiplied where it is gathered");
  for (const Cast &cast : quantizes)
    if (llvm::Error error = checkScale(cast))
      return error;

  auto first = cast<QuantizeOp>(quantizes.front().op);
  size_t width = typeOf(gather->getResult(0)).getElementTypeBitWidth() / 8;
  if (quantizes.size() >= width || (!later.empty() && quantizes.size() > 1) ||
      !llvm::all_of(later, [&](Operation *op) { return repeats(op, first); }))
    return makeError("its products need different codes, each made from the "
                     "wide weight; per-tensor scales and square blocks do not");
  return llvm::Error::success();
}

Value Gatherer::buildShard(const Cast &cast) {
  Value shard = gather->getOperand(0);
  Seam seam{link.original.axis, 1};
  for (const Step &step : cast.views) {
    seam = *follow(seam, step, ranks);
    Axes shape(typeOf(step.result).getShape());
    shape[seam.axis] /= ranks;
    Value &next = shards[step.result];
    if (!next && step.is(View::Kind::Transpose)) {
      next = b.transpose(shard, step.view.permutation);
    } else if (!next && step.is(View::Kind::Reshape)) {
      next = b.reshape(shard, shape);
    } else if (!next) {
      Operation *copy = b.clone(*step.result.getDefiningOp());
      copy->setOperand(0, shard);
      next = copy->getResult(0);
      next.setType(typeOf(step.result).clone(shape));
    }
    shard = next;
  }
  return shard;
}

Value Gatherer::gatherAt(Value shard, Seam seam) {
  if (seam.outer == 1)
    return link.gather(shard, seam.axis);
  Axes whole(typeOf(shard).getShape()), split = whole;
  whole[seam.axis] *= ranks;
  split[seam.axis] /= seam.outer;
  split.insert(split.begin() + seam.axis, seam.outer);
  return b.reshape(link.gather(b.reshape(shard, split), seam.axis + 1), whole);
}

Value Gatherer::findAmax(const Cast &cast) {
  Value shard = buildShard(cast);
  return AmaxOp::create(
      b, getScaleType(shard.getType(), cast.getBlock(), b.getF32Type()), shard,
      cast.getBlock());
}

/// Moves what computes a scale to before the gather.
void Gatherer::hoist(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getBlock() != gather->getBlock() ||
      op->isBeforeInBlock(gather))
    return;
  for (Value operand : op->getOperands())
    hoist(operand);
  op->moveBefore(gather);
}

/// The codes and the inverse scales of the whole matrix.
std::pair<Value, Value> Gatherer::quantizeShard(const Cast &cast) {
  ScaleOp whole = getScale(cast.op), scale = whole;
  Value scaleInv = whole.getScaleInv();
  if (cast.getExtent() == BlockShape::kWhole) {
    hoist(whole.getScale());
  } else {
    Value amax = findAmax(cast);
    scale = llvm::cast<ScaleOp>(b.clone(*whole));
    scale.getInputMutable().assign(amax);
    for (Value result : scale.getResults())
      result.setType(typeOf(result).clone(typeOf(amax).getShape()));
    scaleInv = gatherAt(scale.getScaleInv(), cast.seam);
    whole.getScaleInv().replaceAllUsesWith(scaleInv);
  }
  Value shard = buildShard(cast), old = cast.op->getResult(0);
  auto op =
      QuantizeOp::create(b, typeOf(shard).clone(getElementTypeOrSelf(old)),
                         shard, scale.getScale(), cast.getBlock());
  op->setAttr(kWeightAttr, b.getUnitAttr());
  Value codes = gatherAt(op, cast.seam);
  old.replaceAllUsesWith(codes);
  return {codes, scaleInv};
}

Value Gatherer::rewrite() {
  // Even a stored scale may give way to amax, and all ranks must agree on that.
  for (const Cast &cast : amaxes)
    if (cast.getExtent() == BlockShape::kWhole)
      cast.op->getResult(0).replaceAllUsesWith(link.max(findAmax(cast)));
  const Cast &first = quantizes.front();
  auto [codes, scaleInv] = quantizeShard(first);
  for (const Cast &cast : llvm::drop_begin(quantizes))
    quantizeShard(cast);

  Value wide = DequantizeOp::create(b, first.op->getOperand(0).getType(), codes,
                                    scaleInv, first.getBlock());
  for (const Step &step : llvm::reverse(first.views)) {
    RankedTensorType type = typeOf(step.view.source);
    wide =
        step.is(View::Kind::Transpose)
            ? b.transpose(wide, invertPermutationVector(step.view.permutation))
            : b.reshape(b.convert(wide, type.getElementType()),
                        type.getShape());
  }
  return wide;
}

llvm::Expected<Value> fp8::gatherAsCodes(Link &link, const Host &host) {
  Gatherer gatherer(link, host);
  if (llvm::Error error = gatherer.analyze())
    return error;
  return gatherer.rewrite();
}
