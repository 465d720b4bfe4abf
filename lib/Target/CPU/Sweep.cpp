// A tile is read from memory once. Values with fewer entries than the tile has
// elements are computed into tables first. Codes whose scales come from the
// tile's own amax are made in a second pass, from the cache.

#include "Sweep.h"
#include "Evaluator.h"
#include "Kernels.h"
#include "Vectors.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8::cpu {

static bool isReduction(Operation *op) {
  return isa_and_present<AmaxOp, ReduceOp>(op);
}

/// Whether `op` is an amax that several tasks raise.
static bool isSharedAmax(const KernelSignature &signature, Operation *op) {
  return isa_and_present<AmaxOp>(op) && !isRowReduction(op) &&
         !getBlock(signature, op->getResult(0)).isLocal();
}

namespace {

class SweepEmitter {
public:
  SweepEmitter(Emitter &e, size_t index, const Tile &tile,
               const SweepInputs &inputs);
  void emit();

private:
  /// The work of one pass over the tile's elements.
  struct Pass {
    SmallVector<ReductionTable, 2> reductions;
    /// The values to store, in their outputs or in `staged`.
    SetVector<Value> results;
  };

  bool isTable(Value value) const;
  bool waitsForTile(Value value) const;
  Pointer getMemory(Value value) const;
  void planPasses(Pass &first, Pass &second);
  size_t findTables(ArrayRef<Value> roots, SetVector<Value> &found);
  void fillTables(ArrayRef<Value> values);
  void emitPass(const Pass &pass, bool isLast);
  void emitStep(const Pass &pass, Expr row, Expr col, Span span);
  void emitTransposedCodes(const Table &codes, Value result);
  void writeResult(Value result);

  Emitter &e;
  const KernelSignature::Sweep &sweep;
  ArrayRef<KernelSignature::Sweep> earlier;
  const Tile &tile;
  const SweepInputs &inputs;
  /// The values that are complete for this tile.
  DenseMap<Value, std::optional<Table>> tables;
  /// Copies of matrices that are transposed, or that the second pass reads.
  DenseMap<Value, std::optional<Table>> staged;
  /// The matrices that the passes read from memory or write to it.
  SetVector<Value> touched;
};

} // namespace

SweepEmitter::SweepEmitter(Emitter &e, size_t index, const Tile &tile,
                           const SweepInputs &inputs)
    : e(e), sweep(e.signature.sweeps[index]),
      earlier(ArrayRef(e.signature.sweeps).take_front(index)), tile(tile),
      inputs(inputs) {
  for (const ReductionTable &table : inputs.rowReductions)
    tables[table.getOp()->getResult(0)].emplace(table);
}

bool SweepEmitter::isTable(Value value) const {
  Operation *op = value.getDefiningOp();
  return isReduction(op) || isa_and_present<ScaleOp>(op) ||
         !(getBlock(e.signature, value) == BlockShape{1, 1});
}

/// Whether `value` is codes whose scales come from this tile's amax.
bool SweepEmitter::waitsForTile(Value value) const {
  auto quantize = value.getDefiningOp<QuantizeOp>();
  auto scale =
      quantize ? quantize.getScale().getDefiningOp<ScaleOp>() : nullptr;
  auto amax = scale ? scale.getInput().getDefiningOp<AmaxOp>() : nullptr;
  return amax && !isRowReduction(amax);
}

/// Where `value` can be read, if it is an argument or was stored earlier.
Pointer SweepEmitter::getMemory(Value value) const {
  if (isa<BlockArgument>(value))
    return e.getInput(value);
  for (const KernelSignature::Sweep &other : earlier)
    if (llvm::is_contained(other.stores, value))
      return e.getOutput(value);
  return {};
}

/// A constant is better left to LLVM than put in a table.
static bool isConstant(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getInput();
  return bool(value.getDefiningOp<arith::ConstantOp>());
}

/// Finds the tables that a pass looks up to compute the matrices `roots`.
/// Returns the number of values that it handles.
size_t SweepEmitter::findTables(ArrayRef<Value> roots,
                                SetVector<Value> &found) {
  SetVector<Value> work(roots.begin(), roots.end());
  for (size_t i = 0; i < work.size(); ++i) {
    Value value = work[i];
    if (isConstant(value) || tables.contains(value) ||
        value.getDefiningOp<DotOp>())
      continue;
    if (isTable(value))
      found.insert(value);
    else if (getMemory(value))
      touched.insert(value);
    else
      work.insert_range(getNeededOperands(value.getDefiningOp()));
  }
  return work.size();
}

/// Makes a table of each of `values`, with one loop for each shape of block.
void SweepEmitter::fillTables(ArrayRef<Value> values) {
  SetVector<Value> work(values.begin(), values.end());
  for (size_t i = 0; i < work.size(); ++i) {
    Value value = work[i];
    if (tables.contains(value))
      continue;
    if (isa<BlockArgument>(value))
      tables[value].emplace(e, tile, value).read(e.getInput(value));
    else
      work.insert_range(getNeededOperands(value.getDefiningOp()));
  }
  for (Value first : values) {
    SmallVector<std::pair<Value, Table>, 2> group;
    for (Value value : values)
      if (!tables.contains(value) &&
          getBlock(e.signature, value) == getBlock(e.signature, first) &&
          spansBatch(e.signature, value) == spansBatch(e.signature, first))
        group.emplace_back(value, Table(e, tile, value));
    if (group.empty())
      continue;
    group.front().second.forEachVector([&](Expr offset, int64_t lanes) {
      auto source = [&](Value value) {
        return tables.contains(value)
                   ? fromStorage(tables.at(value)->load(offset, lanes), value)
                   : Expr();
      };
      Evaluator evaluator(e, lanes, source);
      for (auto &[value, table] : group)
        table.store(offset, evaluator.getStored(value));
    });
    for (auto &[value, table] : group)
      tables[value].emplace(table);
  }
}

void SweepEmitter::emitStep(const Pass &pass, Expr row, Expr col, Span span) {
  auto source = [&](Value value) {
    if (tables.contains(value))
      return fromStorage(tables.at(value)->lookUp(row, col), value);
    if (value.getDefiningOp<DotOp>())
      return round(inputs.getDot(row, col), getElementTypeOrSelf(value));
    if (Pointer memory = getMemory(value))
      return fromStorage((memory + getOffset(tile, value, row, col)).load(span),
                         value);
    return Expr();
  };
  Evaluator evaluator(e, span.lanes, source);
  for (const ReductionTable &table : pass.reductions)
    table.add(row, col, evaluator.get(table.getOp()->getOperand(0)), span);
  // Every load comes before the first store, which may overwrite an input.
  auto results = llvm::map_to_vector(
      pass.results, [&](Value value) { return evaluator.getStored(value); });
  for (auto [value, stored] : llvm::zip_equal(pass.results, results)) {
    if (llvm::is_contained(sweep.stores, value))
      (e.getOutput(value) + getOffset(tile, value, row, col))
          .store(stored, span);
    if (staged.contains(value))
      staged.at(value)->storeRow(row, col, stored);
  }
}

void SweepEmitter::emitPass(const Pass &pass, bool isLast) {
  SmallVector<Value> roots(pass.results.getArrayRef());
  for (const ReductionTable &table : pass.reductions)
    roots.push_back(table.getOp()->getOperand(0));
  if (roots.empty())
    return;
  SetVector<Value> needed;
  size_t size = findTables(roots, needed);
  // An inverse scale comes from the same few ops as its scale.
  for (Value value : SmallVector<Value>(needed.getArrayRef()))
    if (auto scale = value.getDefiningOp<ScaleOp>())
      needed.insert(scale.getScaleInv());
  fillTables(needed.getArrayRef());

  // Masks slow a short step down, and a long one is slow to compile twice.
  constexpr size_t kShortStep = 12;
  auto loop =
      size <= kShortStep ? &Emitter::loopVectors : &Emitter::loopCompactly;
  e.loop(tile.rows.count, [&](Expr row) {
    (e.*loop)(tile.cols.count, e.sweepLanes, [&](Expr col, Span span) {
      // A tile's rows are too short for the hardware to see a stream in them.
      if (isLast && inputs.ahead)
        for (Value matrix : touched)
          prefetchRun(tile, matrix, row, col + inputs.ahead, span.lanes);
      emitStep(pass, row, col, span);
    });
    for (const ReductionTable &table : pass.reductions)
      table.endRow(row);
  });

  for (const ReductionTable &table : pass.reductions) {
    if (isRowReduction(table.getOp()))
      continue;
    table.finish();
    tables[table.getOp()->getResult(0)].emplace(table);
  }
  for (Value value : pass.results)
    if (staged.contains(value))
      tables[value].emplace(*staged.at(value));
}

void SweepEmitter::emitTransposedCodes(const Table &codes, Value result) {
  constexpr int64_t kBand = 16;
  int64_t height = 4 * e.isa.lanes, stride = tile.cols.capacity;
  int64_t length = llvm::alignTo(tile.rows.capacity, 64);
  // A short tile's codes are read past their end, into this later memory.
  Pointer band =
      e.allocate(e.i8, kBand * length + (length - tile.rows.capacity) * stride);
  Expr pitch = e.getLength(result, -1);
  Pointer output = e.getOutput(result) +
                   (tile.batch * tile.cols.total + tile.cols.first) * pitch +
                   tile.rows.first;
  int64_t slot = e.signature.shapes.at(result).back().unit;
  Expr count = slot ? tile.rows.countSlotted(slot) : tile.rows.count;
  if (slot)
    (codes.getData() + tile.rows.count * stride)
        .clear((count - tile.rows.count) * stride);
  e.loop(0, select(count == 0, 0, tile.cols.count), kBand, [&](Expr col) {
    e.loop(0, count, height, [&](Expr row) {
      SmallVector<Expr> columns =
          loadColumns(codes.getData() + row * stride + col, stride, height);
      for (int64_t i = 0; i < kBand; ++i)
        (band + i * length + row).store(columns[i]);
    });
    e.loop(min(tile.cols.count - col, kBand), [&](Expr i) {
      for (int64_t row = 0; row < length; row += 64)
        (output + (col + i + kBand) * pitch + row).prefetch();
      copyRow(band + i * length, output + (col + i) * pitch, count);
    });
  });
}

/// The value that `result` is the transpose of, or else `result`.
static Value getUntransposed(Value result) {
  auto transpose = result.getDefiningOp<TransposeOp>();
  return transpose ? transpose.getInput() : result;
}

void SweepEmitter::planPasses(Pass &first, Pass &second) {
  for (const ReductionTable &table : inputs.rowReductions)
    if (llvm::is_contained(sweep.ops, table.getOp()))
      first.reductions.push_back(table);
  for (Operation *op : sweep.ops)
    if (isReduction(op) && !isRowReduction(op))
      first.reductions.emplace_back(e, tile, op);

  auto stage = [&](Value value) {
    if (!staged.contains(value))
      staged[value].emplace(e, tile, value);
  };
  for (Value result : sweep.stores) {
    Value value = getUntransposed(result);
    if (isTable(value))
      continue;
    if (value != result)
      stage(value);
    else
      touched.insert(value);
    (waitsForTile(value) ? second : first).results.insert(value);
  }
  for (Value codes : second.results) {
    Value matrix = codes.getDefiningOp()->getOperand(0);
    // The first pass of a product may overwrite its inputs.
    if (getMemory(matrix) && !e.signature.dot)
      continue;
    stage(matrix);
    first.results.insert(matrix);
  }
}

/// Writes a result that the passes have left in a table.
void SweepEmitter::writeResult(Value result) {
  Value value = getUntransposed(result);
  Operation *op = value.getDefiningOp();
  Pointer output = e.getOutput(result);
  if (isSharedAmax(e.signature, op))
    tables.at(value)->raise(output);
  else if (isTable(value) && !isRowReduction(op))
    tables.at(value)->write(output, /*transposed=*/value != result);
  else if (value != result)
    emitTransposedCodes(*tables.at(value), result);
}

void SweepEmitter::emit() {
  Pass first, second;
  planPasses(first, second);
  emitPass(first, /*isLast=*/second.results.empty());
  emitPass(second, /*isLast=*/true);

  SetVector<Value> stored;
  for (Value value : llvm::map_range(sweep.stores, getUntransposed))
    if (isTable(value))
      stored.insert(value);
  fillTables(stored.getArrayRef());
  for (Value result : sweep.stores)
    writeResult(result);
}

void emitSweep(Emitter &e, size_t index, const Tile &tile,
               const SweepInputs &inputs) {
  SweepEmitter(e, index, tile, inputs).emit();
}

TileNeeds::TileNeeds(const KernelSignature &signature,
                     ArrayRef<KernelSignature::Sweep> sweeps) {
  for (const KernelSignature::Sweep &sweep : sweeps) {
    for (Operation *op : sweep.ops) {
      if (auto transpose = dyn_cast<TransposeOp>(op)) {
        transposes = true;
        rowMultiple =
            std::max(rowMultiple, int64_t(transpose.getSlot().value_or(1)));
      }
      if (isa<BroadcastOp>(op))
        hasWideTables |= getBlock(signature, op->getOperand(0)).cols == 1;
      if (!isa<AmaxOp, ReduceOp, ScaleOp, QuantizeOp>(op))
        continue;
      auto quantize = dyn_cast<QuantizeOp>(op);
      BlockShape block = getBlock(
          signature, quantize ? Value(quantize.getScale()) : op->getResult(0));
      rowMultiple = std::max(rowMultiple, block.rows);
      colMultiple = std::max(colMultiple, block.cols);
      if (block.cols == BlockShape::kWhole)
        continue;
      hasWideTables = true;
      hasTallBlocks |= block.rows != 1;
    }
  }
}

LogicalResult checkBlocks(KernelOp kernel) {
  for (Operation &op : *kernel.getBody()) {
    auto block = BlockShape::get(op.getAttrOfType<DenseI64ArrayAttr>("block"));
    if (failed(checkExtent(&op, block.rows, 1)) ||
        failed(checkExtent(&op, block.cols, 1)))
      return failure();
  }
  return success();
}

void clearSharedAmaxes(Emitter &e, KernelOp kernel) {
  for (AmaxOp amax : kernel.getBody()->getOps<AmaxOp>()) {
    Pointer output = e.getOutput(amax);
    if (!output || !isSharedAmax(e.signature, amax))
      continue;
    Expr count = e.index(1);
    for (int64_t axis : llvm::seq(amax.getType().getRank()))
      count = count * e.getLength(amax, axis);
    // A second run reads the amaxes, and finds the same ones again.
    output.clear(e.signature.speculative.empty()
                     ? count
                     : select(e.isSecondRun(), 0, count));
  }
}

} // namespace mlir::fp8::cpu
