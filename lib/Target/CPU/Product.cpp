// Splits a product into tiles, one for each task.

#include "Product.h"
#include "Kernels.h"
#include "Sweep.h"

namespace mlir::fp8::cpu {

/// What the first row of every tile is a multiple of.
static int64_t getRowMultiple(ProductTiling tiling, const TileNeeds &needs) {
  int64_t multiple = needs.rowMultiple;
  // Two tasks should not write to one line of a transposed copy.
  if (needs.transposes && tiling.maxRows > kMaxStreamRows)
    multiple = std::max<int64_t>(multiple, 64);
  bool nests = multiple == 1 || llvm::isPowerOf2_64(tiling.microRows);
  return nests ? std::max(multiple, tiling.microRows) : multiple;
}

namespace {

struct Grid {
  /// Takes the largest tiles that keep the threads busy, because each tile
  /// decodes its own operands.
  Grid(Emitter &e, ProductTiling tiling, const TileNeeds &needs) {
    int64_t rowMultiple = getRowMultiple(tiling, needs);
    int64_t colMultiple = std::max(tiling.microCols, needs.colMultiple);
    Expr batch = max(e.getSize('B'), 1), threads = e.getThreads();
    Expr m = max(e.getSize('M'), 1), n = max(e.getSize('N'), 1);
    down = ceilDiv(m, tiling.maxRows / rowMultiple * rowMultiple);
    across = ceilDiv(n, kTileCols);
    if (DotOp(e.signature.dot).hasGroupedRows()) {
      cols = roundUp(ceilDiv(n, across), colMultiple);
      across = ceilDiv(n, cols);
      numTasks = e.countGroupTiles(tiling.maxRows) * across;
      return;
    }

    // With only a few tasks each, an odd one out leaves the other threads idle.
    Expr tasks = batch * down * across;
    Expr even = ceilDiv(max(tasks, threads * 2 - 1), threads) * threads;
    // A task of fewer multiply-adds is over before another thread wakes.
    Expr worth = batch * max(m, 16) * n * e.getSize('K') >> 22;
    Expr wanted = select(tasks < threads * 6, max(min(even, worth), 1), tasks);
    // A tall tile is halved rather than left with few columns.
    Expr most = select(m > 128, ceilDiv(n, 96), n);
    across = max(across, min(ceilDiv(wanted, batch * down), most));
    cols = roundUp(ceilDiv(n, across), colMultiple);
    across = ceilDiv(n, cols);
    down = max(down, ceilDiv(wanted, batch * across));
    rows = roundUp(ceilDiv(m, down), rowMultiple);
    down = ceilDiv(m, rows);
    numTasks = batch * down * across;
  }

  Tile getGroupTile(Emitter &e, ProductTiling tiling) const {
    Expr row = e.enterGroupOfTile(e.getTask() / across, tiling.maxRows);
    Expr m = e.getSize('M'), n = e.getSize('N'),
         col = e.getTask() % across * cols;
    return {e.index(0),
            e.getSize('B') > 0,
            {m, row, max(min(m - row, tiling.maxRows), 0), tiling.maxRows},
            {n, col, min(n - col, cols), kTileCols}};
  }

  Tile getTile(Emitter &e, ProductTiling tiling) const {
    if (DotOp(e.signature.dot).hasGroupedRows())
      return getGroupTile(e, tiling);
    if (e.signature.groups)
      e.enterDepthGroup(e.getTask() / across / down);
    Expr m = e.getSize('M'), n = e.getSize('N'), exists = e.getSize('B') > 0;
    Expr row = e.getTask() / across % down * rows;
    Expr col = e.getTask() % across * cols;
    Expr height = select(exists, min(m - row, rows), e.index(0));
    return {e.getTask() / across / down,
            exists,
            {m, row, height, tiling.maxRows},
            {n, col, min(n - col, cols), kTileCols}};
  }

  Expr down, across, rows, cols;
  /// An empty result has a task too, for the scales that the epilogue yields.
  Expr numTasks;
};

} // namespace

/// The number of rows, or of those of an average group, if the product is
/// better streamed.
static std::optional<int64_t> getStreamRows(DotOp dot, const TileNeeds &needs) {
  int64_t rows = dot.getType().getShape().end()[-2];
  if (dot.hasGroupedRows() && rows > 0)
    rows = llvm::divideCeilSigned(rows, typeOf(dot.getGroups()).getDimSize(0));
  int64_t depth = BlockShape::get(dot.getLhsBlockAttr()).cols;
  if (rows < 1 || rows > kMaxStreamRows || depth % kLeastStreamBlock != 0 ||
      needs.rowMultiple > 1 || dot.hasGroupedDepth())
    return std::nullopt;
  return rows;
}

FailureOr<Expr> emitProduct(KernelOp kernel, Emitter &begin, Emitter &e) {
  DotOp dot = e.signature.dot;
  if (failed(
          checkExtent(dot, BlockShape::get(dot.getLhsBlockAttr()).cols, 2)) ||
      failed(checkBlocks(kernel)))
    return failure();
  TileNeeds needs(e.signature, e.signature.sweeps);
  std::optional<int64_t> streamRows = getStreamRows(dot, needs);
  ProductTiling tiling =
      streamRows
          ? getStreamTiling(e.isa, *streamRows)
          : getPanelTiling(e.isa, needs.isTall() || needs.rowMultiple > 1);
  if (dot.hasGroupedRows())
    tiling.slot = needs.rowMultiple;

  Tile place = Grid(e, tiling, needs).getTile(e, tiling);
  ProductTile tile{tiling,
                   {e, dot.getLhs(), dot.getLhsScaleInv(),
                    dot.getLhsBlockAttr(), place.batch, place.rows},
                   {e, dot.getRhs(), dot.getRhsScaleInv(),
                    dot.getRhsBlockAttr(), place.batch, place.cols},
                   place};
  tile.rhs.shareGain(tile.lhs);
  (streamRows ? emitStreamSums : emitPanelSums)(e, tile, Epilogue(e, tile));

  clearSharedAmaxes(begin, kernel);
  return Grid(begin, tiling, needs).numTasks;
}

} // namespace mlir::fp8::cpu
