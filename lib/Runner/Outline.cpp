#include "Lower.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fp8;

/// Makes the loop that most operands are contiguous along the innermost, so
/// that LLVM can vectorize it. Sums keep their order.
static void orderLoops(RewriterBase &rewriter, linalg::GenericOp op) {
  SmallVector<unsigned> votes(op.getNumLoops());
  for (AffineMap map : op.getIndexingMapsArray())
    if (map.getNumResults() > 0)
      if (auto loop = dyn_cast<AffineDimExpr>(map.getResults().back()))
        ++votes[loop.getPosition()];
  if (votes.empty())
    return;
  unsigned best = llvm::max_element(votes) - votes.begin();
  if (votes[best] == votes.back() ||
      !linalg::isParallelIterator(op.getIteratorTypesArray()[best]))
    return;
  auto order = llvm::to_vector(llvm::seq(op.getNumLoops()));
  std::rotate(order.begin() + best, order.begin() + best + 1, order.end());
  (void)linalg::interchangeGenericOp(rewriter, op, order);
}

static void outline(RewriterBase &rewriter, Operation *op, ModuleOp module,
                    size_t index) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  SmallVector<Value> constants, arguments;
  for (Value value : used)
    (matchPattern(value, m_Constant()) ? constants : arguments)
        .push_back(value);

  Location loc = op->getLoc();
  rewriter.setInsertionPointToEnd(module.getBody());
  auto function = func::FuncOp::create(
      rewriter, loc, "fp8_op_" + std::to_string(index),
      rewriter.getFunctionType(ValueRange(arguments).getTypes(), {}));
  function.setPrivate();
  function.setNoInline(true);
  rewriter.setInsertionPointToStart(function.addEntryBlock());
  IRMapping mapping;
  mapping.map(arguments, function.getArguments());
  for (Value constant : constants)
    rewriter.clone(*constant.getDefiningOp(), mapping);
  rewriter.clone(*op, mapping);
  func::ReturnOp::create(rewriter, loc);
  rewriter.setInsertionPoint(op);
  rewriter.replaceOpWithNewOp<func::CallOp>(op, function, arguments);
}

void runner::outlineLinalgOps(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  // A strided memref.copy would call MLIR's runner library.
  module.walk([&](memref::CopyOp copy) {
    rewriter.setInsertionPoint(copy);
    if (isa<MemRefType>(copy.getSource().getType()) &&
        isa<MemRefType>(copy.getTarget().getType())) {
      linalg::makeMemRefCopyOp(rewriter, copy.getLoc(), copy.getSource(),
                               copy.getTarget());
      rewriter.eraseOp(copy);
    }
  });
  SmallVector<Operation *> ops;
  module.walk<WalkOrder::PreOrder>([&](linalg::LinalgOp op) {
    ops.push_back(op);
    return WalkResult::skip();
  });
  for (auto [index, op] : llvm::enumerate(ops)) {
    if (auto generic = dyn_cast<linalg::GenericOp>(op))
      orderLoops(rewriter, generic);
    outline(rewriter, op, module, index);
  }
}
