// Lowers the ops that torch-mlir leaves in its tm_tensor dialect, so that the
// output needs upstream MLIR alone.

#include "Builder.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using Values = SmallVector<Value>;

/// A stand-in verifies nothing.
static bool hasBody(Operation *op, size_t numArguments) {
  Block *body = op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock()
                    ? &op->getRegion(0).front()
                    : nullptr;
  return body && body->getNumArguments() == numArguments && !body->empty() &&
         body->back().getNumOperands() == 1;
}

static Value applyBody(OpBuilder &b, Operation *op, ValueRange arguments) {
  Block &body = op->getRegion(0).front();
  IRMapping mapping;
  mapping.map(body.getArguments(), arguments);
  for (Operation &inner : llvm::drop_end(body))
    b.clone(inner, mapping);
  return mapping.lookupOrDefault(body.back().getOperand(0));
}

static std::optional<int64_t> getDimension(Operation *op) {
  auto axis = op->getAttrOfType<IntegerAttr>("dimension");
  return axis && axis.getValue().ult(typeOf(op->getOperand(0)).getRank())
             ? std::optional<int64_t>(axis.getValue().getZExtValue())
             : std::nullopt;
}

static Value makeIndex(lin::Builder &b, OpFoldResult index) {
  return getValueOrCreateConstantIndexOp(b, b.getLoc(), index);
}

/// Loops from 0 to each end. The body takes the indices and the carried values.
static Values nest(lin::Builder &b, ArrayRef<OpFoldResult> ends,
                   ValueRange inits,
                   function_ref<Values(Values, ValueRange)> body) {
  Values zeros(ends.size(), makeIndex(b, b.getIndexAttr(0))),
      ones(ends.size(), makeIndex(b, b.getIndexAttr(1)));
  return scf::buildLoopNest(
             b, b.getLoc(), zeros,
             getValueOrCreateConstantIndexOp(b, b.getLoc(), ends), ones, inits,
             [&](OpBuilder &inner, Location, ValueRange at, ValueRange soFar) {
               OpBuilder::InsertionGuard guard(b);
               b.restoreInsertionPoint(inner.saveInsertionPoint());
               return body(at, soFar);
             })
      .results;
}

/// Update `i` goes where row `i` of the indices says, along `dimension_map`.
static std::optional<Values> lowerScatter(lin::Builder &b, Operation *op) {
  auto axes = op->getAttrOfType<DenseI64ArrayAttr>("dimension_map");
  if (!axes || op->getNumOperands() != 3 || !hasBody(op, 2))
    return std::nullopt;
  Value updates = op->getOperand(0), indices = op->getOperand(1);
  int64_t rank = typeOf(op->getOperand(2)).getRank(),
          outer = rank + 1 - typeOf(updates).getRank();
  if (outer < 0 || outer > rank || typeOf(indices).getRank() != 2 ||
      llvm::any_of(axes.asArrayRef(),
                   [&](int64_t axis) { return axis < 0 || axis >= rank; }))
    return std::nullopt;
  Value zero = makeIndex(b, b.getIndexAttr(0));
  return nest(b, b.getDims(updates), op->getOperand(2),
              [&](Values at, ValueRange soFar) -> Values {
                Values to(outer, zero);
                to.append(at.begin() + 1, at.end());
                for (auto [column, axis] : llvm::enumerate(axes.asArrayRef())) {
                  Value start = tensor::ExtractOp::create(
                      b, indices,
                      ValueRange{at[0], makeIndex(b, b.getIndexAttr(column))});
                  to[axis] = b.createOrFold<arith::AddIOp>(
                      getValueOrCreateCastToIndexLike(b, b.getLoc(),
                                                      b.getIndexType(), start),
                      to[axis]);
                }
                Value update = tensor::ExtractOp::create(b, updates, at),
                      old = tensor::ExtractOp::create(b, soFar[0], to);
                return {tensor::InsertOp::create(
                    b, applyBody(b, op, {update, old}), soFar[0], to)};
              });
}

/// Only the inclusive kind, which is the one that torch-mlir makes.
static std::optional<Values> lowerScan(lin::Builder &b, Operation *op) {
  std::optional<int64_t> axis = getDimension(op);
  if (!axis || op->getNumOperands() != 3 || !hasBody(op, 2) ||
      op->getAttr("inclusive") != b.getBoolAttr(true))
    return std::nullopt;
  Value input = op->getOperand(0), one = makeIndex(b, b.getIndexAttr(1));
  Indices ends = b.getDims(input);
  ends[*axis] = b.createOrFold<arith::SubIOp>(makeIndex(b, ends[*axis]), one);
  Value start =
      linalg::CopyOp::create(b, input, op->getOperand(1)).getResult(0);
  return nest(
      b, ends, {start, op->getOperand(2)},
      [&](Values at, ValueRange soFar) -> Values {
        Value before = tensor::ExtractOp::create(b, soFar[0], at);
        at[*axis] = arith::AddIOp::create(b, at[*axis], one);
        Value total =
            applyBody(b, op, {before, tensor::ExtractOp::create(b, input, at)});
        Value output = tensor::InsertOp::create(b, total, soFar[0], at);
        at.erase(at.begin() + *axis);
        return {output, tensor::InsertOp::create(b, total, soFar[1], at)};
      });
}

/// Swaps neighbours that the body finds out of order, as torch-mlir does, so
/// that ties end up in the same places.
static std::optional<Values> lowerSort(lin::Builder &b, Operation *op) {
  std::optional<int64_t> axis = getDimension(op);
  if (!axis || !hasBody(op, 2 * size_t(op->getNumOperands())))
    return std::nullopt;
  Value one = makeIndex(b, b.getIndexAttr(1));
  Indices ends = b.getDims(op->getOperand(0));
  ends.push_back(b.createOrFold<arith::SubIOp>(makeIndex(b, ends[*axis]), one));
  return nest(b, ends, op->getOperands(), [&](Values left, ValueRange soFar) {
    Value place = left.pop_back_val();
    left[*axis] = place;
    Values right = left, pairs, next;
    right[*axis] = arith::AddIOp::create(b, place, one);
    for (Value tensor : soFar)
      for (const Values &at : {left, right})
        pairs.push_back(tensor::ExtractOp::create(b, tensor, at));
    Value stays = applyBody(b, op, pairs);
    for (auto [i, tensor] : llvm::enumerate(soFar)) {
      Value first = pairs[2 * i], second = pairs[2 * i + 1];
      Value half = tensor::InsertOp::create(
          b, arith::SelectOp::create(b, stays, first, second), tensor, left);
      next.push_back(tensor::InsertOp::create(
          b, arith::SelectOp::create(b, stays, second, first), half, right));
    }
    return next;
  });
}

/// A row in which everything is masked gives zeros, as in PyTorch.
static Value buildSoftmax(lin::Builder &b, Value scores) {
  int64_t last = typeOf(scores).getRank() - 1;
  auto withRow = [&](Value x, Value row, Formula::Body body) {
    return b
        .generic({b.whole(x), b.whole(row)},
                 b.whole(b.empty(b.getDims(x), b.getF32Type())), body)
        .getResult(0);
  };
  Value peak = b.reduce<arith::MaximumFOp>(
      scores, last, b.getF32FloatAttr(std::numeric_limits<float>::lowest()));
  Value weights =
      withRow(scores, peak, [](ImplicitLocOpBuilder &b, ValueRange in) {
        return Values{
            math::ExpOp::create(b, arith::SubFOp::create(b, in[0], in[1]))};
      });
  return withRow(weights, b.reduceSum(weights, last),
                 [](ImplicitLocOpBuilder &b, ValueRange in) {
                   // Any other row sums to 1 or more.
                   Value one =
                       arith::ConstantOp::create(b, b.getF32FloatAttr(1));
                   return Values{arith::DivFOp::create(
                       b, in[0], arith::MaximumFOp::create(b, in[1], one))};
                 });
}

static Value applyMask(lin::Builder &b, Value scores, Value mask) {
  bool isBoolean = getElementTypeOrSelf(mask).isInteger(1);
  mask = b.broadcast(isBoolean ? mask : b.convert(mask, b.getF32Type()),
                     b.getSizes(scores));
  return b.map({scores, mask}, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    if (!isBoolean)
      return Values{arith::AddFOp::create(b, in[0], in[1])};
    Value none = arith::ConstantOp::create(b, b.getF32FloatAttr(-INFINITY));
    return Values{arith::SelectOp::create(b, in[1], in[0], none)};
  })[0];
}

/// softmax(q k^T / sqrt(d) + mask) v
static std::optional<Values> lowerAttention(lin::Builder &b, Operation *op) {
  OperandRange inputs = op->getOperands().drop_back();
  int64_t rank = typeOf(op->getOperand(0)).getRank();
  Type element = getElementTypeOrSelf(op->getOperand(0));
  if (inputs.size() < 3 || inputs.size() > 4)
    return std::nullopt;
  Type last = getElementTypeOrSelf(inputs.back());
  if (rank < 2 || !isa<Float32Type, BFloat16Type, Float16Type>(element) ||
      !(isa<FloatType>(last) || last.isInteger(1)) ||
      llvm::any_of(
          op->getOperands(),
          [&](Value x) { return typeOf(x).getRank() != rank; }))
    return std::nullopt;
  auto multiply = [&](Value lhs, Value rhs) {
    Value product = b.matmul(lhs, rhs, /*isPrecise=*/false, b.getF32Type());
    if (Attribute recipe = op->getAttr(RecipeAttr::kAttrName))
      product.getDefiningOp()->setAttr(RecipeAttr::kAttrName, recipe);
    return product;
  };
  Value scores = multiply(inputs[0], inputs[1]),
        depth = makeIndex(b, b.getDim(inputs[0], rank - 1));
  scores = b.map(scores, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    Value count = b.createOrFold<arith::SIToFPOp>(
        b.getF32Type(),
        b.createOrFold<arith::IndexCastOp>(b.getI32Type(), depth));
    return Values{
        arith::DivFOp::create(b, in[0], b.createOrFold<math::SqrtOp>(count))};
  })[0];
  if (inputs.size() == 4)
    scores = applyMask(b, scores, inputs[3]);
  Axes swapped = b.whole(scores).loops;
  std::swap(swapped.end()[-2], swapped.back());
  Value weights = b.convert(buildSoftmax(b, scores), element);
  Value mixed = multiply(weights, b.transpose(inputs[2], swapped));
  return Values{b.convert(mixed, element)};
}

/// An attribute of a later torch-mlir may change what its op means.
static bool hasOnlyKnownAttributes(Operation *op) {
  auto isKnown = [](NamedAttribute attribute) {
    return attribute.getName().strref().contains('.') ||
           llvm::is_contained({"dimension", "dimension_map", "inclusive",
                               "unique_indices", "operandSegmentSizes"},
                              attribute.getName().strref());
  };
  auto properties =
      dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute());
  return llvm::all_of(op->getRawDictionaryAttrs(), isKnown) &&
         (!properties || llvm::all_of(properties, isKnown));
}

LogicalResult lin::lowerTmTensor(Operation *op) {
  auto lower =
      llvm::StringSwitch<decltype(&lowerScan)>(op->getName().stripDialect())
          .Case("attention", lowerAttention)
          .Case("scan", lowerScan)
          .Case("scatter", lowerScatter)
          .Case("sort", lowerSort)
          .Default(nullptr);
  lin::Builder b(op);
  std::optional<Values> results;
  if (lower && op->getNumOperands() > 0 && hasOnlyKnownAttributes(op) &&
      llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    results = lower(b, op);
  if (!results || results->size() != op->getNumResults())
    return op->emitOpError(
        "is not an attention, scan, scatter or sort that fp8-opt can lower; "
        "run `torch-mlir-opt --tm-tensor-bufferize --tm-tensor-to-loops` "
        "first");
  for (auto [from, to] : llvm::zip_equal(op->getResults(), *results))
    from.replaceAllUsesWith(b.castTo(to, from.getType()));
  op->erase();
  return success();
}
