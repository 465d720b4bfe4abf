#include "Needs.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

bool triton::variesAlong(const KernelSignature &signature, Value value,
                         unsigned size) {
  return llvm::any_of(signature.shapes.at(value), [&](auto axis) {
    return axis.size == size && axis.block != BlockShape::kWhole;
  });
}

bool triton::isMatrix(const KernelSignature &signature, Value value) {
  const KernelSignature::Shape &shape = signature.shapes.at(value);
  return shape.size() >= 2 && shape.back().block == 1 &&
         shape.end()[-2].block == 1;
}

SmallVector<Value> triton::getOutputs(const KernelSignature &signature) {
  SmallVector<Value> outputs;
  for (Operation &op : *Value(signature.buffers.front()).getParentBlock())
    for (Value result : op.getResults())
      if (llvm::is_contained(signature.buffers, result))
        outputs.push_back(result);
  return outputs;
}

static void addSources(Value value, SetVector<Value> &sources) {
  if (sources.contains(value))
    return;
  Operation *op = value.getDefiningOp();
  if (op && !isa<DotOp>(op) && !isRowReduction(op))
    for (Value operand : getNeededOperands(op))
      addSources(operand, sources);
  sources.insert(value);
}

SetVector<Value> triton::getSources(ArrayRef<Value> roots) {
  SetVector<Value> sources;
  for (Value root : roots)
    addSources(root, sources);
  return sources;
}

static int64_t getBlockWidth(const KernelSignature &signature, Value value) {
  for (auto [size, block, unit] : signature.shapes.at(value))
    if (size == getColumnSize(signature))
      return block;
  return BlockShape::kWhole;
}

SmallVector<Value> triton::getWideSources(const KernelSignature &signature,
                                          ArrayRef<Value> roots, int64_t step) {
  return llvm::filter_to_vector(getSources(roots), [&](Value value) {
    return getBlockWidth(signature, value) > step;
  });
}

int64_t triton::getLeastStep(const KernelSignature &signature, int64_t width) {
  int64_t step = 1;
  for (Value value : getSources(getOutputs(signature)))
    if (int64_t block = getBlockWidth(signature, value); block != width)
      step = std::max(step, block);
  return step;
}

Footprint triton::getFootprint(const KernelSignature &signature,
                               ArrayRef<Value> roots) {
  unsigned rows = getRowSize(signature), cols = getColumnSize(signature);
  Footprint footprint;
  for (Value value : getSources(roots)) {
    for (auto [size, block, unit] : signature.shapes.at(value)) {
      if (size == rows)
        footprint.rows = std::max({footprint.rows, block, unit});
      if (size == cols)
        footprint.cols = std::max(footprint.cols, block);
    }
    footprint.isTall |= variesAlong(signature, value, cols) &&
                        (value.getDefiningOp<TransposeOp>() ||
                         (value.getDefiningOp<AmaxOp>() &&
                          !variesAlong(signature, value, rows)));
  }
  footprint.isTall |= footprint.rows > 1;
  return footprint;
}
