// Tiles for casts and their producers.

#include "Plan.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {

/// How many elements a program and each of its threads hold at once.
struct Budget {
  int64_t program, thread;
};

/// A thread's own overhead is small beside 64 elements. Fewer fit in its
/// registers when there is more to compute, or when each needs an address.
constexpr Budget kVectorBudgets[] = {
    {8192, 64}, {8192, 32}, {4096, 16}, {4096, 8}};
constexpr Budget kScalarBudgets[] = {{1024, 16}, {1024, 8}, {1024, 4}};

/// This many codes fill a cache line, and a sector of it.
constexpr int64_t kLine = 128, kSector = 32;

class CastPlanner {
public:
  CastPlanner(const KernelSignature &signature, const Gpu &architecture)
      : signature(signature), architecture(architecture),
        rows(getRowSize(signature)), cols(getColumnSize(signature)),
        base(signature) {
    SmallVector<Value> outputs = getOutputs(signature);
    all = getFootprint(signature, outputs);
    llvm::erase_if(outputs, [&](Value output) {
      return !getFootprint(signature, output).isTall;
    });
    tall = getFootprint(signature, outputs);
    for (const KernelSignature::Sweep &sweep : signature.sweeps)
      needsRows |= llvm::any_of(sweep.ops, isRowReduction);
    assumeMultiples();
  }

  SmallVector<Plan> list() const {
    ArrayRef<Budget> budgets =
        vectorized ? ArrayRef(kVectorBudgets) : ArrayRef(kScalarBudgets);
    size_t first = weigh();
    SmallVector<Plan> plans;
    for (size_t index = first; index < budgets.size(); ++index) {
      plans.push_back(make(budgets[index], index > 0 || !vectorized));
      plans.back().takesAllRegisters |= index > first;
    }
    for (Budget budget : budgets) {
      for (bool mayRecompute : {false, true}) {
        plans.push_back(make(budget, mayRecompute));
        plans.back().needsTuning = true;
      }
    }
    return plans;
  }

private:
  /// Assumes what is known of the axes that are contiguous in some matrix.
  void assumeMultiples() {
    for (Value buffer : signature.buffers) {
      if (!isMatrix(signature, buffer) || isPadded(buffer) ||
          signature.shapes.at(buffer).back().unit)
        continue;
      unsigned size = signature.shapes.at(buffer).back().size;
      base.multiples[size] =
          getMultiple(signature.sizes[size].value, kAlignment);
      vectorized &= base.multiples[size] >= kLeastVector;
    }
    base.takesAllRegisters = !vectorized;
  }

  /// The first budget that the body is likely to fit.
  size_t weigh() const {
    int64_t inputs = 0;
    bool computes = needsRows;
    for (Value value : getSources(getOutputs(signature))) {
      Operation *op = value.getDefiningOp();
      inputs += !op && isMatrix(signature, value);
      computes |= op && isKernelArithmetic(op) && !isa<CastOpInterface>(op);
      // A codec is a long formula.
      computes |= isa_and_present<QuantizeOp>(op) && !isNative(value.getType());
    }
    return inputs > 2 ? 2 : computes || inputs > 1;
  }

  Plan make(Budget budget, bool mayRecompute) const {
    Plan plan = base;
    if (needsRows)
      shapeBand(plan, budget.program);
    else
      shapeTile(plan, budget.program);
    int64_t height = plan.tile[rows];
    if (mayRecompute && height * plan.step > budget.program)
      narrow(plan, budget.program);
    plan.warps =
        std::clamp<int64_t>(height * plan.step / (32 * budget.thread), 1, 32);
    // Tall bands are few, so each must keep several loads in flight.
    if (needsRows && all.isTall && vectorized)
      plan.stages = 3;
    return plan;
  }

  /// Long blocks both ways are cheaper to compute twice than to hold at once.
  void narrow(Plan &plan, int64_t elements) const {
    int64_t step = std::max(elements / plan.tile[rows], kAlignment);
    if (tall.cols < all.cols) {
      plan.stripStep = plan.step * (needsRows ? 2 : 1);
      plan.strip = elements / plan.stripStep;
      plan.step = std::max(step, tall.cols);
      return;
    }
    step = std::max(step, getLeastStep(signature, plan.tile[cols]));
    plan.step = std::min(plan.step, step);
  }

  /// Every thread computes the scales of all the blocks that it touches, so a
  /// tile that is one block high does the least of that.
  void shapeTile(Plan &plan, int64_t elements) const {
    int64_t height = all.rows >= kSector ? all.rows
                     : vectorized        ? 2 * kSector
                                         : kSector;
    int64_t width =
        all.isTall ? std::clamp(elements / height, kSector, kLine) : kLine;
    plan.step = plan.tile[cols] = std::max(all.cols, width);
    plan.tile[rows] = std::max({all.rows, all.isTall ? kSector : 1,
                                std::min(height, elements / plan.step)});
  }

  /// A band is read once for each sweep, so the fewer rows it has, the nearer
  /// the cache that serves the later ones.
  void shapeBand(Plan &plan, int64_t elements) const {
    auto length = int64_t(llvm::PowerOf2Ceil(
        std::max({estimateSize(signature, cols), all.cols, kLine})));
    plan.tile[cols] = BlockShape::kWhole;
    if (!all.isTall) {
      elements = std::min<int64_t>(elements, 4096);
      plan.step = std::min(length, elements);
      plan.tile[rows] = elements / plan.step;
      return;
    }
    plan.tile[rows] = std::max(all.rows, kSector);
    plan.step = std::clamp(elements / plan.tile[rows],
                           std::max(all.cols, kAlignment), length);
    // If the bands would leave half the card idle, two programs share each.
    // Both reduce the whole rows, which the second finds in L2.
    double bands =
        double(rows ? estimateSize(signature, 0) : 1) *
        llvm::divideCeil(estimateSize(signature, rows), plan.tile[rows]);
    if (2 * bands <= architecture.processors && length >= 4 * plan.step)
      plan.tile[cols] = length / 2;
  }

  const KernelSignature &signature;
  const Gpu &architecture;
  unsigned rows, cols;
  /// What all plans have in common.
  Plan base;
  /// Of all outputs, and of those that need a tall tile.
  Footprint all, tall;
  bool needsRows = false, vectorized = true;
};

} // namespace

SmallVector<Plan> triton::planCast(const KernelSignature &signature,
                                   const Gpu &architecture) {
  return CastPlanner(signature, architecture).list();
}
