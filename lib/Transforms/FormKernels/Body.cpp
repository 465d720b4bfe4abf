#include "Body.h"
#include "Widen.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;

/// `x` before it was widened.
static Value getNarrow(Value x) {
  auto widening = x.getDefiningOp<arith::ExtFOp>();
  return widening ? widening.getIn() : x;
}

bool Body::computes(Term term) const {
  Value value = terms.lookup(term);
  return value && typeOf(value).getShape() == term.second.getShape() &&
         !isa<BlockArgument>(getNarrow(value));
}

Value Body::addArgument(Value host, Type type) {
  inputs.push_back(host);
  return block->addArgument(type, host.getLoc());
}

Value Body::make(StringRef name, ValueRange operands, Type type,
                 ArrayRef<NamedAttribute> attributes) {
  OperationState state(b.getLoc(), name, operands, type, attributes);
  SmallVector<const void *, 6> key{state.name.getAsOpaquePointer(),
                                   type.getAsOpaquePointer()};
  for (Value operand : operands)
    key.push_back(operand.getAsOpaquePointer());
  for (NamedAttribute attribute : attributes)
    key.push_back(attribute.getValue().getAsOpaquePointer());
  Value &result = made[key];
  if (!result)
    result = static_cast<OpBuilder &>(b).create(state)->getResult(0);
  return result;
}

Value Body::convert(Value x, Type element) {
  for (Value known : {x, getNarrow(x)})
    if (getElementTypeOrSelf(known) == element)
      return known;
  return make(element.isF32() ? "arith.extf" : "arith.truncf", x,
              typeOf(x).clone(element));
}

Value Body::broadcast(Value x, ArrayRef<int64_t> shape) {
  if (typeOf(x).getShape() == shape)
    return x;
  return make(BroadcastOp::getOperationName(), x, typeOf(x).clone(shape));
}

void Body::addInput(Term term, const Domain &domain) {
  RankedTensorType type = term.second;
  if (type.hasStaticShape() && type.getNumElements() == 1 &&
      !domain.isWhole(term))
    type = type.clone(ArrayRef<int64_t>());
  if (!type.getElementType().isInteger(1)) {
    terms[term] = convert(addArgument(term.first, type), b.getF32Type());
    return;
  }
  terms[term] = make("arith.trunci",
                     addArgument(term.first, type.clone(b.getI8Type())), type);
}

/// The op on the smallest shape that holds all its operands.
Value Body::lift(Operation &scalar, SmallVector<Value> operands) {
  Type element = scalar.getResultTypes().front();
  if (isa<arith::ExtFOp, arith::TruncFOp>(scalar))
    return convert(operands.front(), element);
  Axes shape;
  for (Value operand : operands) {
    shape.resize(std::max<size_t>(shape.size(), typeOf(operand).getRank()), 1);
    for (auto [joined, size] : llvm::zip(shape, typeOf(operand).getShape()))
      joined = size == 1 ? joined : size;
  }
  for (Value &operand : operands)
    operand = broadcast(operand, shape);
  auto type = RankedTensorType::get(shape, element);
  NamedAttrList attributes;
  if (auto constant = dyn_cast<arith::ConstantOp>(scalar))
    attributes.set(
        "value", DenseElementsAttr::get(type, Attribute(constant.getValue())));
  if (auto compare = dyn_cast<arith::CmpFOp>(scalar))
    attributes.set("predicate", compare.getPredicateAttr());
  return make(scalar.getName().getStringRef(), operands, type, attributes);
}

Value Body::reduce(ReduceKind kind, Term matrix, BlockShape block) {
  Value input = broadcast(terms.at(matrix), matrix.second.getShape());
  DenseI64ArrayAttr extents =
      block.getAttr(b.getContext(), matrix.second.getRank());
  return make(ReduceOp::getOperationName(), input,
              getScaleType(input.getType(), extents, b.getF32Type()),
              {{"kind", ReduceKindAttr::get(b.getContext(), kind)},
               {"block", extents}});
}

void Body::addStep(Term term, const Node &node, ArrayRef<Term> operands) {
  b.setLoc(term.first.getLoc());
  if (node.reduction) {
    Value wide =
        reduce(node.reduction->kind, operands.front(), {1, BlockShape::kWhole});
    terms[term] =
        convert(convert(wide, term.second.getElementType()), b.getF32Type());
    return;
  }
  Block &formula = node.map->formula->getBlock();
  IRMapping tensors;
  for (auto [argument, operand] :
       llvm::zip_equal(formula.getArguments(), operands))
    tensors.map(argument, terms.at(operand));
  for (Operation &op : formula)
    if (isKernelArithmetic(&op))
      tensors.map(op.getResult(0),
                  lift(op, llvm::map_to_vector(op.getOperands(), [&](Value x) {
                         return tensors.lookup(x);
                       })));
  terms[term] = tensors.lookup(node.map->formula->getResults().front());
}

void Body::addOp(Operation *op, Term matrix) {
  bool readsMatrix = isa<AmaxOp, QuantizeOp>(op);
  SmallVector<Value> operands;
  if (readsMatrix)
    operands.push_back(
        getNarrow(broadcast(terms.at(matrix), matrix.second.getShape())));
  if (Value groups = getGroups(op); groups && !results.contains(groups))
    results[groups] = addArgument(groups, groups.getType());
  // A value that ops take twice may have two meanings, so each use gets an
  // argument of its own.
  for (Value operand : op->getOperands().drop_front(readsMatrix))
    operands.push_back(results.contains(operand)
                           ? results.at(operand)
                           : addArgument(operand, operand.getType()));
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [original, result] :
       llvm::zip_equal(op->getResults(), copy->getResults()))
    results[original] = result;
  if (isa<DotOp>(op))
    terms[matrix] = convert(copy->getResult(0), b.getF32Type());
}

Value Body::addColumnSums(Term matrix, int64_t rows) {
  return reduce(ReduceKind::Sum, matrix, {rows, 1});
}

Value Body::getStored(Term term) {
  return convert(terms.at(term), term.second.getElementType());
}

void Body::finish(ValueRange outputs) {
  YieldOp::create(b, outputs);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (op.use_empty() && !isa<YieldOp>(op))
      op.erase();
  for (unsigned i = block->getNumArguments(); i-- > 0;) {
    if (block->getArgument(i).use_empty()) {
      block->eraseArgument(i);
      inputs.erase(inputs.begin() + i);
    }
  }
}
