#include "Update.h"
#include "fp8/Analysis/Flow.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// Whether the step says itself how `gradient` is laid out, as it does on a
/// mesh with explicit axes. To partition it would then only add a gather.
static bool isConstrained(const Host &host, Value gradient) {
  bool found = false;
  walkForward(host, gradient, [&](OpOperand &use) {
    Operation *op = use.getOwner();
    if (op->getNumResults() != 1)
      return WalkResult::skip();
    found |= bool(Lineage::getCopied(host, op->getResult(0)));
    return host.getPointwise(op->getResult(0)) ? WalkResult::advance()
                                               : WalkResult::skip();
  });
  return found;
}

/// Gives the present users of `wide` the values of what `make` returns.
static void replaceByLoad(HostBuilder &b, Value wide,
                          function_ref<Stored()> make, StoredValues &stored) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(wide.getUses()));
  Stored narrow = make();
  Value loaded = load(b, narrow);
  stored[loaded] = narrow;
  loaded = b.convert(loaded, getElementTypeOrSelf(wide));
  for (OpOperand *use : uses)
    use->set(loaded);
}

/// Makes the loop carry `sum` as codes, and leaves `b` after it.
static void narrowCarry(HostBuilder &b, const Host &host, OpResult sum,
                        Layers layers, StoredValues &stored) {
  Operation *loop = sum.getOwner();
  unsigned i = sum.getResultNumber();
  Block &body = host.getLoopBody(loop);
  Value current = host.getCarried(loop)[i], init = host.getInits(loop)[i];
  // XLA on the CPU widens 8-bit floats to move them, and moves bytes as they
  // are.
  Type codes = b.getType<Float8E4M3FNType>();
  auto toCarry = [&](Value wide) -> SmallVector<Value> {
    Stored narrow = quantize(b, wide, layers);
    return {b.bitcast(narrow.values, b.getI8Type()), narrow.scaleInv};
  };
  auto fromCarry = [&](ValueRange carry) {
    return Stored{b.bitcast(carry[0], codes), carry[1]};
  };

  b.setInsertionPoint(loop);
  SmallVector<Value> inits =
      Lineage::getNumber(host, init) == 0
          ? SmallVector<Value>{b.zeros(layers.shape, b.getI8Type()),
                               b.zeros(layers.getLeading(), b.getF32Type())}
          : toCarry(init);
  ValueRange results = b.addCarries(loop, inits, [&](ValueRange carry) {
    SmallVector<Value> next = toCarry(body.back().getOperand(i));
    b.setInsertionPointToStart(&body);
    replaceByLoad(b, current, [&] { return fromCarry(carry); }, stored);
    return next;
  });
  replaceByLoad(
      b, results.front().getDefiningOp()->getResult(i),
      [&] { return fromCarry(results); }, stored);
}

/// `sum`, or what it becomes once the devices have added their terms of it.
/// Null if it is first added to something else.
static Value findReduced(const Host &host, Value sum) {
  while (isUnreduced(sum)) {
    Operation *user = sum.hasOneUse() ? *sum.user_begin() : nullptr;
    if (!user || user->getNumResults() != 1 ||
        Lineage::getCopied(host, user->getResult(0)) != sum)
      return nullptr;
    sum = user->getResult(0);
  }
  return sum;
}

void fp8::roundGradient(HostBuilder &b, const Host &host,
                        const Parameter &parameter, int64_t layerAxes,
                        const GradientPlacement &placements,
                        StoredValues &stored) {
  Block *entry = parameter.weight.argument.getOwner();
  for (Value sum : findGradientSums(host, parameter)) {
    if (!(sum = findReduced(host, sum)))
      continue;
    // One that was reduced as FP8 is rounded already.
    if (findWhole(host, sum).getDefiningOp<DequantizeOp>() ||
        !isa<Float32Type, BFloat16Type, Float16Type>(getElementTypeOrSelf(sum)))
      continue;
    Layers layers{typeOf(sum).getShape(), layerAxes};
    if (sumsMicroBatches(host, sum)) {
      narrowCarry(b, host, cast<OpResult>(sum), layers, stored);
      // Any other sum may have been a result of the loop that is now gone.
      return;
    }
    b.setInsertionPointAfterValue(sum);
    const std::optional<Placement> &placement =
        isConstrained(host, sum) ? placements.whole : placements.part;
    auto place = [&](Value x) {
      return placement && sum.getParentBlock() == entry
                 ? placement->constrain(b, x)
                 : x;
    };
    auto round = [&] {
      Stored narrow = quantize(b, place(sum), layers);
      // Or the host keeps the wide gradient, and rounds it for each user.
      narrow.values = place(b.barrier(place(narrow.values)).front());
      return narrow;
    };
    replaceByLoad(b, sum, round, stored);
  }
}
