#include "fp8/Host/Groups.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::arith;

/// `x` where `a < c`, and else 0.
static Value keepIfLess(HostBuilder &host, Value a, Value c, Value x) {
  return host.map({a, c, x}, [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value zero = ConstantOp::create(b, b.getZeroAttr(in[2].getType()));
    return SmallVector<Value>{SelectOp::create(
        b, CmpIOp::create(b, CmpIPredicate::slt, in[0], in[1]), in[2], zero)};
  })[0];
}

RowGroups::RowGroups(HostBuilder &b, Value given, Size rows)
    : b(b), rows(rows), count(typeOf(given).getDimSize(0) + 1) {
  given = combineIntegers<MinSIOp>(
      b, combineIntegers<MaxSIOp>(b, given, b.getIndexAttr(0)), rows);
  starts = b.concatenate({b.zeros(1, b.getI32Type()), given}, 0);
  ends = b.concatenate(
      {given, b.reshape(b.materialize(rows), ArrayRef<int64_t>{1})}, 0);
}

Value RowGroups::search(Value firsts, Size length) const {
  Sizes sizes{length, b.getIndexAttr(count)};
  firsts = combineIntegers<SubIOp>(b, firsts, b.getIndexAttr(1));
  return b.reduceMax(
      keepIfLess(
          b, b.broadcast(b.reshape(firsts, ArrayRef<int64_t>{1, count}), sizes),
          b.iota(sizes, 0), b.iota(sizes, 1)),
      1);
}

Value RowGroups::findGroups() const { return search(starts, rows); }

Size RowGroups::countBlocks(int64_t extent) const {
  if (extent == BlockShape::kWhole)
    return b.getIndexAttr(count);
  return b.divideAndAdd(rows, extent, count);
}

Value RowGroups::getFirstBlocks(int64_t extent) const {
  return combineIntegers<AddIOp>(
      b, combineIntegers<DivSIOp>(b, starts, b.getIndexAttr(extent)),
      b.iota(ArrayRef(count), 0));
}

Value RowGroups::findPlaces(int64_t extent) const {
  Value shifts =
      combineIntegers<SubIOp>(b,
                              combineIntegers<MulIOp>(b, getFirstBlocks(extent),
                                                      b.getIndexAttr(extent)),
                              starts);
  return combineIntegers<AddIOp>(b, b.take(shifts, findGroups()),
                                 b.iota(ArrayRef(rows), 0));
}

Value RowGroups::findBlocks(int64_t extent) const {
  if (extent == BlockShape::kWhole)
    return findGroups();
  return combineIntegers<DivSIOp>(b, findPlaces(extent),
                                  b.getIndexAttr(extent));
}

Value RowGroups::findOwners(int64_t extent) const {
  return search(getFirstBlocks(extent), countBlocks(extent));
}

Value RowGroups::getSpreadEnds(int64_t extent) const {
  return combineIntegers<MulIOp>(
      b, b.slice(getFirstBlocks(extent), 1, Sizes{b.getIndexAttr(count - 1)}),
      b.getIndexAttr(extent));
}

Value RowGroups::spread(Value x, int64_t extent) const {
  Sizes sizes = b.getSizes(x);
  Size length = b.multiply({countBlocks(extent), b.getIndexAttr(extent)});
  Value firsts = combineIntegers<MulIOp>(b, getFirstBlocks(extent),
                                         b.getIndexAttr(extent));
  Value owners = search(firsts, length);
  Value sources = combineIntegers<AddIOp>(
      b, b.take(combineIntegers<SubIOp>(b, starts, firsts), owners),
      b.iota(ArrayRef(length), 0));
  // A place with no row reads one more, of zeros.
  sizes.front() = b.divideAndAdd(rows, 1, 1);
  Value offsets = keepIfLess(b, sources, b.take(ends, owners),
                             combineIntegers<SubIOp>(b, sources, rows));
  return b.take(b.pad(x, sizes), combineIntegers<AddIOp>(b, offsets, rows));
}

Value RowGroups::clearLast(Value x) const {
  Sizes sizes = b.getSizes(x);
  Value start = b.reshape(b.slice(starts, count - 1, Sizes{b.getIndexAttr(1)}),
                          ArrayRef<int64_t>());
  return keepIfLess(b, b.iota(sizes, 0), b.broadcast(start, sizes), x);
}
