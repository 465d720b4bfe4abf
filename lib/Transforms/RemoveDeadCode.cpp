// %r:2 = stablehlo.while(%h, %stack) { ... }    // nothing reads %r#1
//   ->
// %r = stablehlo.while(%h) { ... }

#include "fp8/Analysis/Flow.h"
#include "fp8/Analysis/Origin.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_REMOVEDEADCODE
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// Marks what the results and effects of a function need. A loop, a branch or
/// a barrier needs only the values behind those of its results that are needed.
class Liveness {
public:
  Liveness(Operation *function, const Host &host) : host(host) {
    function->walk([&](Operation *op) {
      bool isTerminator = op != function && op == &op->getBlock()->back();
      if (op != function &&
          (isTerminator ? op->getParentOp() == function : host.hasEffects(op)))
        markOp(op);
    });
    while (!work.empty())
      follow(work.pop_back_val());
  }

  bool passesValues(Operation *op) const {
    OpKind kind = host.getKind(op);
    return kind == OpKind::Loop || kind == OpKind::Branch ||
           kind == OpKind::Barrier;
  }

  DenseSet<Operation *> ops;
  DenseSet<Value> values;

private:
  void mark(ValueRange range) {
    for (Value value : range)
      if (values.insert(value).second)
        work.push_back(value);
  }

  void markOp(Operation *op) {
    if (isa<FunctionOpInterface>(op) || !ops.insert(op).second)
      return;
    markOp(op->getParentOp());
    OpKind kind = host.getKind(op);
    if (kind != OpKind::Barrier)
      mark(op->getOperands().drop_back(
          kind == OpKind::Loop ? op->getNumResults() : 0));
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        if (block.empty())
          continue;
        ops.insert(&block.back());
        // After its verdict, a loop's condition may pass on what it carries.
        if (kind == OpKind::Loop && &block != &host.getLoopBody(op))
          mark(block.back().getOperand(0));
        else if (kind != OpKind::Loop && kind != OpKind::Branch)
          mark(block.back().getOperands());
      }
    }
  }

  void follow(Value value) {
    auto [op, i] = getOwnerAndIndex(value);
    markOp(op);
    OpKind kind = host.getKind(op);
    if (kind == OpKind::Barrier)
      mark(op->getOperand(i));
    if (std::optional<unsigned> carry =
            kind == OpKind::Loop ? getCarryNumber(value) : std::nullopt)
      mark({host.getInits(op)[*carry], op->getResult(*carry),
            host.getLoopBody(op).back().getOperand(*carry)});
    if (kind == OpKind::Branch)
      for (Region &region : op->getRegions())
        mark(region.front().back().getOperand(i));
  }

  const Host &host;
  SmallVector<Value> work;
};
} // namespace

void fp8::removeDeadCode(Operation *function, const Host &host) {
  Liveness live(function, host);
  SmallVector<Operation *> dead;
  SmallVector<std::pair<Operation *, BitVector>> shrinking;
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != function && !live.ops.contains(op)) {
      dead.push_back(op);
      return WalkResult::skip();
    }
    if (live.passesValues(op)) {
      BitVector unused;
      for (Value result : op->getResults())
        unused.push_back(!live.values.contains(result));
      if (unused.any())
        shrinking.emplace_back(op, unused);
    }
    return WalkResult::advance();
  });

  // Dead values use each other in cycles, so all links go before anything does.
  for (auto &[op, unused] : shrinking) {
    for (unsigned i : unused.set_bits()) {
      op->getResult(i).dropAllUses();
      for (Region &region : op->getRegions())
        if (region.getNumArguments() > 0)
          region.getArguments().take_back(unused.size())[i].dropAllUses();
    }
  }
  for (Operation *op : dead) {
    op->dropAllUses();
    op->dropAllReferences();
  }
  for (Operation *op : dead)
    op->erase();
  for (auto &[op, unused] : shrinking)
    host.makeBuilder(op)->dropResults(op, unused);
}

namespace {
struct RemoveDeadCode final
    : fp8::impl::WithHost<fp8::impl::RemoveDeadCodeBase<RemoveDeadCode>> {
  void runOnOperation() override {
    const Host *host = getHost();
    if (!host)
      return;
    for (auto function : getOperation().getOps<func::FuncOp>())
      removeDeadCode(function, *host);
  }
};
} // namespace
