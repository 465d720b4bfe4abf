#include "Tile.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"

namespace mlir::fp8::cpu {

BlockShape getBlock(const KernelSignature &signature, Value value) {
  const KernelSignature::Shape &shape = signature.shapes.at(value);
  return shape.empty() ? BlockShape()
                       : BlockShape{shape.end()[-2].block, shape.back().block};
}

bool spansBatch(const KernelSignature &signature, Value value) {
  const KernelSignature::Shape &shape = signature.shapes.at(value);
  return shape.empty() ||
         (shape.size() == 3 && shape[0].block == BlockShape::kWhole);
}

Expr getOffset(const Tile &tile, Value matrix, Expr row, Expr col) {
  Emitter &e = row.getEmitter();
  Expr batch = spansBatch(e.signature, matrix) ? e.index(0) : tile.batch;
  return (batch * tile.rows.total + tile.rows.first + row) *
             e.getLength(matrix, -1) +
         tile.cols.first + col;
}

Expr Tile::Side::countSlotted(int64_t span) const {
  return max(min(total.getEmitter().getRoom(span) - first, capacity), 0);
}

void prefetchRun(const Tile &tile, Value matrix, Expr row, Expr col,
                 int64_t count) {
  Emitter &e = row.getEmitter();
  Pointer buffer =
      isa<BlockArgument>(matrix) ? e.getInput(matrix) : e.getOutput(matrix);
  Pointer start = buffer + getOffset(tile, matrix, row, col);
  int64_t line = 512 / buffer.getElementType().getIntOrFloatBitWidth();
  for (int64_t i = 0; i < count; i += line)
    (start + i).prefetch();
}

Table::Side::Side(const Tile::Side &tile, int64_t block, bool isGrouped)
    : isWhole(block == BlockShape::kWhole) {
  Emitter &e = tile.total.getEmitter();
  extent = isWhole ? tile.capacity : block;
  capacity = tile.capacity / extent;
  first = isWhole ? e.index(0) : tile.first / block;
  count = isWhole ? e.index(1) : ceilDiv(tile.count, block);
  if (isGrouped && block > 1)
    count = tile.countSlotted(block) / block;
  owned = (isWhole ? tile.first : e.index(0)) == 0;
}

Table::Table(Emitter &e, const Tile &tile, Value tensor, int64_t spread)
    : e(e), rows(tile.rows, getBlock(e.signature, tensor).rows,
                 e.signature.groups && e.signature.domain.size() == 2),
      cols(tile.cols, getBlock(e.signature, tensor).cols, /*isGrouped=*/false),
      batch(e.index(0)),
      // Vectors run past the last entry.
      data(e.allocate(getStorageType(tensor.getType()),
                      rows.capacity * cols.capacity * spread +
                          2 * e.sweepLanes)) {
  rows.total = e.getLength(tensor, -2);
  cols.total = e.getLength(tensor, -1);
  if (spansBatch(e.signature, tensor)) {
    rows.owned = rows.owned & (tile.batch == 0);
    return;
  }
  batch = tile.batch;
  rows.count = select(tile.batchExists, rows.count, e.index(0));
}

Expr Table::getOrigin(const Side &outer, const Side &inner) const {
  return (batch * outer.total + outer.first) * inner.total + inner.first;
}

void Table::forEachEntry(bool transposed,
                         function_ref<void(Pointer, Expr)> body) const {
  const Side &outer = transposed ? cols : rows;
  const Side &inner = transposed ? rows : cols;
  int64_t outerStride = transposed ? 1 : cols.capacity;
  int64_t innerStride = transposed ? cols.capacity : 1;
  Expr origin = getOrigin(outer, inner);
  e.loop(outer.count, [&](Expr i) {
    e.loop(inner.count, [&](Expr j) {
      body(data + i * outerStride + j * innerStride,
           origin + i * inner.total + j);
    });
  });
}

/// Like forEachEntry, but a vector at a time where that pays.
void Table::forEachRun(function_ref<void(Pointer, Expr, Span)> body) const {
  int64_t lanes = e.isa.lanes;
  if (cols.capacity < (e.isa.hasMasks() ? 8 : lanes))
    return forEachEntry(/*transposed=*/false, [&](Pointer entry, Expr offset) {
      body(entry, offset, {});
    });
  Expr origin = getOrigin(rows, cols);
  e.loop(rows.count, [&](Expr i) {
    e.loopCompactly(cols.count, lanes, [&](Expr j, Span span) {
      body(data + i * cols.capacity + j, origin + i * cols.total + j, span);
    });
  });
}

void Table::read(Pointer tensor) const {
  forEachRun([&](Pointer entries, Expr offset, Span span) {
    entries.store((tensor + offset).load(span));
  });
}

void Table::write(Pointer tensor, bool transposed) const {
  auto copy = [&](Pointer entries, Expr offset, Span span = {}) {
    (tensor + offset).store(entries.load(span.lanes), span);
  };
  e.when(rows.owned & cols.owned, [&] {
    // A single row or column is laid out like its transpose.
    if (transposed && (e.signature.groups || (!rows.isWhole && !cols.isWhole)))
      forEachEntry(transposed, copy);
    else
      forEachRun(copy);
  });
}

void Table::raise(Pointer tensor) const {
  forEachEntry(/*transposed=*/false, [&](Pointer entry, Expr offset) {
    (tensor + offset).raiseAtomically(entry.as(e.i32).load());
  });
}

void Table::forEachVector(function_ref<void(Expr, int64_t)> body) const {
  if (isSingle())
    return body(e.index(0), 0);
  e.loop(0, rows.count * cols.capacity, e.isa.lanes,
         [&](Expr offset) { body(offset, e.isa.lanes); });
}

Expr Table::load(Expr offset, int64_t lanes) const {
  return isSingle() ? data.load().splat(lanes) : (data + offset).load(lanes);
}

Expr Table::lookUp(Expr row, Expr col) const {
  int64_t lanes = e.sweepLanes;
  Pointer entry = data;
  if (rows.capacity > 1)
    entry = entry + row / rows.extent * cols.capacity;
  if (cols.capacity > 1)
    entry = entry + col / cols.extent;
  if (cols.extent >= lanes)
    return entry.load().splat(lanes);
  Expr entries = entry.load(lanes / cols.extent);
  return shuffle(entries, entries, lanes,
                 [&](int64_t lane) { return lane / cols.extent; });
}

static int64_t getSpread(const Emitter &e, Operation *op) {
  int64_t cols = getBlock(e.signature, op->getResult(0)).cols;
  return cols == BlockShape::kWhole ? e.isa.lanes : std::min(cols, e.isa.lanes);
}

ReductionTable::ReductionTable(Emitter &e, const Tile &tile, Operation *op)
    : Table(e, tile, op->getResult(0), getSpread(e, op)), op(op),
      spread(getSpread(e, op)),
      isWrittenOnce(!rows.isWhole && rows.extent == 1 &&
                    cols.extent <= 2 * e.isa.lanes) {
  if (!isWrittenOnce)
    e.loop(0, rows.count * (cols.capacity * spread), e.isa.lanes,
           [&](Expr i) { store(i, getNeutral(e.isa.lanes)); });
  if (cols.isWhole)
    running = e.variable(getNeutral(spread));
}

Expr ReductionTable::getNeutral(int64_t lanes) const {
  auto reduce = dyn_cast<ReduceOp>(op);
  bool isMax = reduce && reduce.getKind() == ReduceKind::Max;
  return e.real(isMax ? -std::numeric_limits<float>::infinity() : 0, lanes);
}

Expr ReductionTable::combine(Expr a, Expr b) const {
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce)
    return max(a.as(e.i32), b.as(e.i32)).as(e.f32);
  if (reduce.getKind() == ReduceKind::Sum)
    return a + b;
  return e.wrap(arith::MaximumFOp::create(e, a, b));
}

void ReductionTable::merge(Expr row, Expr offset, Expr partial) const {
  Pointer entry = data + offset;
  if (rows.capacity > 1)
    entry = entry + row / rows.extent * (cols.capacity * spread);
  entry.store(isWrittenOnce ? partial
                            : combine(entry.load(partial.getLanes()), partial));
}

void ReductionTable::add(Expr row, Expr col, Expr elements, Span span) const {
  bool isAmax = isa<AmaxOp>(op);
  if (isAmax)
    elements = e.wrap(buildMagnitude(e, elements)).as(e.f32);
  // What was computed from the padding of a row belongs to no block.
  if (span.count && cols.extent > 1)
    elements = select(span.getMask(), elements, getNeutral(span.lanes));
  if (isAmax && running) {
    for (int64_t i = 0; i < span.lanes; i += spread)
      running.store(combine(running.load(), elements.slice(i, spread)));
    return;
  }
  if (cols.extent <= e.isa.lanes)
    return merge(row, col, elements);
  for (int64_t i = 0; i < span.lanes; i += 2 * spread) {
    Expr partial =
        combine(elements.slice(i, spread), elements.slice(i + spread, spread));
    if (running)
      running.store(combine(running.load(), partial));
    else
      merge(row, (col + i) / cols.extent * spread, partial);
  }
}

void ReductionTable::endRow(Expr row) const {
  if (!running)
    return;
  merge(row, e.index(0), running.load());
  running.store(getNeutral(spread));
}

void ReductionTable::finish() const {
  if (spread == 1)
    return;
  int64_t lanes = e.isa.lanes;
  // Each round combines neighbours, which halves the entries' width.
  e.loop(llvm::Log2_64(spread), [&](Expr round) {
    Expr count = rows.count * (cols.capacity * spread / 2) >> round;
    e.loop(0, count, lanes, [&](Expr i) {
      Expr low = (data + i * 2).load(lanes);
      Expr high = (data + i * 2 + lanes).load(lanes);
      auto pick = [&](int64_t parity) {
        return shuffle(low, high, lanes,
                       [&](int64_t lane) { return 2 * lane + parity; });
      };
      Expr even = pick(0);
      store(i, combine(even, pick(1)));
    });
  });
}

} // namespace mlir::fp8::cpu
