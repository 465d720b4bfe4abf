#include "Tile.h"

namespace mlir::fp8::cpu {

Table::Side::Side(const Tile::Side &tile, int64_t block) {
  Emitter &e = tile.total.getEmitter();
  bool whole = block == BlockShape::kWhole;
  extent = whole ? tile.capacity : block;
  capacity = tile.capacity / extent;
  total = whole ? e.index(1) : ceilDiv(tile.total, block);
  first = whole ? e.index(0) : tile.first / block;
  count = whole ? e.index(1) : ceilDiv(tile.count, block);
  owned = (whole ? tile.first : e.index(0)) == 0;
}

Table::Table(Emitter &e, const Tile &tile, Value tensor, BlockShape block,
             Type element, int64_t spread)
    : e(e), rows(tile.rows, block.rows), cols(tile.cols, block.cols),
      batch(e.index(0)),
      // Vectors run past the last entry.
      data(e.allocate(element, rows.capacity * cols.capacity * spread +
                                   2 * kSweepLanes)) {
  if (cast<ShapedType>(tensor.getType()).getRank() == 0) {
    rows.owned = rows.owned & (tile.batch == 0);
    return;
  }
  batch = tile.batch;
  rows.count = select(tile.batchExists, rows.count, e.index(0));
}

void Table::forEachEntry(bool transposed,
                         function_ref<void(Pointer, Expr)> body) const {
  const Side &outer = transposed ? cols : rows;
  const Side &inner = transposed ? rows : cols;
  int64_t outerStride = transposed ? 1 : cols.capacity;
  int64_t innerStride = transposed ? cols.capacity : 1;
  Expr origin = (batch * outer.total + outer.first) * inner.total + inner.first;
  e.loop(outer.count, [&](Expr i) {
    e.loop(inner.count, [&](Expr j) {
      body(data + i * outerStride + j * innerStride,
           origin + i * inner.total + j);
    });
  });
}

void Table::read(Pointer tensor) const {
  forEachEntry(/*transposed=*/false, [&](Pointer entry, Expr offset) {
    entry.store((tensor + offset).load());
  });
}

void Table::write(Pointer tensor, bool transposed) const {
  e.when(rows.owned & cols.owned, [&] {
    forEachEntry(transposed, [&](Pointer entry, Expr offset) {
      (tensor + offset).store(entry.load());
    });
  });
}

void Table::raise(Pointer tensor) const {
  forEachEntry(/*transposed=*/false, [&](Pointer entry, Expr offset) {
    (tensor + offset).raiseAtomically(entry.as(e.i32).load());
  });
}

void Table::forEachVector(function_ref<void(Expr, Span)> body) const {
  if (rows.capacity * cols.capacity == 1)
    return body(e.index(0), {});
  e.loop(0, rows.count * cols.capacity, e.isa.lanes,
         [&](Expr offset) { body(offset, e.isa.lanes); });
}

Expr Table::lookUp(Expr row, Expr col) const {
  Pointer entry = data + row / rows.extent * cols.capacity;
  if (cols.capacity > 1)
    entry = entry + col / cols.extent;
  if (cols.extent >= kSweepLanes)
    return entry.load().splat(kSweepLanes);
  Expr entries = entry.load(kSweepLanes / cols.extent);
  return shuffle(entries, entries, kSweepLanes,
                 [&](int64_t lane) { return lane / cols.extent; });
}

static int64_t getSpread(const Isa &isa, AmaxOp op) {
  int64_t cols = BlockShape::get(op.getBlockAttr()).cols;
  return cols == BlockShape::kWhole || cols >= kSweepLanes ? isa.lanes : cols;
}

AmaxTable::AmaxTable(Emitter &e, const Tile &tile, AmaxOp op)
    : Table(e, tile, op, BlockShape::get(op.getBlockAttr()), e.i32,
            getSpread(e.isa, op)),
      spread(getSpread(e.isa, op)) {
  data.clear(rows.count * (cols.capacity * spread));
  if (cols.capacity == 1)
    running = e.variable(e.zeros(e.i32, spread));
}

void AmaxTable::merge(Expr row, Expr offset, Expr maxima) const {
  Pointer entry = data + row / rows.extent * (cols.capacity * spread) + offset;
  entry.store(max(entry.load(maxima.getLanes()), maxima));
}

void AmaxTable::add(Expr row, Expr col, Expr magnitudes) const {
  if (cols.extent < kSweepLanes)
    return merge(row, col, magnitudes);
  for (int64_t half = kSweepLanes / 2; half >= spread; half /= 2)
    magnitudes = max(magnitudes.slice(0, half), magnitudes.slice(half, half));
  if (running)
    running.store(max(running.load(), magnitudes));
  else
    merge(row, col / cols.extent * spread, magnitudes);
}

void AmaxTable::endRow(Expr row) const {
  if (!running)
    return;
  merge(row, e.index(0), running.load());
  running.store(e.zeros(e.i32, spread));
}

void AmaxTable::finish() {
  int64_t lanes = e.isa.lanes;
  for (int64_t width = spread / 2; width; width /= 2) {
    e.loop(0, rows.count * (cols.capacity * width), lanes, [&](Expr i) {
      Expr low = (data + i * 2).load(lanes);
      Expr high = (data + i * 2 + lanes).load(lanes);
      auto pick = [&](int64_t parity) {
        return shuffle(low, high, lanes,
                       [&](int64_t lane) { return 2 * lane + parity; });
      };
      Expr even = pick(0);
      (data + i).store(max(even, pick(1)));
    });
  }
  data = data.as(e.f32);
}

} // namespace mlir::fp8::cpu
