#include "Builder.h"
#include "mlir/IR/TypeUtilities.h"
#include <set>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::lin;
using Values = SmallVector<Value>;

static SmallVector<int64_t> getShape(ArrayRef<Size> sizes) {
  return llvm::map_to_vector(sizes, [](Size size) {
    return isa<Value>(size) ? ShapedType::kDynamic : *getConstantIntValue(size);
  });
}

OpFoldResult lin::Builder::findDim(Value tensor, int64_t axis) {
  if (!typeOf(tensor).isDynamicDim(axis))
    return getIndexAttr(typeOf(tensor).getDimSize(axis));
  Operation *op = tensor.getDefiningOp();
  if (isa_and_present<DestinationStyleOpInterface>(op)) {
    while (auto writer = tensor.getDefiningOp<DestinationStyleOpInterface>())
      tensor = writer.getTiedOpOperand(cast<OpResult>(tensor))->get();
    return getDim(tensor, axis);
  }
  if (auto empty = dyn_cast_if_present<tensor::EmptyOp>(op))
    return empty.getDynamicSize(axis);
  if (auto expand = dyn_cast_if_present<tensor::ExpandShapeOp>(op))
    return expand.getMixedOutputShape()[axis];
  if (auto cast = dyn_cast_if_present<tensor::CastOp>(op);
      cast && isa<RankedTensorType>(cast.getSource().getType()))
    return getDim(cast.getSource(), axis);
  if (auto reshape = dyn_cast_if_present<tensor::ReshapeOp>(op))
    if (auto sizes = reshape.getShape().getDefiningOp<tensor::FromElementsOp>())
      return getValueOrCreateCastToIndexLike(*this, getLoc(), getIndexType(),
                                             sizes.getElements()[axis]);
  auto collapse = dyn_cast_if_present<tensor::CollapseShapeOp>(op);
  if (!collapse)
    return nullptr;
  Value size;
  ReassociationIndices parts = collapse.getReassociationIndices()[axis];
  for (int64_t part : parts) {
    Value factor = getValueOrCreateConstantIndexOp(
        *this, getLoc(), getDim(collapse.getSrc(), part));
    size = size ? createOrFold<arith::MulIOp>(size, factor) : factor;
  }
  return size;
}

OpFoldResult lin::Builder::getDim(Value tensor, int64_t axis) {
  if (!typeOf(tensor).isDynamicDim(axis))
    return getIndexAttr(typeOf(tensor).getDimSize(axis));
  // A value that is asked only for its size would have to be computed.
  OpFoldResult size = findDim(tensor, axis);
  return size ? getValueOrCreateConstantIndexOp(*this, getLoc(), size)
              : createOrFold<tensor::DimOp>(tensor, axis);
}

Indices lin::Builder::getDims(Value tensor) {
  return llvm::map_to_vector<4>(
      llvm::seq(typeOf(tensor).getRank()),
      [&](int64_t axis) { return getDim(tensor, axis); });
}

Value lin::Builder::toTensor(Value scalar) {
  return tensor::FromElementsOp::create(
      *this, RankedTensorType::get({}, scalar.getType()), scalar);
}

Value lin::Builder::findScalar(Value tensor) {
  if (typeOf(tensor).getRank() != 0)
    return nullptr;
  if (auto op = tensor.getDefiningOp<tensor::FromElementsOp>())
    return op.getElements().front();
  TypedAttr splat = getSplat(tensor);
  return splat ? arith::ConstantOp::create(*this, splat) : Value();
}

OpFoldResult lin::Builder::toIndex(OpFoldResult size) {
  auto value = dyn_cast<Value>(size);
  if (!value || value.getType().isIndex())
    return size;
  Value scalar = findScalar(value);
  if (!scalar)
    scalar = tensor::ExtractOp::create(*this, value, ValueRange());
  if (auto narrowed = scalar.getDefiningOp<arith::IndexCastOp>())
    return narrowed.getIn();
  return arith::IndexCastOp::create(*this, getIndexType(), scalar).getResult();
}

Indices lin::Builder::toIndices(ArrayRef<Size> sizes) {
  return llvm::map_to_vector<4>(sizes,
                                [&](Size size) { return toIndex(size); });
}

Value lin::Builder::getSize(Value tensor, int64_t axis) {
  auto dim = dyn_cast<Value>(getDim(tensor, axis));
  return dim ? convert(dim, getI32Type())
             : materialize(getIndexAttr(typeOf(tensor).getDimSize(axis)));
}

Value lin::Builder::constant(ElementsAttr value) {
  return arith::ConstantOp::create(*this, value);
}

Value lin::Builder::empty(ArrayRef<OpFoldResult> dims, Type element) {
  return tensor::EmptyOp::create(*this, dims, element);
}

Value lin::Builder::fill(ArrayRef<OpFoldResult> dims, TypedAttr value) {
  Value scalar = arith::ConstantOp::create(*this, value);
  return linalg::FillOp::create(*this, scalar, empty(dims, value.getType()))
      .getResult(0);
}

Value lin::Builder::castTo(Value x, Type type) {
  return x.getType() == type ? x : tensor::CastOp::create(*this, type, x);
}

static AffineMap getMap(MLIRContext *context, ArrayRef<int64_t> all,
                        ArrayRef<int64_t> loops) {
  auto indices = llvm::map_to_vector(loops, [&](int64_t loop) {
    return loop == kNoAxis ? getAffineConstantExpr(0, context)
                           : getAffineDimExpr(indexOf(all, loop), context);
  });
  return AffineMap::get(all.size(), 0, indices, context);
}

linalg::GenericOp lin::Builder::generic(ArrayRef<Access> inputs,
                                        ArrayRef<Access> outputs,
                                        Formula::Body body) {
  Values operands;
  std::set<int64_t> used;
  for (const Access &access : llvm::concat<const Access>(inputs, outputs)) {
    operands.push_back(access.value);
    used.insert(access.loops.begin(), access.loops.end());
  }
  used.erase(kNoAxis);
  Axes loops(used.begin(), used.end());
  auto iterators = llvm::map_to_vector(loops, [&](int64_t loop) {
    return llvm::is_contained(outputs.front().loops, loop)
               ? utils::IteratorType::parallel
               : utils::IteratorType::reduction;
  });
  SmallVector<AffineMap> maps;
  for (const Access &access : llvm::concat<const Access>(inputs, outputs))
    maps.push_back(getMap(getContext(), loops, access.loops));
  ValueRange inits = ValueRange(operands).take_back(outputs.size());
  return linalg::GenericOp::create(
      *this, inits.getTypes(), ValueRange(operands).take_front(inputs.size()),
      inits, maps, iterators,
      [&](OpBuilder &inner, Location loc, ValueRange elements) {
        ImplicitLocOpBuilder b(loc, inner);
        linalg::YieldOp::create(b, body(b, elements));
      });
}

/// If the body only undoes the bitcast that made `x`: the value before that.
static Value findUndoneBitcast(Value x, Formula &formula) {
  auto made = x.getDefiningOp<linalg::GenericOp>();
  auto isOneBitcast = [](Block &block, ValueRange results) {
    auto bitcast = results.front().getDefiningOp<arith::BitcastOp>();
    return results.size() == 1 && bitcast &&
           bitcast.getIn() == block.getArgument(0);
  };
  if (!made || !isOneBitcast(formula.getBlock(), formula.getResults()) ||
      !isOneBitcast(*made.getBody(), made.getBody()->back().getOperands()))
    return nullptr;
  std::optional<Axes> axes = getResultAxes(made, made->getOpOperand(0));
  Value source = made->getOperand(0);
  return axes && isIdentity(*axes, x) &&
                 source.getType() ==
                     typeOf(x).clone(formula.getResults().front().getType())
             ? source
             : nullptr;
}

Values lin::Builder::map(ValueRange inputs, Formula::Body body) {
  // Arithmetic on sizes and indices stays scalar, where compilers can follow
  // it.
  if (llvm::any_of(inputs, [](Value x) {
        return x.getDefiningOp<tensor::FromElementsOp>();
      })) {
    Values scalars =
        llvm::map_to_vector(inputs, [&](Value x) { return findScalar(x); });
    if (!llvm::is_contained(scalars, Value()))
      return llvm::map_to_vector(body(*this, scalars),
                                 [&](Value x) { return toTensor(x); });
  }

  Formula formula(getLoc(),
                  llvm::map_to_vector(
                      inputs, [](Value x) { return getElementTypeOrSelf(x); }),
                  body);
  if (Value source = findUndoneBitcast(inputs.front(), formula))
    return {source};
  Indices dims = getDims(inputs.front());
  SmallVector<Access> reads, writes;
  for (Value x : inputs) {
    // A broadcast is read in place.
    std::optional<Copy> copy = readCopy(x);
    reads.push_back(copy && getHost().getKind(x.getDefiningOp()) ==
                                OpKind::Broadcast
                        ? Access{copy->source, copy->axes}
                        : whole(x));
  }
  for (Value result : formula.getResults())
    writes.push_back(whole(empty(dims, result.getType())));
  return generic(reads, writes,
                 [&](ImplicitLocOpBuilder &b, ValueRange in) {
                   return body(b, in.take_front(inputs.size()));
                 })
      .getResults();
}

static Value convertScalar(ImplicitLocOpBuilder &b, Value x, Type to) {
  unsigned from = x.getType().getIntOrFloatBitWidth();
  if (from == to.getIntOrFloatBitWidth())
    return convertScalar(b, arith::ExtFOp::create(b, b.getF32Type(), x), to);
  bool widens = from < to.getIntOrFloatBitWidth();
  if (isa<FloatType>(to))
    return widens ? Value(arith::ExtFOp::create(b, to, x))
                  : arith::TruncFOp::create(b, to, x);
  if (from == 1)
    return arith::ExtUIOp::create(b, to, x);
  return widens ? Value(arith::ExtSIOp::create(b, to, x))
                : arith::TruncIOp::create(b, to, x);
}

Value lin::Builder::convert(Value x, Type element) {
  // Slices are chosen by an index, which is no tensor.
  if (x.getType().isIndex())
    return toTensor(arith::IndexCastOp::create(*this, element, x));
  if (getElementTypeOrSelf(x) == element)
    return x;
  return map(x, [&](ImplicitLocOpBuilder &b, ValueRange in) {
    return Values{convertScalar(b, in[0], element)};
  })[0];
}

/// The axes of `many` that each axis of `few` merges, if the types alone say
/// so.
static std::optional<SmallVector<ReassociationIndices>>
findGroups(RankedTensorType many, RankedTensorType few) {
  if (many.getRank() <= few.getRank() || few.getNumDynamicDims() > 1)
    return std::nullopt;
  auto groups = getReassociationIndicesForReshape(many, few);
  return groups && tensor::CollapseShapeOp::inferCollapsedType(many, *groups) ==
                       few
             ? groups
             : std::nullopt;
}

Value lin::Builder::reshape(Value x, ArrayRef<Size> sizes) {
  RankedTensorType type = typeOf(x).clone(getShape(sizes));
  // One dynamic size follows from the others.
  auto fits = [&] {
    return x.getType() == type && type.getNumDynamicDims() <= 1;
  };
  while (!fits() &&
         isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
             x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  if (fits())
    return x;

  RankedTensorType from = typeOf(x);
  if (auto groups = findGroups(from, type))
    return tensor::CollapseShapeOp::create(*this, type, x, *groups);
  // MLIR 22 cannot lower an expansion into several dynamic sizes.
  if (auto groups = findGroups(type, from);
      groups && type.getNumDynamicDims() <= 1)
    return tensor::ExpandShapeOp::create(*this, type, x, *groups,
                                         toIndices(sizes));
  if (from.hasStaticShape() && type.hasStaticShape() && from.getRank() > 1 &&
      type.getRank() > 1) {
    auto all = [](int64_t rank) {
      return SmallVector<ReassociationIndices>{
          llvm::to_vector<2>(llvm::seq(rank))};
    };
    Value flat = tensor::CollapseShapeOp::create(*this, x, all(from.getRank()));
    return tensor::ExpandShapeOp::create(*this, type, flat,
                                         all(type.getRank()));
  }
  Value shape = tensor::FromElementsOp::create(
      *this, RankedTensorType::get(type.getRank(), getIndexType()),
      getValueOrCreateConstantIndexOp(*this, getLoc(), toIndices(sizes)));
  return tensor::ReshapeOp::create(*this, type, x, shape);
}

Value lin::Builder::transpose(Value x, ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return x;
  Value init =
      empty(applyPermutation(getDims(x), permutation), getElementTypeOrSelf(x));
  return linalg::TransposeOp::create(*this, x, init, permutation)->getResult(0);
}

Value lin::Builder::broadcast(Value x, ArrayRef<Size> sizes) {
  SmallVector<int64_t> shape = getShape(sizes);
  if (typeOf(x).getShape() == ArrayRef(shape))
    return x;
  if (TypedAttr splat = getSplat(x))
    return fill(toIndices(sizes), splat);
  Access source = whole(x);
  for (int64_t &loop : source.loops)
    if (typeOf(x).getDimSize(loop) == 1 && shape[loop] != 1)
      loop = kNoAxis;
  return generic(source,
                 whole(empty(toIndices(sizes), getElementTypeOrSelf(x))),
                 [](ImplicitLocOpBuilder &, ValueRange in) {
                   return Values{in[0]};
                 })
      .getResult(0);
}

static bool isUnchanged(Value x, ArrayRef<Size> sizes) {
  return typeOf(x).hasStaticShape() &&
         typeOf(x).getShape() == ArrayRef(getShape(sizes));
}

Value lin::Builder::pad(Value x, ArrayRef<Size> sizes) {
  if (isUnchanged(x, sizes))
    return x;
  Value padded = fill(toIndices(sizes), getZeroAttr(getElementTypeOrSelf(x)));
  if (llvm::is_contained(typeOf(x).getShape(), 0))
    return padded;
  return tensor::InsertSliceOp::create(
      *this, x, padded, Indices(sizes.size(), getIndexAttr(0)), getDims(x),
      Indices(sizes.size(), getIndexAttr(1)));
}

Value lin::Builder::slice(Value x, ArrayRef<int64_t> starts,
                          ArrayRef<Size> sizes) {
  if (isUnchanged(x, sizes))
    return x;
  // Its start may lie past the end, which no slice's may.
  if (llvm::is_contained(getShape(sizes), 0))
    return empty(toIndices(sizes), getElementTypeOrSelf(x));
  return tensor::ExtractSliceOp::create(*this, x, getSizes(starts),
                                        toIndices(sizes),
                                        Indices(sizes.size(), getIndexAttr(1)));
}

Value lin::Builder::concatenate(ValueRange parts, int64_t axis) {
  return parts.size() == 1 ? parts.front()
                           : tensor::ConcatOp::create(*this, axis, parts);
}

Value lin::Builder::iota(ArrayRef<Size> sizes, int64_t axis) {
  return generic({}, whole(empty(toIndices(sizes), getI32Type())),
                 [&](ImplicitLocOpBuilder &b, ValueRange) {
                   return Values{arith::IndexCastOp::create(
                       b, b.getI32Type(), linalg::IndexOp::create(b, axis))};
                 })
      .getResult(0);
}

Value lin::Builder::reduce(Value x, ArrayRef<int64_t> axes, TypedAttr start,
                           Formula::Body body) {
  Axes kept = whole(x).loops;
  llvm::erase_if(kept,
                 [&](int64_t axis) { return llvm::is_contained(axes, axis); });
  Value init = fill(
      llvm::map_to_vector(kept, [&](int64_t axis) { return getDim(x, axis); }),
      start);
  return generic(whole(x), Access{init, kept}, body).getResult(0);
}

Value lin::Builder::reduceMax(Value x, ArrayRef<int64_t> axes) {
  return reduce<arith::MaxSIOp>(x, axes, getI32IntegerAttr(0));
}

Value lin::Builder::reduceSum(Value x, ArrayRef<int64_t> axes) {
  return reduce<arith::AddFOp>(x, axes, getF32FloatAttr(0));
}

Value lin::Builder::matmul(Value lhs, Value rhs, bool isPrecise, Type element) {
  int64_t m = typeOf(lhs).getRank() - 2, n = m + 1, k = m + 2;
  Indices dims = getDims(lhs);
  dims.back() = getDim(rhs, m);
  Value init = fill(dims, getF32FloatAttr(0));
  SmallVector<AffineMap> maps;
  for (auto [row, column] : {std::pair{m, k}, {n, k}, {m, n}}) {
    Axes loops = llvm::to_vector<4>(llvm::seq(m));
    loops.append({row, column});
    maps.push_back(
        getMap(getContext(), llvm::to_vector(llvm::seq(k + 1)), loops));
  }
  auto product =
      linalg::ContractOp::create(*this, init.getType(), ValueRange{lhs, rhs},
                                 init, getAffineMapArrayAttr(maps));
  return convert(product.getResult(0), element);
}

namespace {
/// Where entry `index` of the first axis is.
struct Entry {
  Entry(lin::Builder &b, Value stack, Value index)
      : offsets(typeOf(stack).getRank(), b.getIndexAttr(0)),
        sizes(b.getDims(stack)), strides(sizes.size(), b.getIndexAttr(1)),
        shape(typeOf(stack).getShape()) {
    offsets.front() = b.toIndex(index);
    sizes.front() = strides.front();
    shape.front() = 1;
  }
  Indices offsets, sizes, strides;
  Axes shape;
};
} // namespace

Value lin::Builder::readEntry(Value stack, Value index) {
  Entry at(*this, stack, index);
  return reshape(tensor::ExtractSliceOp::create(*this, stack, at.offsets,
                                                at.sizes, at.strides),
                 ArrayRef(at.shape).drop_front());
}

Value lin::Builder::writeEntry(Value stack, Value entry, Value index) {
  Entry at(*this, stack, index);
  return tensor::InsertSliceOp::create(*this, reshape(entry, at.shape), stack,
                                       at.offsets, at.sizes, at.strides);
}
