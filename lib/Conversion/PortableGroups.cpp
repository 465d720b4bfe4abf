// Ops with groups, as ops without them. A cast gives each row the scales of its
// block. A product becomes a batch of tiles that each lie in one group, which
// is at most twice the work, however many groups there are.

#include "Portable.h"
#include "fp8/Host/Groups.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

/// Replaces an op that was built only to say what to compute.
static Value lowerAtOnce(HostBuilder &b, Operation *op,
                         Products products = Products::Exact) {
  Value result = buildPortable(b, op, products).front();
  op->erase();
  return result;
}

/// Applies `move` to the bytes of `x`, if it holds 8-bit floats.
static Value moveBytes(HostBuilder &b, Value x,
                       function_ref<Value(Value)> move) {
  Type element = getElementTypeOrSelf(x);
  return element.getIntOrFloatBitWidth() == 8
             ? b.bitcast(move(b.bitcast(x, b.getI8Type())), element)
             : move(x);
}

static Value take(HostBuilder &b, Value x, Value indices) {
  return moveBytes(b, x, [&](Value bytes) { return b.take(bytes, indices); });
}

static DenseI64ArrayAttr getRowBlock(HostBuilder &b, DenseI64ArrayAttr block,
                                     int64_t rank = 2) {
  return BlockShape{1, BlockShape::get(block).cols}.getAttr(b.getContext(),
                                                            rank);
}

static Value getRowScales(HostBuilder &b, const RowGroups &groups, Value scales,
                          DenseI64ArrayAttr block) {
  int64_t height = BlockShape::get(block).rows;
  return height == 1 ? scales : take(b, scales, groups.findBlocks(height));
}

static Value lower(HostBuilder &b, AmaxOp op, const RowGroups &groups) {
  DenseI64ArrayAttr block = getRowBlock(b, op.getBlockAttr());
  Value rows = lowerAtOnce(
      b, AmaxOp::create(
             b, getScaleType(op.getInput().getType(), block, b.getF32Type()),
             op.getInput(), block));
  int64_t height = BlockShape::get(op.getBlockAttr()).rows;
  if (height == 1)
    return rows;
  return b.bitcast(b.combineAt(ReduceKind::Max, b.bitcast(rows, b.getI32Type()),
                               groups.findBlocks(height),
                               groups.countBlocks(height)),
                   b.getF32Type());
}

template <typename Op>
static Value lowerCast(HostBuilder &b, Op op, const RowGroups &groups) {
  return lowerAtOnce(b, Op::create(b, op.getType(), op.getInput(),
                                   getRowScales(b, groups, op->getOperand(1),
                                                op.getBlockAttr()),
                                   getRowBlock(b, op.getBlockAttr())));
}

/// About the rows of an average group, and at least `least`.
static int64_t chooseTile(int64_t rows, Value ends, int64_t least) {
  if (ShapedType::isDynamic(rows))
    return 128;
  return std::max<int64_t>(
      llvm::bit_floor(uint64_t(rows / (typeOf(ends).getDimSize(0) + 1))),
      least);
}

/// [M, C] as [tiles, `height`, C].
static Value cutIntoTiles(HostBuilder &b, const RowGroups &groups, Value x,
                          int64_t height) {
  return moveBytes(b, x, [&](Value bytes) {
    return b.reshape(groups.spread(bytes, height),
                     Sizes{groups.countBlocks(height), b.getIndexAttr(height),
                           b.getSizes(x).back()});
  });
}

static Value multiplyTiles(HostBuilder &b, DotOp op, ArrayRef<Value> operands,
                           ArrayRef<BlockShape> blocks, Type element,
                           Products products) {
  SmallVector<int64_t> shape(typeOf(operands[0]).getShape());
  shape.back() = typeOf(operands[2]).getDimSize(1);
  return lowerAtOnce(b,
                     DotOp::create(b, RankedTensorType::get(shape, element),
                                   operands[0], operands[1], operands[2],
                                   operands[3], Value(),
                                   blocks[0].getAttr(b.getContext(), 3),
                                   blocks[1].getAttr(b.getContext(), 3),
                                   op.getSplitAccumulator(), op.getPow2()),
                     products);
}

static Value multiplyRows(HostBuilder &b, DotOp op, const RowGroups &groups,
                          Products products) {
  int64_t count = typeOf(op.getGroups()).getDimSize(0),
          height = chooseTile(op.getType().getDimSize(0), op.getGroups(), 2);
  Value entries = combineIntegers<arith::MinSIOp>(b, groups.findOwners(height),
                                                  b.getIndexAttr(count - 1));
  Value scales =
      getRowScales(b, groups, op.getLhsScaleInv(), op.getLhsBlockAttr());
  Value tiles = multiplyTiles(b, op,
                              {cutIntoTiles(b, groups, op.getLhs(), height),
                               cutIntoTiles(b, groups, scales, height),
                               take(b, op.getRhs(), entries),
                               take(b, op.getRhsScaleInv(), entries)},
                              {{1, BlockShape::get(op.getLhsBlockAttr()).cols},
                               BlockShape::get(op.getRhsBlockAttr())},
                              op.getType().getElementType(), products);
  Sizes sizes = b.getSizes(tiles);
  Value rows = b.take(
      b.reshape(tiles, Sizes{b.multiply({sizes[0], sizes[1]}), sizes[2]}),
      groups.findPlaces(height));
  return groups.clearLast(rows);
}

static Value multiplyColumns(HostBuilder &b, DotOp op, Products products) {
  int64_t length = BlockShape::get(op.getLhsBlockAttr()).cols,
          slot = getSlot(length), count = typeOf(op.getGroups()).getDimSize(0);
  int64_t height =
      chooseTile(op.getLhs().getType().getDimSize(1), op.getGroups(), slot);
  Size depth = b.getSizes(op.getLhs()).back();
  Value ends = RowGroups(b, op.getGroups(), depth).getSpreadEnds(slot);
  RowGroups columns(b, ends, depth);
  // The same tiles, counted in slots.
  auto getTiles = [&](Value x, int64_t unit) {
    RowGroups own(
        b, combineIntegers<arith::DivSIOp>(b, ends, b.getIndexAttr(unit)),
        b.divideCeil(depth, unit));
    auto swap = [&](Value y) {
      return lowerAtOnce(b, TransposeOp::create(b, y));
    };
    return swap(cutIntoTiles(b, own, swap(x), height / unit));
  };
  Value owners = columns.findOwners(height);
  auto getScales = [&](Value scales) {
    if (length != BlockShape::kWhole)
      return getTiles(scales, slot);
    return moveBytes(b, scales, [&](Value bytes) {
      Value each = b.take(b.transpose(bytes, {1, 0}), owners);
      Sizes sizes = b.getSizes(each);
      sizes.push_back(b.getIndexAttr(1));
      return b.reshape(each, sizes);
    });
  };
  Value tiles =
      multiplyTiles(b, op,
                    {getTiles(op.getLhs(), 1), getScales(op.getLhsScaleInv()),
                     getTiles(op.getRhs(), 1), getScales(op.getRhsScaleInv())},
                    {BlockShape::get(op.getLhsBlockAttr()),
                     BlockShape::get(op.getRhsBlockAttr())},
                    b.getF32Type(), products);
  Value sums =
      b.combineAt(ReduceKind::Sum, tiles, owners, b.getIndexAttr(count + 1));
  Sizes sizes = b.getSizes(sums);
  sizes.front() = b.getIndexAttr(count);
  return b.convert(b.slice(sums, {0, 0, 0}, sizes),
                   op.getType().getElementType());
}

Value fp8::buildPortableGroups(HostBuilder &b, Operation *op,
                               Products products) {
  if (auto dot = dyn_cast<DotOp>(op); dot && dot.hasGroupedDepth())
    return multiplyColumns(b, dot, products);
  RowGroups groups(b, getGroups(op), b.getSizes(op->getOperand(0)).front());
  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](AmaxOp amax) { return lower(b, amax, groups); })
      .Case<QuantizeOp, DequantizeOp>(
          [&](auto cast) { return lowerCast(b, cast, groups); })
      .Case([&](TransposeOp transpose) {
        return moveBytes(b, transpose.getInput(), [&](Value bytes) {
          return b.transpose(groups.spread(bytes, *transpose.getSlot()),
                             {1, 0});
        });
      })
      .Case([&](DotOp dot) { return multiplyRows(b, dot, groups, products); })
      .DefaultUnreachable("no other op has groups");
}
