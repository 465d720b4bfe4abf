// What a step checks while it runs.

#include "Lower.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/RuntimeVerifiableOpInterface.h"

using namespace mlir;
using namespace mlir::fp8;

static Value getSize(ImplicitLocOpBuilder &b, Value tensor, int64_t axis) {
  return b.createOrFold<tensor::DimOp>(tensor, axis);
}

static void assertEqual(ImplicitLocOpBuilder &b, Value x, Value y,
                        Operation *op) {
  cf::AssertOp::create(
      b, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::eq, x, y),
      ("the inputs' sizes do not agree in " + op->getName().getStringRef())
          .str());
}

/// Axes that one loop runs along must have one size.
static void checkLoopSizes(ImplicitLocOpBuilder &b, linalg::LinalgOp op) {
  SmallVector<Value> sizes(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [axis, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults()))
      if (auto loop = dyn_cast<AffineDimExpr>(index)) {
        Value size = getSize(b, operand.get(), axis);
        if (Value &known = sizes[loop.getPosition()])
          assertEqual(b, known, size, op);
        else
          known = size;
      }
}

/// Whether each axis follows one loop, or is static and has a fixed index.
static bool hasPlainIndices(linalg::LinalgOp op) {
  for (OpOperand &operand : op->getOpOperands())
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      if (!isa<AffineDimExpr>(index) &&
          !(isa<AffineConstantExpr>(index) && ShapedType::isStatic(size)))
        return false;
  return true;
}

static Value countElements(ImplicitLocOpBuilder &b, Value tensor) {
  Value count = arith::ConstantIndexOp::create(b, 1);
  for (int64_t axis : llvm::seq(cast<ShapedType>(tensor.getType()).getRank()))
    count = b.createOrFold<arith::MulIOp>(count, getSize(b, tensor, axis));
  return count;
}

static void checkReshape(ImplicitLocOpBuilder &b, Operation *op) {
  Value source = op->getOperand(0), result = op->getResult(0);
  if (!isa<RankedTensorType>(source.getType()) ||
      !isa<RankedTensorType>(result.getType()))
    return;
  b.setInsertionPointAfter(op);
  Value before = countElements(b, source);
  assertEqual(b, before, countElements(b, result), op);
}

static void checkAsUpstream(ImplicitLocOpBuilder &b, Operation *op) {
  if (auto verifiable = dyn_cast<RuntimeVerifiableOpInterface>(op))
    verifiable.generateRuntimeVerification(
        b, op->getLoc(), [](Operation *op, StringRef cause) {
          return (op->getName().getStringRef() + ": " + cause).str();
        });
}

static void addChecksTo(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    if (!structured.hasDynamicShape())
      return;
    // Upstream's checks are many times larger, but also cover windows.
    if (structured.hasPureTensorSemantics() && hasPlainIndices(structured))
      checkLoopSizes(b, structured);
    else
      checkAsUpstream(b, op);
  } else if (isa<tensor::ExpandShapeOp, tensor::ReshapeOp>(op)) {
    checkReshape(b, op);
  } else if (isa<tensor::CastOp, tensor::ExtractOp, tensor::InsertOp,
                 tensor::ExtractSliceOp, tensor::InsertSliceOp>(op)) {
    checkAsUpstream(b, op);
  }
}

void runner::addChecks(ModuleOp module) {
  SmallVector<Operation *> ops;
  module.walk([&](Operation *op) { ops.push_back(op); });
  for (Operation *op : ops)
    addChecksTo(op);
  module.walk([](cf::AssertOp check) {
    if (auto place = check.getLoc()->findInstanceOf<FileLineColLoc>())
      check.setMsg(llvm::formatv("{0}, at {1}:{2}", check.getMsg(),
                                 place.getFilename().getValue(),
                                 place.getLine())
                       .str());
  });
}

void runner::lowerAssertions(ModuleOp module) {
  ImplicitLocOpBuilder b(module.getLoc(), module.getContext());
  b.setInsertionPointToEnd(module.getBody());
  auto fail = LLVM::LLVMFuncOp::create(
      b, "fp8ModuleFail",
      LLVM::LLVMFunctionType::get(b.getType<LLVM::LLVMVoidType>(),
                                  b.getType<LLVM::LLVMPointerType>()));
  SmallVector<cf::AssertOp> checks;
  module.walk([&](cf::AssertOp check) { checks.push_back(check); });
  for (auto [index, check] : llvm::enumerate(checks)) {
    b.setInsertionPoint(check);
    auto branch = scf::IfOp::create(b, check.getArg(), /*withElseRegion=*/true);
    b.setInsertionPointToStart(branch.elseBlock());
    Value message = LLVM::createGlobalString(
        b.getLoc(), b, "fp8_message_" + std::to_string(index),
        check.getMsg().str() + '\0', LLVM::Linkage::Private);
    LLVM::CallOp::create(b, fail, message);
    check.erase();
  }
}
