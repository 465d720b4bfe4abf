// Splits a product into tiles, and turns a tile's sums into its results.

#include "Product.h"
#include "Kernels.h"
#include "Vectors.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {
namespace {

struct Grid {
  /// Takes the largest tiles that give every thread a few tasks, because each
  /// tile decodes its own operands.
  Grid(Emitter &e, ProductTiling tiling) {
    Expr batch = max(e.getSize('B'), 1);
    Expr m = max(e.getSize('M'), 1), n = max(e.getSize('N'), 1);
    // A task of fewer multiply-adds is over before another thread wakes.
    Expr worth = batch * max(m, 16) * n * e.getSize('K') >> 22;
    Expr wanted = max(min(e.getThreads() * 4 - 3, worth), 1);
    down = ceilDiv(m, tiling.maxRows);
    across = max(ceilDiv(n, tiling.maxCols), ceilDiv(wanted, batch * down));
    cols = roundUp(ceilDiv(n, across), tiling.microCols);
    across = ceilDiv(e.getSize('N'), cols);
    down = max(down, ceilDiv(wanted, batch * max(across, 1)));
    // With only a few tasks each, an odd one out leaves the other threads idle.
    Expr tasks = batch * down * across;
    Expr uneven = (tasks % e.getThreads() > 0) & (tasks < e.getThreads() * 6) &
                  (worth > tasks * 2);
    down = select(uneven, down * 2, down);
    rows = roundUp(ceilDiv(m, down), tiling.microRows);
    down = ceilDiv(e.getSize('M'), rows);
  }

  Expr down, across, rows, cols;
};

} // namespace

/// Rounds scaled sums and stores them. A fused epilogue goes here.
static void emitResults(Emitter &e, DotOp dot, Expr values, Expr offset,
                        Span span) {
  Expr results = narrow(values, getElementTypeOrSelf(dot.getType()));
  (e.getOutput(dot) + offset).store(results, span);
}

static void emitEpilogue(Emitter &e, DotOp dot, const ProductTile &tile,
                         Expr origin) {
  auto emitRow = [&](Expr row, function_ref<Expr(Expr, Expr)> scale) {
    int64_t lanes = e.isa.lanes;
    Expr start = origin + row * e.getSize('N');
    e.loopVectors(tile.cols, lanes, [&](Expr col, Span span) {
      Expr values = scale(tile.getSums(row, col).load(lanes), col);
      emitResults(e, dot, values, start + col, span);
    });
  };
  if (tile.hasBlocks())
    return e.loop(tile.rows, [&](Expr row) {
      emitRow(row, [](Expr sums, Expr) { return sums; });
    });

  Pointer rowScales = e.allocate(e.f32, tile.tiling.maxRows);
  Pointer colScales = e.allocate(e.f32, tile.tiling.maxCols);
  Pointer extreme = e.variable(e.constant(e.i32, 0));
  e.loop(tile.cols, [&](Expr col) {
    tile.rhs.widenScales(col, {}, {}, colScales + col, 1, extreme);
  });
  e.loop(tile.rows, [&](Expr row) {
    tile.lhs.widenScales(row, {}, {}, rowScales + row, 1, extreme);
  });
  // Both ways round the product of the scales to 24 bits, so they agree, and
  // an extreme scale does not make its neighbours depend on the tiling.
  e.loop(tile.rows, [&](Expr row) {
    Expr lhs = (rowScales + row).load().splat(e.isa.lanes);
    auto getRhs = [&](Expr col) { return (colScales + col).load(e.isa.lanes); };
    e.when(
        extreme.load() == 0,
        [&] {
          emitRow(row, [&](Expr sums, Expr col) {
            return sums * (lhs * getRhs(col));
          });
        },
        [&] {
          emitRow(row, [&](Expr sums, Expr col) {
            return scaleInF64(sums, lhs, getRhs(col));
          });
        });
  });
}

/// The number of rows, if the product is better streamed.
static std::optional<int64_t> getStreamRows(DotOp dot) {
  int64_t rows = dot.getType().getShape().end()[-2];
  int64_t depth = BlockShape::get(dot.getLhsBlockAttr()).cols;
  if (rows < 1 || rows > kMaxStreamRows || depth % kLeastStreamBlock != 0)
    return std::nullopt;
  return rows;
}

FailureOr<Expr> emitProduct(DotOp dot, Emitter &begin, Emitter &e) {
  if (failed(checkExtent(dot, BlockShape::get(dot.getLhsBlockAttr()).cols, 2)))
    return failure();
  std::optional<int64_t> streamRows = getStreamRows(dot);
  ProductTiling tiling =
      streamRows ? getStreamTiling(e.isa, *streamRows) : getPanelTiling(e.isa);

  Grid grid(e, tiling);
  Expr m = e.getSize('M'), n = e.getSize('N');
  Expr batch = e.getTask() / grid.across / grid.down;
  Expr row = e.getTask() / grid.across % grid.down * grid.rows;
  Expr col = e.getTask() % grid.across * grid.cols;
  ProductTile tile{tiling,
                   {e, dot.getLhs(), dot.getLhsScaleInv(),
                    dot.getLhsBlockAttr(), batch, m, row},
                   {e, dot.getRhs(), dot.getRhsScaleInv(),
                    dot.getRhsBlockAttr(), batch, n, col},
                   min(m - row, grid.rows),
                   min(n - col, grid.cols),
                   streamRows ? tiling.maxCols : tiling.microCols,
                   e.allocate(e.f32, tiling.maxRows * tiling.maxCols)};
  (streamRows ? emitStreamSums : emitPanelSums)(e, tile);
  emitEpilogue(e, dot, tile, (batch * m + row) * n + col);

  Grid all(begin, tiling);
  return begin.getSize('B') * all.down * all.across;
}

} // namespace mlir::fp8::cpu
