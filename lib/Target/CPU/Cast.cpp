// A cast: a task takes a run of tiles, and sweeps each once or twice.

#include "CastPlan.h"
#include "Kernels.h"
#include "Tile.h"
#include "Vectors.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {
namespace {

/// The tiles of the matrix, numbered in row-major order.
class Grid {
public:
  Grid(Emitter &e, const CastPlan &plan)
      : e(e), plan(plan), down(countTiles('R', plan.tileRows)),
        across(countTiles('C', plan.tileCols)) {}

  Expr getNumTiles() const { return countTiles('B', 1) * down * across; }

  /// A task has enough elements to repay handing it to another thread.
  Expr getTilesPerTask() const {
    Expr elements =
        min(e.getSize('R'), plan.tileRows) * min(e.getSize('C'), plan.tileCols);
    return ceilDiv(e.index(1 << 16), max(elements, 1));
  }

  Tile getTile(Expr number) const {
    Expr exists = e.getSize('B') > 0;
    Tile::Side rows = getSide('R', number / across % down, plan.tileRows);
    rows.count = select(exists, rows.count, e.index(0));
    return {number / across / down, exists, rows,
            getSide('C', number % across, plan.tileCols)};
  }

private:
  Expr countTiles(char size, int64_t extent) const {
    return max(ceilDiv(e.getSize(size), extent), 1);
  }

  Tile::Side getSide(char size, Expr index, int64_t extent) const {
    Expr first = index * extent;
    return {e.getSize(size), first, min(e.getSize(size) - first, extent),
            extent};
  }

  Emitter &e;
  const CastPlan &plan;
  Expr down, across;
};

class TileEmitter {
public:
  TileEmitter(Emitter &e, const CastPlan &plan, const Tile &tile)
      : e(e), plan(plan), tile(tile) {}

  void emit();

private:
  Table &addTable(Value tensor);
  void writeTable(Value tensor);
  void emitScale(ScaleOp op);
  void emitSweep(const CastPlan::Sweep &sweep, bool isLast);
  Expr emitElements(Expr offset, Span span);
  void emitPrefetches(Expr offset);
  void emitQuantize(QuantizeOp op, Expr x, Expr row, Expr col, Span span);
  void emitTransposedCodes(Pointer staged, Pointer output);
  Expr getOffset(Expr row, Expr col) const;

  Emitter &e;
  const CastPlan &plan;
  const Tile &tile;
  DenseMap<Value, std::optional<Table>> tables;
  /// The tile's codes, for each quantize that is transposed.
  DenseMap<Value, Pointer> stagedCodes;
};

} // namespace

Expr TileEmitter::getOffset(Expr row, Expr col) const {
  return (tile.batch * tile.rows.total + tile.rows.first + row) *
             tile.cols.total +
         tile.cols.first + col;
}

Table &TileEmitter::addTable(Value tensor) {
  return tables[tensor].emplace(e, tile, tensor, plan.blocks.at(tensor),
                                getStorageType(tensor.getType()));
}

void TileEmitter::writeTable(Value tensor) {
  if (Pointer output = e.getOutput(tensor))
    tables.at(tensor)->write(output, /*transposed=*/false);
  for (Value transposed : getTransposes(tensor))
    if (Pointer output = e.getOutput(transposed))
      tables.at(tensor)->write(output, /*transposed=*/true);
}

void TileEmitter::emitScale(ScaleOp op) {
  Pointer scales = addTable(op.getScale()).getData();
  Pointer inverses = addTable(op.getScaleInv()).getData();
  const Table &input = *tables.at(op.getInput());
  input.forEachVector([&](Expr offset, Span span) {
    Scales result = buildScale(e, op, (input.getData() + offset).load(span));
    (scales + offset).store(e.wrap(result.scale));
    (inverses + offset).store(e.wrap(result.scaleInv));
  });
  writeTable(op.getScale());
  writeTable(op.getScaleInv());
}

/// The f32 elements at `offset`. Every sweep reads the matrix through this, so
/// a fused producer is computed here.
Expr TileEmitter::emitElements(Expr offset, Span span) {
  return widen((e.getInput(plan.matrix) + offset).load(span),
               getElementTypeOrSelf(plan.matrix));
}

/// A tile's rows are too short for the hardware to see a stream in them, so the
/// sweep that computes most also fetches the same place in the next tile.
void TileEmitter::emitPrefetches(Expr offset) {
  constexpr int64_t kLongRow = 1024;
  Expr ahead = e.index(kLongRow);
  if (plan.tileCols <= kLongRow)
    ahead =
        select(tile.cols.first + plan.tileCols < tile.cols.total, plan.tileCols,
               tile.cols.total * plan.tileRows - tile.cols.first);
  auto prefetch = [&](Pointer buffer) {
    int64_t line = 512 / buffer.getElementType().getIntOrFloatBitWidth();
    for (int64_t i = 0; i < kSweepLanes; i += line)
      (buffer + offset + ahead + i).prefetch();
  };
  prefetch(e.getInput(plan.matrix));
  for (QuantizeOp op : llvm::concat<const QuantizeOp>(plan.first.quantizes,
                                                      plan.second.quantizes))
    if (Pointer output = e.getOutput(op))
      prefetch(output);
}

void TileEmitter::emitQuantize(QuantizeOp op, Expr x, Expr row, Expr col,
                               Span span) {
  Expr scale = tables.at(op.getScale())->lookUp(row, col);
  Expr codes = e.wrap(
      buildQuantize(e, x, scale, getFormat(op.getType()), Casts::Emulated));
  if (Pointer output = e.getOutput(op))
    (output + getOffset(row, col)).store(codes, span);
  if (stagedCodes.contains(op))
    (stagedCodes.at(op) + row * plan.tileCols + col).store(codes);
}

void TileEmitter::emitTransposedCodes(Pointer staged, Pointer output) {
  constexpr int64_t kBand = 16;
  int64_t height = 4 * e.isa.lanes;
  Pointer band = e.allocate(e.i8, kBand * plan.tileRows);
  output = output +
           (tile.batch * tile.cols.total + tile.cols.first) * tile.rows.total +
           tile.rows.first;
  e.loop(0, tile.cols.count, kBand, [&](Expr col) {
    e.loop(0, tile.rows.count, height, [&](Expr row) {
      SmallVector<Expr> columns = loadColumns(
          staged + row * plan.tileCols + col, plan.tileCols, height);
      for (int64_t i = 0; i < kBand; ++i)
        (band + i * plan.tileRows + row).store(columns[i]);
    });
    e.loop(min(tile.cols.count - col, kBand), [&](Expr i) {
      for (int64_t row = 0; row < plan.tileRows; row += 64)
        (output + (col + i + kBand) * tile.rows.total + row).prefetch();
      copyRow(band + i * plan.tileRows, output + (col + i) * tile.rows.total,
              tile.rows.count);
    });
  });
}

void TileEmitter::emitSweep(const CastPlan::Sweep &sweep, bool isLast) {
  for (ScaleOp op : sweep.scales)
    emitScale(op);
  if (sweep.amaxes.empty() && sweep.quantizes.empty())
    return;
  SmallVector<AmaxTable> amaxes;
  for (AmaxOp op : sweep.amaxes)
    amaxes.emplace_back(e, tile, op);
  for (QuantizeOp op : sweep.quantizes)
    if (!getTransposes(op).empty())
      stagedCodes[op] = e.allocate(e.i8, plan.tileRows * plan.tileCols);

  e.loop(tile.rows.count, [&](Expr row) {
    e.loopVectors(tile.cols.count, kSweepLanes, [&](Expr col, Span span) {
      Expr x = emitElements(getOffset(row, col), span);
      if (isLast)
        emitPrefetches(getOffset(row, col));
      for (const AmaxTable &amax : amaxes)
        amax.add(row, col, e.wrap(buildMagnitude(e, x)));
      for (QuantizeOp op : sweep.quantizes)
        emitQuantize(op, x, row, col, span);
    });
    for (const AmaxTable &amax : amaxes)
      amax.endRow(row);
  });

  for (auto [index, amax] : llvm::enumerate(amaxes)) {
    Value result = sweep.amaxes[index]->getResult(0);
    amax.finish();
    tables[result].emplace(amax);
    if (plan.blocks.at(result).isLocal())
      writeTable(result);
    else if (Pointer output = e.getOutput(result))
      amax.raise(output);
  }
  for (QuantizeOp op : sweep.quantizes)
    for (Value transposed : getTransposes(op))
      if (Pointer output = e.getOutput(transposed))
        emitTransposedCodes(stagedCodes.at(op), output);
}

void TileEmitter::emit() {
  for (Value argument : plan.tables)
    addTable(argument).read(e.getInput(argument));
  emitSweep(plan.first, plan.second.quantizes.empty());
  emitSweep(plan.second, /*isLast=*/true);
}

/// Tiles raise an amax that spans several of them, so it starts from zero.
static void clearSharedAmaxes(Emitter &e, const CastPlan &plan) {
  for (AmaxOp amax : plan.first.amaxes) {
    if (plan.blocks.at(amax).isLocal())
      continue;
    Expr count = e.index(1);
    for (auto [size, block] : e.signature.shapes.at(amax))
      if (block != BlockShape::kWhole)
        count = count * ceilDiv(e.getSize(e.signature.sizes[size].name), block);
    if (Pointer output = e.getOutput(amax))
      output.clear(count);
  }
}

FailureOr<Expr> emitCast(KernelOp kernel, Emitter &begin, Emitter &task) {
  FailureOr<CastPlan> plan = CastPlan::get(kernel, task.signature);
  if (failed(plan))
    return failure();
  Grid grid(task, *plan);
  Expr count = grid.getTilesPerTask();
  Expr first = task.getTask() * count;
  task.loop(first, min(first + count, grid.getNumTiles()), 1, [&](Expr number) {
    TileEmitter(task, *plan, grid.getTile(number)).emit();
  });

  clearSharedAmaxes(begin, *plan);
  Grid all(begin, *plan);
  return ceilDiv(all.getNumTiles(), all.getTilesPerTask());
}

} // namespace mlir::fp8::cpu
