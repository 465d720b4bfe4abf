// A function's frame and its control flow.

#include "Emitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

Type getStorageType(Type tensor) {
  Type element = getElementTypeOrSelf(tensor);
  if (element.isF32())
    return element;
  return IntegerType::get(tensor.getContext(),
                          std::max(element.getIntOrFloatBitWidth(), 8u));
}

/// A transcendental function is a chain of ops so long that the processor
/// cannot overlap two steps, so one step takes more registers, where there are
/// enough.
static int64_t getSweepLanes(const KernelSignature &signature, const Isa &isa) {
  bool hasLongChains = llvm::any_of(signature.sweeps, [](const auto &sweep) {
    return llvm::any_of(
        sweep.ops,
        llvm::IsaPred<math::ExpOp, math::ExpM1Op, math::LogOp, math::Log1pOp,
                      math::TanhOp, math::ErfOp, math::ErfcOp>);
  });
  return isa.lanes * (hasLongChains && isa.hasMasks() ? 4 : 2);
}

Emitter::Emitter(ModuleOp module, StringRef name, Function kind,
                 const KernelSignature &signature, const Isa &isa)
    : ImplicitLocOpBuilder(module.getLoc(), module.getContext()),
      signature(signature), isa(isa), sweepLanes(getSweepLanes(signature, isa)),
      i8(getI8Type()), i16(getI16Type()), i32(getI32Type()), i64(getI64Type()),
      f32(getF32Type()), f64(getF64Type()) {
  Type pointer = LLVM::LLVMPointerType::get(getContext());
  FunctionType type =
      kind == Function::Begin
          ? getFunctionType({pointer, pointer, i64}, i64)
          : getFunctionType({pointer, pointer, i64, i64, pointer}, {});
  setInsertionPointToEnd(module.getBody());
  function = func::FuncOp::create(*this, name, type);
  setInsertionPointToStart(function.addEntryBlock());
  if (kind == Function::Task)
    function.setArgAttr(4, LLVM::LLVMDialect::getNoAliasAttrName(),
                        getUnitAttr());

  for (auto [i, buffer] : llvm::enumerate(signature.buffers))
    buffers.emplace_back(
        wrap(LLVM::LoadOp::create(
            *this, pointer,
            LLVM::GEPOp::create(*this, pointer, pointer,
                                function.getArgument(0),
                                ArrayRef<LLVM::GEPArg>{int32_t(i)}))),
        getStorageType(buffer.getType()));
  Pointer values(wrap(function.getArgument(1)), i64);
  for (int64_t i : llvm::seq<int64_t>(signature.sizes.size()))
    sizes.push_back((values + i).load());
  allSizes = sizes;
  for (auto [value, buffer] : llvm::zip_equal(signature.buffers, buffers)) {
    KernelOp::Part part = signature.getPart(value);
    if (part.index == 0)
      continue;
    Expr offset = getLength(value, part.axis) / part.count * part.index;
    bool isLast = part.axis == typeOf(value).getRank() - 1;
    buffer = buffer + (isLast ? offset : offset * getLength(value, -1));
  }
  allBuffers = buffers;
}

Expr Emitter::getLength(Value buffer, int64_t axis) {
  const KernelSignature::Shape &shape = signature.shapes.at(buffer);
  axis += axis < 0 ? int64_t(shape.size()) : 0;
  if (axis < 0)
    return index(1);
  auto [size, block, unit] = shape[axis];
  if (int64_t span = shape[axis].getSpan(); unit)
    return (span ? countGroupTiles(span) : allSizes[signature.groupsSize] + 1) *
           unit;
  KernelOp::Part part = signature.getPart(buffer);
  return (block ? ceilDiv(allSizes[size], block) : index(1)) *
         (part.axis == axis ? part.count : 1);
}

Expr Emitter::constant(Type type, int64_t value) {
  Type element = getElementTypeOrSelf(type);
  TypedAttr attr =
      element.isInteger()
          ? TypedAttr(getIntegerAttr(
                element, APInt(element.getIntOrFloatBitWidth(), value,
                               /*isSigned=*/false, /*implicitTrunc=*/true)))
          : getFloatAttr(element, double(value));
  if (auto vector = dyn_cast<VectorType>(type))
    attr = DenseElementsAttr::get(vector, Attribute(attr));
  return wrap(arith::ConstantOp::create(*this, attr));
}

Expr Emitter::zeros(Type element, int64_t lanes) {
  return constant(VectorType::get(lanes, element), 0);
}

Expr Emitter::real(float value, int64_t lanes) {
  return wrap(arith::ConstantOp::create(*this, getF32FloatAttr(value)))
      .splat(lanes);
}

Expr Emitter::callIntrinsic(StringRef name, Type result, ValueRange operands) {
  return wrap(LLVM::CallIntrinsicOp::create(*this, result, getStringAttr(name),
                                            operands)
                  .getResult(0));
}

Expr Emitter::getSize(char name) {
  for (auto [size, value] : llvm::zip_equal(signature.sizes, sizes))
    if (size.name == name)
      return value;
  assert(name == 'B' && "only the batch axis is optional");
  return index(1);
}

Pointer Emitter::getOutput(Value value) {
  for (size_t i = signature.numInputs; i < buffers.size(); ++i)
    if (signature.buffers[i] == value)
      return buffers[i];
  return {};
}

Pointer Emitter::getInput(Value argument) {
  return buffers[cast<BlockArgument>(argument).getArgNumber()];
}

Expr Emitter::isSecondRun() {
  Pointer values(wrap(function.getArgument(1)), i64);
  return (values + int64_t(sizes.size())).load() > 0;
}

Expr Emitter::getSeenAmax(ScaleOp scale) {
  // Other tasks of the first run are still writing the output.
  return select(isSecondRun(), getOutput(scale.getAmax()),
                variable(real(-1, 0)))
      .load();
}

Pointer Emitter::allocate(Type element, int64_t count) {
  // Emitted at the entry, so that the memory outlives the current region.
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  Pointer start = Pointer(wrap(function.getArgument(4)), i8) + scratchBytes;
  scratchBytes +=
      llvm::alignTo(count * element.getIntOrFloatBitWidth() / 8, 64);
  return start.as(element);
}

Pointer Emitter::reserveStack(Type type) {
  InsertionGuard guard(*this);
  setInsertionPointToStart(&function.front());
  Type pointer = LLVM::LLVMPointerType::get(getContext());
  return {wrap(LLVM::AllocaOp::create(*this, pointer, type, index(1),
                                      /*alignment=*/64)),
          type};
}

Pointer Emitter::variable(Expr initial) {
  Pointer slot = reserveStack(initial.getType());
  slot.store(initial);
  return slot;
}

void Emitter::loop(Operand first, Operand end, int64_t step,
                   function_ref<void(Expr)> body) {
  Value lower = index(first), upper = index(end), stride = index(step);
  auto op = scf::ForOp::create(*this, lower, upper, stride);
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  body(wrap(op.getInductionVar()));
}

void Emitter::loopVectors(Expr end, int64_t lanes,
                          function_ref<void(Expr, Span)> body) {
  Expr rest = end % lanes;
  Expr whole = end - rest;
  loop(0, whole, lanes, [&](Expr i) { body(i, lanes); });
  when(rest > 0, [&] { body(whole, {lanes, rest}); });
}

void Emitter::loopCompactly(Expr end, int64_t lanes,
                            function_ref<void(Expr, Span)> body) {
  if (!isa.hasMasks())
    return loopVectors(end, lanes, body);
  loop(0, end, lanes, [&](Expr i) { body(i, {lanes, min(end - i, lanes)}); });
}

void Emitter::when(Expr condition, function_ref<void()> onTrue,
                   function_ref<void()> onFalse) {
  auto op = scf::IfOp::create(*this, Value(condition),
                              /*withElseRegion=*/bool(onFalse));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  onTrue();
  if (!onFalse)
    return;
  setInsertionPointToStart(op.elseBlock());
  onFalse();
}

void Emitter::finish(ValueRange results) {
  func::ReturnOp::create(*this, results);
}

} // namespace mlir::fp8::cpu
