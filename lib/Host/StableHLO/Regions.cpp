// Builds and changes StableHLO ops that have regions.

#include "../Rebuild.h"
#include "StableHLO.h"

using namespace mlir;
using namespace mlir::fp8;

void hlo::Builder::fillWith(Region &region, StringRef name, Type element) {
  InsertionGuard guard(*this);
  Type scalar = RankedTensorType::get({}, element);
  Block *body =
      createBlock(&region, {}, {scalar, scalar}, {getLoc(), getLoc()});
  make("return", {}, makeValue(name, scalar, body->getArguments()));
}

/// XLA on the CPU keeps the whole operand of a reduction in memory, unless the
/// reduction has several.
SmallVector<Value> hlo::Builder::reduceMaxTogether(ValueRange xs,
                                                   ArrayRef<int64_t> axes) {
  SmallVector<Value> operands(xs);
  size_t count = xs.size();
  Axes shape;
  for (auto [axis, size] : llvm::enumerate(typeOf(xs.front()).getShape()))
    if (!llvm::is_contained(axes, int64_t(axis)))
      shape.push_back(size);
  Value zero = zeros({}, getI32Type());
  operands.append(count, zero);
  Operation *op =
      make("reduce", SmallVector<Type>(count, typeOf(zero).clone(shape)),
           operands, integers("dimensions", axes), /*regions=*/1);

  InsertionGuard guard(*this);
  Block *body = createBlock(&op->getRegion(0), {},
                            SmallVector<Type>(2 * count, zero.getType()),
                            SmallVector<Location>(2 * count, getLoc()));
  SmallVector<Value> larger;
  for (size_t i : llvm::seq(count))
    larger.push_back(max(body->getArgument(i), body->getArgument(count + i)));
  make("return", {}, larger);
  return op->getResults();
}

SmallVector<Value> hlo::Builder::barrier(ValueRange xs) {
  if (xs.empty())
    return {};
  return make("optimization_barrier", xs.getTypes(), xs)->getResults();
}

Value hlo::Builder::maxOverReplicas(Value x, int64_t replicas) {
  auto groups =
      DenseElementsAttr::get(RankedTensorType::get({1, replicas}, getI64Type()),
                             ArrayRef(llvm::to_vector(llvm::seq(replicas))));
  Operation *op = make("all_reduce", x.getType(), x,
                       {{"replica_groups", groups}}, /*regions=*/1);
  fillWith(op->getRegion(0), "maximum", getI32Type());
  return op->getResult(0);
}

Value hlo::Builder::choose(Value condition, function_ref<Value()> ifTrue,
                           function_ref<Value()> ifFalse) {
  Operation *op = make("if", getNoneType(), condition, {}, /*regions=*/2);
  for (auto [region, body] :
       llvm::zip_equal(op->getRegions(), std::array{ifTrue, ifFalse})) {
    InsertionGuard guard(*this);
    createBlock(&region);
    Value result = body();
    make("return", {}, result);
    op->getResult(0).setType(result.getType());
  }
  return op->getResult(0);
}

ValueRange
hlo::Builder::addCarries(Operation *op, ValueRange inits,
                         function_ref<SmallVector<Value>(ValueRange)> next) {
  appendOperands(op, inits);
  for (Region &region : op->getRegions())
    for (Type type : inits.getTypes())
      region.addArgument(type, getLoc());
  Block &body = getHost().getLoopBody(op);
  setInsertionPoint(&body.back());
  appendOperands(&body.back(),
                 next(body.getArguments().take_back(inits.size())));
  return appendResults(*this, op, inits.getTypes());
}

Value hlo::Builder::addResult(Operation *op,
                              function_ref<Value(Block &)> yield) {
  return addBranchResult(*this, op, yield);
}

void hlo::Builder::appendSharding(Operation *op, StringRef attribute,
                                  StringRef axes) {
  std::string text = getText(op, attribute);
  StringRef others =
      StringRef(text).split("<[").second.rsplit("]>").first.trim();
  NamedAttribute shardings = parsed(
      attribute,
      llvm::formatv(
          "#sdy.sharding_per_value<[{0}{1}<@{2}, [{3}]>]>", others,
          others.empty() ? "" : ", ",
          findMesh(op)->getAttrOfType<StringAttr>("sym_name").strref(), axes));
  op->setAttr(attribute, shardings.getValue());
}

Value hlo::Builder::addWholeOperand(Operation *op, Value value) {
  SmallVector<StringRef> whole(cast<ShapedType>(value.getType()).getRank(),
                               "{}");
  appendSharding(op, "in_shardings", llvm::join(whole, ", "));
  appendOperands(op, value);
  return op->getRegion(0).addArgument(value.getType(), getLoc());
}

Value hlo::Builder::gatherResult(Operation *op, function_ref<Value()> yield) {
  Operation *terminator = &op->getRegion(0).front().back();
  setInsertionPoint(terminator);
  Value vector = yield();
  auto type = cast<RankedTensorType>(vector.getType());
  appendOperands(terminator,
                 reshape(vector, ArrayRef<int64_t>{1, type.getDimSize(0)}));

  auto manual = parseMeshAxes(getText(op, "manual_axes"));
  SmallVector<std::string> names;
  int64_t devices = 1;
  for (auto &[name, size] : parseMeshAxes(getText(findMesh(op), "mesh"))) {
    if (!llvm::is_contained(llvm::make_first_range(manual), name))
      continue;
    names.push_back(quote(name));
    devices *= size;
  }
  appendSharding(op, "out_shardings", "{" + llvm::join(names, ", ") + "}, {}");
  return appendResults(*this, op, type.clone({devices, type.getDimSize(0)}))
      .front();
}

void hlo::Builder::dropResults(Operation *op, const BitVector &unused) {
  OpKind kind = getHost().getKind(op);
  if (kind != OpKind::Branch)
    op->eraseOperands(unused);
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    if (kind == OpKind::Branch || &block == &getHost().getLoopBody(op))
      block.back().eraseOperands(unused);
    if (kind == OpKind::Loop)
      block.eraseArguments(unused);
  }
  eraseResults(*this, op, unused);
}
