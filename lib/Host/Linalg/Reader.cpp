// Reads linalg on tensors, once it is normalized.

#include "../Constants.h"
#include "Builder.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using linalg::LinalgOp;

namespace {
class Reader final : public Host {
  std::unique_ptr<HostBuilder> makeBuilder(Operation *before) const override {
    return std::make_unique<lin::Builder>(before);
  }
  LogicalResult normalize(ModuleOp module) const override {
    return lin::normalize(module);
  }
  OpKind getKind(Operation *op) const override;
  SmallVector<Value> getInputs(Operation *op) const override;
  bool hasEffects(Operation *op) const override;
  std::optional<Contraction> getContraction(Operation *op) const override;
  std::optional<View> getView(Value value) const override;
  std::optional<Pointwise> getPointwise(Value value) const override {
    return readPointwise(value);
  }
  std::optional<Reduction> getReduction(Value value) const override {
    return readReduction(value);
  }
  Value getReshaped(Value value) const override;
  std::optional<int64_t> getFixedStart(Value value) const override;
  DenseElementsAttr getConstant(Value value) const override;
  Block &getLoopBody(Operation *loop) const override {
    return loop->getRegions().back().front();
  }
  std::optional<int64_t> getTripCount(Operation *loop) const override;
  std::optional<std::pair<Value, Value>>
  getStackedEntry(OpResult result) const override;

  // A linalg module is the program of one device, and has no scopes but
  // recipe attributes.
  Devices getDevices(ModuleOp module) const override { return {}; }
  bool isPartitioned(Operation *op) const override { return false; }
  SmallVector<std::string> takeScopes(Operation *op) const override {
    return {};
  }
  FlatSymbolRefAttr getInlinable(Operation *op) const override {
    auto call = dyn_cast<func::CallOp>(op);
    return call && !call.getNoInline() ? call.getCalleeAttr() : nullptr;
  }
};
} // namespace

const Host &lin::getHost() {
  static const Reader reader;
  return reader;
}

void lin::registerDialects(DialectRegistry &registry) {
  registerTmTensor(registry);
  registry.addExtension(+[](MLIRContext *context, FP8Dialect *) {
    context->loadDialect<bufferization::BufferizationDialect,
                         linalg::LinalgDialect, LLVM::LLVMDialect,
                         scf::SCFDialect>();
  });
}

/// Whether no input is transposed.
static bool keepsAxes(LinalgOp op) {
  return llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
    std::optional<Axes> axes = getResultAxes(op, operand);
    if (axes)
      llvm::erase(*axes, kNoAxis);
    return axes && llvm::is_sorted(*axes);
  });
}

static OpKind getStructuredKind(LinalgOp op) {
  if (op.getNumReductionLoops() > 0)
    return isMultiplyAdd(op) ? OpKind::Other : OpKind::Reduce;
  for (auto read : op.getBlock()->getOps<tensor::ExtractOp>())
    if (!read.getIndices().empty())
      return OpKind::Lookup;
  if (std::optional<Copy> copy = readCopy(op->getResult(0)))
    return int64_t(copy->axes.size() - llvm::count(copy->axes, kNoAxis)) <
                   typeOf(op->getResult(0)).getRank()
               ? OpKind::Broadcast
               : OpKind::Other;
  if (isa<linalg::FillOp>(op))
    return OpKind::Broadcast;
  if (op.getNumDpsInputs() == 0 || !keepsAxes(op))
    return OpKind::Other;
  return isa_and_present<math::ExpOp>(getYielded(op)) ? OpKind::Exponential
                                                      : OpKind::Elementwise;
}

OpKind Reader::getKind(Operation *op) const {
  if (LinalgOp structured = asStructured(op))
    return getStructuredKind(structured);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return llvm::equal(loop.getConditionOp().getArgs(),
                       loop.getBeforeArguments())
               ? OpKind::Loop
               : OpKind::Other;
  if (isa<scf::ForOp>(op))
    return OpKind::Loop;
  if (isa<scf::IfOp, scf::IndexSwitchOp>(op))
    return op->getRegions().back().empty() ? OpKind::Other : OpKind::Branch;
  if (isa<tensor::GatherOp, tensor::ScatterOp>(op))
    return OpKind::Lookup;
  if (isa<tensor::SplatOp>(op))
    return OpKind::Broadcast;
  if (!op->hasTrait<OpTrait::Elementwise>())
    return OpKind::Other;
  return isa<math::ExpOp>(op) ? OpKind::Exponential : OpKind::Elementwise;
}

SmallVector<Value> Reader::getInputs(Operation *op) const {
  if (isa<tensor::EmptyOp, tensor::DimOp>(op))
    return {};
  SmallVector<Value> inputs;
  LinalgOp structured = asStructured(op);
  for (OpOperand &operand : op->getOpOperands())
    if (!structured || structured.isDpsInput(&operand) ||
        structured.payloadUsesValueFromOperand(&operand))
      inputs.push_back(operand.get());
  visitUsedValuesDefinedAbove(
      op->getRegions(), [&](OpOperand *use) { inputs.push_back(use->get()); });
  return inputs;
}

bool Reader::hasEffects(Operation *op) const {
  if (auto effects = dyn_cast<MemoryEffectOpInterface>(op))
    return !effects.hasNoEffect();
  return !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>();
}

std::optional<Contraction> Reader::getContraction(Operation *op) const {
  LinalgOp structured = asStructured(op);
  if (!structured || !isMultiplyAdd(structured))
    return std::nullopt;
  std::optional<Einsum> einsum = Einsum::read(structured);
  Contraction dot = einsum ? einsum->getAxes() : Contraction();
  dot.op = op;
  if (hasEncoding(op))
    dot.unsupported = "a product of tensors with an encoding";
  else if (!einsum)
    dot.unsupported = getLoops(structured, op->getOpOperand(0))
                          ? "a product in which one tensor alone has an axis"
                          : kConvolution.data();
  else if (einsum->getOrder() != einsum->loops[2] ||
           !startsAtZero(op->getOperand(2)))
    dot.unsupported = "a product that fp8-normalize has not seen";
  return dot;
}

Value Reader::getReshaped(Value value) const {
  Operation *op = value.getDefiningOp();
  if (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp,
                      tensor::ReshapeOp, tensor::CastOp>(op))
    return isa<RankedTensorType>(value.getType()) &&
                   isa<RankedTensorType>(op->getOperand(0).getType())
               ? op->getOperand(0)
               : nullptr;
  std::optional<Copy> copy = readCopy(value);
  if (!copy)
    return nullptr;
  llvm::erase(copy->axes, kNoAxis);
  for (auto [axis, size] : llvm::enumerate(typeOf(value).getShape()))
    if (size != 1 && !llvm::is_contained(copy->axes, int64_t(axis)))
      return nullptr;
  return llvm::is_sorted(copy->axes) ? copy->source : nullptr;
}

std::optional<View> Reader::getView(Value value) const {
  using Kind = View::Kind;
  auto to = dyn_cast<RankedTensorType>(value.getType());
  if (!to || !value.getDefiningOp())
    return std::nullopt;
  if (Value source = getConverted(value))
    return View{Kind::Convert, source};
  if (Value source = getReshaped(value))
    return to.hasStaticShape() && typeOf(source).hasStaticShape()
               ? std::optional(View{Kind::Reshape, source})
               : std::nullopt;
  if (std::optional<Copy> copy = readCopy(value)) {
    if (int64_t(copy->axes.size()) != to.getRank() ||
        !isPermutationVector(copy->axes))
      return std::nullopt;
    Axes permutation(invertPermutationVector(copy->axes));
    if (applyPermutation(typeOf(copy->source).getShape(), permutation) !=
        to.getShape())
      return std::nullopt;
    return View{Kind::Transpose, copy->source, permutation};
  }
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  if (slice && takesEntries(slice, slice.getSource()) &&
      to.getRank() == slice.getSourceType().getRank() &&
      to.getDimSize(0) == 1 && !getFixedStart(value))
    if (auto index = dyn_cast<Value>(slice.getMixedOffsets().front()))
      return View{Kind::Index, slice.getSource(), {}, index};
  return std::nullopt;
}

std::optional<int64_t> Reader::getFixedStart(Value value) const {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  if (!slice || !takesEntries(slice, slice.getSource()) ||
      slice.getType().getRank() != slice.getSourceType().getRank())
    return std::nullopt;
  std::optional<int64_t> start =
      getConstantIntValue(slice.getMixedOffsets().front());
  return start && *start >= 0 &&
                 *start <= slice.getSourceType().getDimSize(0) -
                               slice.getType().getDimSize(0)
             ? start
             : std::nullopt;
}

DenseElementsAttr Reader::getConstant(Value value) const {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (!type || !type.hasStaticShape())
    return nullptr;
  if (TypedAttr splat = getSplat(value))
    return DenseElementsAttr::get(type, Attribute(splat));
  Attribute constant;
  matchPattern(value, m_Constant(&constant));
  return readElements(constant);
}

std::optional<int64_t> Reader::getTripCount(Operation *op) const {
  auto loop = dyn_cast<scf::ForOp>(op);
  std::optional<APInt> count = loop ? loop.getStaticTripCount() : std::nullopt;
  return count ? count->trySExtValue() : std::nullopt;
}

/// The value of an index in iteration `t` of `loop`, if it is linear in `t`.
static std::optional<int64_t> evaluate(Value index, scf::ForOp loop, int64_t t,
                                       int depth = 8) {
  if (std::optional<int64_t> constant = getConstantIntValue(index))
    return llvm::isInt<31>(*constant) ? constant : std::nullopt;
  auto follow = [&](Value operand) {
    return depth > 0 ? evaluate(operand, loop, t, depth - 1) : std::nullopt;
  };
  if (index == loop.getInductionVar()) {
    auto start = follow(loop.getLowerBound()), step = follow(loop.getStep());
    return start && step ? std::optional(*start + t * *step) : std::nullopt;
  }
  Operation *op = index.getDefiningOp();
  if (isa_and_present<arith::IndexCastOp>(op))
    return follow(op->getOperand(0));
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return std::nullopt;
  auto a = follow(op->getOperand(0)), b = follow(op->getOperand(1));
  if (!a || !b)
    return std::nullopt;
  return isa<arith::AddIOp>(op) ? *a + *b : *a - *b;
}

std::optional<std::pair<Value, Value>>
Reader::getStackedEntry(OpResult result) const {
  auto loop = dyn_cast<scf::ForOp>(result.getOwner());
  if (!loop)
    return std::nullopt;
  Value stack = loop.getRegionIterArg(result.getResultNumber());
  auto write = loop.getYieldedValues()[result.getResultNumber()]
                   .getDefiningOp<tensor::InsertSliceOp>();
  if (!write || write.getDest() != stack || !stack.hasOneUse() ||
      !takesEntries(write, stack) || write.getStaticSize(0) != 1 ||
      write.getSourceType().getRank() != typeOf(stack).getRank())
    return std::nullopt;
  auto index = dyn_cast<Value>(write.getMixedOffsets().front());
  int64_t last = typeOf(stack).getDimSize(0) - 1;
  if (!index || getTripCount(loop) != last + 1)
    return std::nullopt;
  auto start = evaluate(index, loop, 0), end = evaluate(index, loop, last);
  if (!(start == 0 && end == last) && !(start == last && end == 0))
    return std::nullopt;
  return std::pair<Value, Value>(write.getSource(), index);
}
