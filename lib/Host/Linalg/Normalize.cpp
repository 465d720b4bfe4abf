// Brings a linalg module into the forms that the reader describes.

#include "Builder.h"
#include "fp8/Host/Globals.h"
#include "fp8/Host/Names.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using linalg::LinalgOp;

static void normalizeSlice(tensor::ExtractSliceOp op) {
  if (op.getType().getRank() == op.getSourceType().getRank() ||
      !takesEntries(op, op.getSource()))
    return;
  lin::Builder b(op);
  Value entries =
      tensor::ExtractSliceOp::create(b, op.getSource(), op.getMixedOffsets(),
                                     op.getMixedSizes(), op.getMixedStrides());
  op.replaceAllUsesWith(b.reshape(entries, op.getType().getShape()));
  op.erase();
}

static void normalizeSlice(tensor::InsertSliceOp op) {
  if (takesEntries(op, op.getDest()))
    op.getSourceMutable().set(
        lin::Builder(op).reshape(op.getSource(), op.getStaticSizes()));
}

/// A value that is asked for its size could be neither replaced nor fused.
static void resolve(tensor::DimOp op) {
  std::optional<int64_t> axis = op.getConstantIndex();
  if (!axis || size_t(*axis) >= shapeOf(op.getSource()).size())
    return;
  lin::Builder b(op);
  if (OpFoldResult size = b.findDim(op.getSource(), *axis)) {
    op.replaceAllUsesWith(
        getValueOrCreateConstantIndexOp(b, op.getLoc(), size));
    op.erase();
  }
}

/// With dynamic sizes, torch-mlir writes a broadcast as a lookup at the loops'
/// own indices.
static void normalizeLookup(linalg::GenericOp op) {
  auto read = dyn_cast_if_present<tensor::ExtractOp>(getYielded(op));
  if (!read || op->getNumOperands() != 1 || op.getNumReductionLoops() > 0 ||
      op->isAncestor(read.getTensor().getParentBlock()->getParentOp()) ||
      !llvm::all_of(*op.getBody(), [](Operation &inner) {
        return isa<linalg::IndexOp, tensor::ExtractOp, linalg::YieldOp>(inner);
      }))
    return;
  std::optional<Axes> loops = getLoops(op, op->getOpOperand(0));
  if (!loops)
    return;
  Access source{read.getTensor(), {}};
  for (auto [index, size] :
       llvm::zip_equal(read.getIndices(), shapeOf(source.value))) {
    auto loop = index.getDefiningOp<linalg::IndexOp>();
    if (size == 1 && isZeroInteger(index))
      source.loops.push_back(kNoAxis);
    // A lookup may also read just a part, which an input cannot.
    else if (loop && ShapedType::isStatic(size) &&
             op.getStaticLoopRanges()[loop.getDim()] == size)
      source.loops.push_back(loop.getDim());
    else
      return;
  }
  op->replaceAllUsesWith(
      lin::Builder(op).generic(source, Access{op->getOperand(0), *loops},
                               [](ImplicitLocOpBuilder &, ValueRange in) {
                                 return SmallVector<Value>{in[0]};
                               }));
  op.erase();
}

/// Attention is found by the exponential in it.
static void decompose(linalg::SoftmaxOp op) {
  OpBuilder b(op);
  if (!op.hasPureTensorSemantics())
    return;
  if (FailureOr<SmallVector<Value>> results = op.decomposeOperation(b);
      succeeded(results)) {
    op->replaceAllUsesWith(*results);
    op.erase();
  }
}

static LogicalResult normalizeOp(Operation *op) {
  if (auto structured = dyn_cast<LinalgOp>(op);
      structured && !structured.hasPureTensorSemantics() &&
      linalg::isaContractionOpInterface(structured))
    return op->emitError("expected linalg on tensors, but this product is on "
                         "buffers; run fp8-opt before bufferization");
  if (auto read = dyn_cast<tensor::ExtractSliceOp>(op))
    normalizeSlice(read);
  else if (auto write = dyn_cast<tensor::InsertSliceOp>(op))
    normalizeSlice(write);
  else if (auto dim = dyn_cast<tensor::DimOp>(op))
    resolve(dim);
  else if (auto generic = dyn_cast<linalg::GenericOp>(op);
           generic && asStructured(op))
    normalizeLookup(generic);
  else if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    decompose(softmax);
  return success();
}

LogicalResult lin::normalize(ModuleOp module) {
  module->setAttr(kHostAttr, StringAttr::get(module.getContext(), kHostName));
  normalizeGlobals(module, getHost());
  bool hadTmTensor = false;
  WalkResult result = module.walk([&](Operation *op) -> WalkResult {
    if (op->getName().getDialectNamespace() != "tm_tensor")
      return normalizeOp(op);
    hadTmTensor = true;
    return op->getName().stripDialect() == "yield" ? success()
                                                   : lowerTmTensor(op);
  });
  // Nothing has checked the types of those ops.
  if (result.wasInterrupted() || (hadTmTensor && failed(verify(module))))
    return failure();

  SmallVector<LinalgOp> products;
  module.walk([&](Operation *op) {
    if (LinalgOp structured = asStructured(op);
        structured && isMultiplyAdd(structured))
      products.push_back(structured);
  });
  llvm::for_each(products, normalizeProduct);
  return takeNames(module);
}
