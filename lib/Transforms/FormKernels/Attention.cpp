#include "Attention.h"

using namespace mlir;
using namespace mlir::fp8;

/// The scale of `grad`, if the kernel can find the amax that may overrule it.
static ScaleOp findOwnScale(AttentionGradOp grad) {
  auto scale = grad.getDpScale().getDefiningOp<ScaleOp>();
  auto amax = scale && scale.getAmax()
                  ? scale.getAmax().getDefiningOp<AttentionAmaxOp>()
                  : nullptr;
  if (!amax || !scale->hasOneUse() || amax->getBlock() != grad->getBlock() ||
      !(*Scores::get(amax) == *Scores::get(grad)))
    return nullptr;
  bool isUsedLater = llvm::all_of(amax->getUsers(), [&](Operation *user) {
    return user == scale || grad->isBeforeInBlock(
                                grad->getBlock()->findAncestorOpInBlock(*user));
  });
  return isUsedLater ? scale : nullptr;
}

static void outline(Operation *op) {
  auto grad = dyn_cast<AttentionGradOp>(op);
  ScaleOp scale = grad ? findOwnScale(grad) : nullptr;
  SmallVector<Value> operands(op->getOperands()), results(op->getResults());
  unsigned scaleIndex = scale ? grad.getDpScaleMutable().getOperandNumber() : 0;
  if (scale) {
    operands[scaleIndex] = scale.getInput();
    results.push_back(scale.getAmax());
  }
  ImplicitLocOpBuilder b(op->getLoc(), op);
  auto kernel = KernelOp::create(b, ValueRange(results).getTypes(), operands);
  Block *body =
      b.createBlock(&kernel.getRegion(), {}, kernel.getOperandTypes(),
                    SmallVector<Location>(operands.size(), b.getLoc()));
  SmallVector<Value> inner(body->getArguments()), yielded;
  if (scale) {
    SmallVector<Value> shared = inner;
    shared.erase(&shared[scaleIndex - 1], &shared[scaleIndex] + 1);
    Operation *amax = b.clone(*scale.getAmax().getDefiningOp()),
              *own = b.clone(*scale);
    amax->setOperands(shared);
    own->setOperands({inner[scaleIndex], amax->getResult(0)});
    inner[scaleIndex] = own->getResult(0);
    yielded.push_back(amax->getResult(0));
  }
  Operation *copy = b.clone(*op);
  copy->setOperands(inner);
  yielded.insert(yielded.begin(), copy->result_begin(), copy->result_end());
  YieldOp::create(b, yielded);

  op->replaceAllUsesWith(kernel.getResults().take_front(op->getNumResults()));
  op->erase();
  if (!scale)
    return;
  Value amax = scale.getAmax();
  scale.erase();
  amax.replaceAllUsesWith(kernel.getResults().back());
  amax.getDefiningOp()->erase();
}

void fp8::outlineAttention(ModuleOp module, const Host &host) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) {
    if (isa<AttentionOp, AttentionGradOp>(op) && !op->use_empty() &&
        !isa<KernelOp>(op->getParentOp()) && !host.isPartitioned(op))
      ops.push_back(op);
  });
  llvm::for_each(ops, outline);
}
