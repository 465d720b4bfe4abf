// %y = chlo.ragged_dot %x, %w, %sizes     // [B, M, K] by [B, G, K, N]
//   ->
// %rows = fp8.grouped (take %x, %sources), %w, %ends // [BM, K] by [BG, K, N]
// %y = take %rows, %places

#include "Grouped.h"
#include "fp8/Host/Groups.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using arith::AddIOp, arith::SubIOp, arith::MulIOp;

namespace {
/// Where the rows are, if all of a group's are together.
struct Sorting {
  Value ends;
  /// For each sorted row its source, and the reverse. Null if none moves.
  Value sources = {}, places = {};
};
} // namespace

static Axes join(std::initializer_list<ArrayRef<int64_t>> lists) {
  Axes all;
  for (ArrayRef<int64_t> list : lists)
    all.append(list.begin(), list.end());
  return all;
}

static Axes getShape(Value x, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(axes,
                                [&](int64_t axis) { return shapeOf(x)[axis]; });
}

static bool hasEachAxis(Value x, const Axes &axes) {
  auto all = llvm::to_vector(llvm::seq<int64_t>(shapeOf(x).size()));
  return std::is_permutation(all.begin(), all.end(), axes.begin(), axes.end());
}

/// Makes one axis of each list.
static Value arrange(HostBuilder &b, Value x, Type element,
                     std::initializer_list<ArrayRef<int64_t>> lists) {
  Value ordered = b.transpose(b.convert(x, element), join(lists));
  if (llvm::all_of(lists, [](auto list) { return list.size() == 1; }))
    return ordered;
  return b.reshape(ordered, llvm::map_to_vector(lists, [&](auto list) {
                     return llvm::product_of(getShape(x, list));
                   }));
}

Value hlo::Builder::addUp(Value sizes) {
  Axes row(shapeOf(sizes));
  int64_t last = row.size();
  Axes square = join({row, row.back()});
  row.insert(row.end() - 1, 1);
  Value terms =
      broadcast(reshape(convert(sizes, getI32Type()), row), getSizes(square));
  auto keepEarlier = [](ImplicitLocOpBuilder &b, ValueRange in) {
    Value isEarlier =
        arith::CmpIOp::create(b, arith::CmpIPredicate::sle, in[1], in[0]);
    return SmallVector<Value>{arith::SelectOp::create(
        b, isEarlier, in[2], arith::ConstantIntOp::create(b, 0, 32))};
  };
  return reduce(
      map({iota(square, last - 1), iota(square, last), terms}, keepEarlier)[0],
      last, "add");
}

/// Each run of `length` rows has its own row of `ends`, and each `sharing` runs
/// have one stack of experts. Rows that no group takes go to the end.
static Sorting sortRows(hlo::Builder &b, Value ends, int64_t length,
                        int64_t sharing) {
  int64_t runs = shapeOf(ends)[0], groups = shapeOf(ends)[1],
          count = runs * (groups + 1);
  // A segment is a run's rows for one expert, or for none.
  SmallVector<int32_t> order, lasts, ranks(count);
  for (int64_t first = 0; first < runs; first += sharing) {
    for (int64_t group : llvm::seq(groups)) {
      for (int64_t run : llvm::seq(first, first + sharing))
        order.push_back(run * (groups + 1) + group);
      lasts.push_back(order.size() - 1);
    }
  }
  for (int64_t run : llvm::seq(runs))
    order.push_back(run * (groups + 1) + groups);
  for (auto [rank, segment] : llvm::enumerate(order))
    ranks[segment] = rank;
  auto pick = [&](Value x, ArrayRef<int32_t> indices) {
    return b.take(x, b.constant(b.getI32TensorAttr(indices)));
  };

  Size each = b.getIndexAttr(length), rows = b.getIndexAttr(runs * length);
  ends = b.concatenate(
      {combineIntegers<arith::MinSIOp>(b, ends, each),
       b.broadcast(b.materialize(each), b.getSizes(Axes{runs, 1}))},
      1);
  Value firsts = combineIntegers<MulIOp>(b, b.iota(shapeOf(ends), 0), each),
        before = b.reshape(combineIntegers<AddIOp>(b, ends, firsts), count),
        starts = b.concatenate({b.zeros(1, b.getI32Type()),
                                b.slice(before, 0, b.getSizes(count - 1))},
                               0),
        after =
            b.addUp(pick(combineIntegers<SubIOp>(b, before, starts), order)),
        shifts = combineIntegers<SubIOp>(b, pick(before, order), after),
        index = b.iota(ArrayRef(rows), 0);
  return {
      pick(after, lasts),
      combineIntegers<AddIOp>(
          b, index, b.take(shifts, RowGroups(b, after, rows).findGroups())),
      combineIntegers<SubIOp>(b, index,
                              b.take(pick(shifts, ranks),
                                     RowGroups(b, before, rows).findGroups()))};
}

/// The shape of the result; nothing if the operands do not fit each other.
static std::optional<Axes> inferShape(const hlo::RaggedProduct &product) {
  const auto &[lhs, rhs, ragged, group, ends, isPrecise] = product;
  if (!hasEachAxis(lhs.value, join({lhs.batch, lhs.contracted, lhs.free})) ||
      !hasEachAxis(rhs.value,
                   join({rhs.batch, group, rhs.contracted, rhs.free})) ||
      shapeOf(ends).empty() || shapeOf(ends).back() < 1)
    return std::nullopt;
  Axes groups{shapeOf(ends).back()};
  if (getShape(lhs.value, lhs.batch) != getShape(rhs.value, rhs.batch) ||
      getShape(lhs.value, lhs.contracted) !=
          getShape(rhs.value, rhs.contracted) ||
      (!group.empty() && getShape(rhs.value, group) != groups))
    return std::nullopt;
  return join({group.empty() ? groups : Axes(),
               getShape(lhs.value, join({lhs.batch, lhs.free})),
               getShape(rhs.value, rhs.free)});
}

std::optional<Expansion> hlo::buildGrouped(Builder &b, Operation *op,
                                           const RaggedProduct &product) {
  const auto &[lhs, rhs, ragged, group, given, isPrecise] = product;
  bool sumsRows = group.empty();
  const Axes &own = sumsRows ? lhs.contracted : lhs.free;
  RankedTensorType type = typeOf(op->getResult(0));
  if (inferShape(product) != Axes(type.getShape()) ||
      !llvm::is_contained(own, ragged))
    return std::nullopt;
  Axes rows = join({lhs.batch, own}), sizes = getShape(lhs.value, rows);
  size_t place = llvm::find(rows, ragged) - rows.begin();
  ArrayRef<int64_t> outer = ArrayRef(sizes).take_front(place);
  bool isPlain = lhs.batch.empty() && lhs.contracted.size() == 1 &&
                 lhs.free.size() == 1 && rhs.free.size() == 1;
  auto isKnown = [](Value x) {
    return typeOf(x).hasStaticShape() && typeOf(x).getNumElements() > 0;
  };
  // Sorting takes time with the square of this.
  constexpr int64_t kMaxSegments = 1 << 14;
  int64_t groups = shapeOf(given).back();
  if ((shapeOf(given).size() > 1 && shapeOf(given).drop_back() != outer) ||
      (!isPlain && (!isKnown(lhs.value) || !isKnown(rhs.value) ||
                    llvm::product_of(outer) > kMaxSegments / groups)))
    return std::nullopt;

  Sorting sorting{b.convert(given, b.getI32Type())};
  int64_t entries = llvm::product_of(getShape(lhs.value, lhs.batch));
  if (!isPlain) {
    int64_t runs = llvm::product_of(outer),
            inner = llvm::product_of(ArrayRef(sizes).drop_front(place + 1));
    Value ends = b.reshape(
        combineIntegers<MulIOp>(b, sorting.ends, b.getIndexAttr(inner)),
        Axes{shapeOf(given).size() > 1 ? runs : 1, groups});
    sorting =
        runs == 1
            ? Sorting{b.reshape(ends, groups)}
            : sortRows(b, b.broadcast(ends, b.getSizes(Axes{runs, groups})),
                       sizes[place] * inner, runs / entries);
  }
  auto move = [&](Value x, Value indices) {
    return indices ? b.take(x, indices) : x;
  };
  // A masked operand may have been converted on its way to the product.
  Type from[] = {getElementTypeOrSelf(op->getOperand(0)),
                 getElementTypeOrSelf(op->getOperand(1))};
  Value left = move(arrange(b, lhs.value, from[0],
                            {rows, sumsRows ? lhs.free : lhs.contracted}),
                    sorting.sources),
        right =
            sumsRows
                ? move(arrange(b, rhs.value, from[1],
                               {join({rhs.batch, rhs.contracted}), rhs.free}),
                       sorting.sources)
                : arrange(b, rhs.value, from[1],
                          {join({rhs.batch, group}), rhs.contracted, rhs.free});
  int64_t columns = shapeOf(right).back();
  Axes shape = sumsRows ? Axes{entries * groups, shapeOf(left)[1], columns}
                        : Axes{shapeOf(left)[0], columns};
  auto grouped = GroupedOp::create(b, type.clone(shape), left, right,
                                   sorting.ends, isPrecise);
  Value result = sumsRows ? grouped : move(grouped, sorting.places);
  if (sumsRows && entries > 1)
    result =
        b.transpose(b.reshape(result, Axes{entries, groups, shape[1], columns}),
                    {1, 0, 2, 3});
  return Expansion{grouped,
                   isPlain ? result : b.reshape(result, type.getShape())};
}
