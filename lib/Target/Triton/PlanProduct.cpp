// Tiles for products and their epilogues.

#include "Plan.h"
#include "mlir/IR/TypeUtilities.h"
#include <numeric>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

namespace {
struct ProductTile {
  int64_t m, n, warps;
};
} // namespace

/// The depth of one FP8 tensor-core instruction, and of an MX block.
constexpr int64_t kInstructionDepth = 32;
/// One 128-byte swizzled row of shared memory. With a split accumulator it is
/// also how often partial sums reach f32.
constexpr int64_t kStepDepth = 128;

bool triton::widensCodes(DotOp dot) {
  return !isNative(dot.getLhs().getType()) || !isNative(dot.getRhs().getType());
}

static Accumulation chooseAccumulation(DotOp dot, const Gpu &architecture) {
  int64_t depth = BlockShape::get(dot.getLhsBlockAttr()).cols;
  if (depth == BlockShape::kWhole) {
    bool split = dot.getSplitAccumulator() && architecture.narrowAccumulator &&
                 !widensCodes(dot);
    return split ? Accumulation::Split : Accumulation::Direct;
  }
  auto isExponent = [](Value scales) {
    return isa<Float8E8M0FNUType>(getElementTypeOrSelf(scales));
  };
  bool native = architecture.hasMx() && depth == kInstructionDepth &&
                isExponent(dot.getLhsScaleInv()) &&
                isExponent(dot.getRhsScaleInv()) && !widensCodes(dot);
  return native ? Accumulation::BlockScaled : Accumulation::Scaled;
}

/// Codes that pass through registers take short steps.
static int64_t chooseDepth(DotOp dot, Accumulation accumulation,
                           bool vectorized) {
  // Eight warps on a tile of 64 rows need this depth to copy 16 bytes each.
  if (widensCodes(dot) && vectorized && accumulation == Accumulation::Scaled)
    return 2 * kInstructionDepth;
  // A bf16 instruction is half as deep.
  if (widensCodes(dot))
    return vectorized ? kInstructionDepth : kInstructionDepth / 2;
  if (vectorized)
    return kStepDepth;
  // Triton's block-scaled dot was written for two blocks or more.
  return kInstructionDepth *
         (accumulation == Accumulation::BlockScaled ? 2 : 1);
}

/// The tiles that compile without spills, largest first. None has fewer than 64
/// rows, below which sm_90 falls back to f16 instructions.
static SmallVector<ProductTile> listTiles(DotOp dot, Accumulation accumulation,
                                          bool vectorized,
                                          const Gpu &architecture) {
  // sm_100 has block-scaled instructions only for 128 rows.
  if (accumulation == Accumulation::BlockScaled && architecture.sharedOperands)
    return vectorized ? SmallVector<ProductTile>{{128, 256, 8}, {128, 128, 4}}
                      : SmallVector<ProductTile>{{128, 32, 8}};
  // Operands pass through registers when they cannot be copied as vectors.
  if (!vectorized)
    return {{64, 64, 8}};
  // Widening is paid for each operand tile, so these stay large.
  if (widensCodes(dot) && accumulation == Accumulation::Direct)
    return {{128, 128, 8}, {64, 64, 4}};
  if (widensCodes(dot))
    return {{64, 64, 8}};
  // A scale for each column takes as many registers as half the accumulator.
  // Two programs of four warps can share a multiprocessor's shared memory, if
  // it is large.
  if (accumulation == Accumulation::Scaled &&
      BlockShape::get(dot.getRhsBlockAttr()).rows % 128 != 0)
    return {ProductTile{128, 64, architecture.sharedOperands ? 4 : 8},
            {64, 64, 4}};
  // The widest tile reads the fewest bytes for each product.
  bool hasLongSteps =
      BlockShape::get(dot.getLhsBlockAttr()).cols % kStepDepth == 0;
  if (architecture.sharedOperands &&
      (accumulation == Accumulation::Direct ||
       (architecture.narrowAccumulator && hasLongSteps)))
    return {{128, 256, 8}, {128, 128, 8}, {64, 64, 4}};
  return {{128, 128, 8}, {64, 64, 4}};
}

/// Of the result, or of an average group of its rows.
static int64_t estimateRows(const KernelSignature &signature) {
  int64_t rows = estimateSize(signature, getRowSize(signature));
  return DotOp(signature.dot).hasGroupedRows()
             ? llvm::divideCeilSigned(
                   rows, estimateSize(signature, signature.groupsSize))
             : rows;
}

/// The first of `tiles` that is not mostly padding and keeps most of a card
/// busy, or else the last.
static size_t chooseTile(ArrayRef<ProductTile> tiles,
                         const KernelSignature &signature,
                         const Gpu &architecture) {
  unsigned rows = getRowSize(signature);
  int64_t batch = rows || signature.groups
                      ? estimateSize(signature, signature.groupsSize)
                      : 1,
          m = estimateRows(signature), n = estimateSize(signature, rows + 1);
  for (auto [index, tile] : llvm::enumerate(tiles)) {
    double programs = double(batch) * llvm::divideCeil(m, tile.m) *
                      llvm::divideCeil(n, tile.n);
    if (2 * m > tile.m && 2 * n > tile.n &&
        programs >= 0.75 * architecture.processors)
      return index;
  }
  return tiles.size() - 1;
}

namespace {
class ProductPlanner {
public:
  ProductPlanner(const KernelSignature &signature, const Gpu &architecture,
                 bool mayPersist)
      : signature(signature), architecture(architecture), dot(signature.dot),
        m(getRowSize(signature)), n(m + 1), k(m + 2),
        footprint(getFootprint(signature, getOutputs(signature))),
        hasEpilogue(signature.sweeps.front().ops.size() > 1), base(signature) {
    planDepth();
    base.isPersistent &= mayPersist;
    assumeMultiples();
  }

  SmallVector<Plan> list() {
    SmallVector<ProductTile> tiles =
        listTiles(dot, base.accumulation, vectorized, architecture);
    // Blocks of 128 columns do not fit beside the widest accumulator.
    if (footprint.cols > kStep && tiles.front().n > 128)
      tiles.erase(tiles.begin());
    size_t chosen = chooseTile(tiles, signature, architecture);
    SmallVector<Plan> plans;
    if (std::optional<Plan> plan = planFewRows())
      plans.push_back(*plan);
    for (ProductTile tile : ArrayRef(tiles).drop_front(chosen)) {
      plans.push_back(make(tile, std::max(kStep, footprint.cols)));
      plans.push_back(make(tile, kStep / 2));
      // A loop over tiles keeps its own values alive through the epilogue.
      if (base.isPersistent)
        plans.push_back(make(tile, kStep / 2, /*persists=*/false));
    }
    // Twice the warps halve what each thread holds.
    ProductTile last = tiles.back();
    last.warps = 8;
    plans.push_back(make(last, kStep / 2, /*persists=*/false));
    plans.back().takesAllRegisters = true;
    // Wide blocks fix the tile, so only its parts can shrink. Ragged rows need
    // an address and a mask for each of their elements.
    if (footprint.cols > kStep) {
      Plan narrow = make(last, kStep / 4, /*persists=*/false);
      narrow.takesAllRegisters = true;
      plans.push_back(narrow);
      narrow.warps = 16;
      plans.push_back(narrow);
    }

    size_t untuned = plans.size();
    addRivals(tiles, chosen, plans);
    for (Plan &plan : llvm::drop_begin(plans, untuned))
      plan.needsTuning = true;
    return plans;
  }

private:
  /// An epilogue on 64 columns at a time fits beside the widest accumulator,
  /// and still stores whole sectors of codes.
  static constexpr int64_t kStep = 64;

  void planDepth() {
    int64_t depth = signature.sizes[k].value;
    if (ShapedType::isDynamic(depth) && dot.getPadded())
      depth = PadOp::kMultiple;
    if (dot.hasGroupedDepth())
      depth = signature.getDepthSlot();
    vectorized = getMultiple(depth, kAlignment) >= kLeastVector;
    base.accumulation = chooseAccumulation(dot, architecture);
    int64_t &step = base.tile[k];
    step = chooseDepth(dot, base.accumulation, vectorized);
    if (base.accumulation == Accumulation::Scaled)
      step = std::gcd(step, BlockShape::get(dot.getLhsBlockAttr()).cols);
    // Whole steps need no mask along K.
    base.multiples[k] = getMultiple(depth, step) == step
                            ? step
                            : getMultiple(depth, kAlignment);
    base.takesAllRegisters = !vectorized;
    // A descriptor needs aligned rows, and pays for itself on long ones.
    base.isPersistent = base.usesDescriptors =
        architecture.hasDescriptors && step == kStepDepth &&
        base.multiples[k] % kAlignment == 0 &&
        (!dot.hasGroupedDepth() || base.multiples[k] == step);
    // Triton loads a step's scales too late once it has joined the two loops.
    base.isPersistent &= base.accumulation != Accumulation::Scaled;
    // Only the kernel knows which of its tiles are empty.
    base.isPersistent |= bool(signature.groups);
  }

  /// Assumes what is known of the axes that the epilogue's matrices end in.
  void assumeMultiples() {
    for (Value buffer : signature.buffers) {
      if (!isMatrix(signature, buffer) || buffer == dot.getLhs() ||
          buffer == dot.getRhs() || isPadded(buffer) ||
          signature.shapes.at(buffer).back().unit)
        continue;
      unsigned size = signature.shapes.at(buffer).back().size;
      int64_t bytes = getElementTypeOrSelf(buffer).getIntOrFloatBitWidth() / 8;
      int64_t wanted = std::max(kAlignment / bytes, kLeastVector);
      base.multiples[size] =
          std::max(base.multiples[size],
                   getMultiple(signature.sizes[size].value, wanted));
      widestElement = std::max(widestElement, bytes);
    }
  }

  Plan make(ProductTile tile, int64_t step, bool persists = true) const {
    Plan plan = base;
    plan.tile[m] = std::max(tile.m, footprint.rows);
    plan.tile[n] = std::max(tile.n, footprint.cols);
    bool hasGrown = plan.tile[m] * plan.tile[n] > tile.m * tile.n;
    plan.warps = hasGrown ? 8 : tile.warps;
    plan.isPersistent &= persists;
    // 128 accumulators for each thread leave room for half a second set.
    bool sumsTwice = plan.accumulation == Accumulation::Split ||
                     plan.accumulation == Accumulation::Scaled;
    plan.dotWidth = std::min<int64_t>(plan.tile[n], sumsTwice ? 128 : 256);
    plan.step = hasEpilogue || plan.isPersistent
                    ? std::clamp(step, getLeastStep(signature, plan.tile[n]),
                                 plan.dotWidth)
                    : plan.dotWidth;
    plan.stages = countStages(plan);
    return plan;
  }

  /// As in decoding, where the weight's bytes are all that counts. Narrow tiles
  /// give each multiprocessor some, and every warp takes its own part of K.
  std::optional<Plan> planFewRows() {
    constexpr int64_t kSide = 16, kWarps = 4, kDepth = kWarps * kStepDepth;
    int64_t block = BlockShape::get(dot.getLhsBlockAttr()).cols;
    if (m != 0 || estimateRows(signature) > kSide ||
        signature.sizes[k].value < 2 * kDepth ||
        base.multiples[k] % kAlignment != 0 || widensCodes(dot) ||
        block > kStepDepth ||
        !llvm::isPowerOf2_64(std::max<int64_t>(block, 1)) ||
        footprint.rows > 1 || footprint.cols > 2 * kSide)
      return std::nullopt;
    Plan plan = base;
    plan.tile[m] = kSide;
    plan.step = plan.dotWidth = plan.tile[n] = std::max(kSide, footprint.cols);
    plan.tile[k] = kWarps * (block ? block : kStepDepth);
    plan.multiples[k] = getMultiple(signature.sizes[k].value, kAlignment);
    plan.splits = plan.warps = kWarps;
    plan.stages = 4;
    plan.accumulation = block ? Accumulation::Scaled : Accumulation::Direct;
    plan.isPersistent = plan.usesDescriptors = false;
    return plan;
  }

  /// Four steps in flight cover the latency of memory, where they fit.
  int64_t countStages(const Plan &plan) const {
    // Four warps cannot keep the tensor cores busy without a second program.
    bool isPaired = plan.warps == 4 && architecture.sharedOperands;
    int64_t paired = isPaired ? countStages(plan, /*isPaired=*/true) : 0;
    // With two, Triton loads and multiplies in turns.
    return paired >= 3 ? paired : countStages(plan, /*isPaired=*/false);
  }

  int64_t countStages(const Plan &plan, bool isPaired) const {
    int64_t room = architecture.sharedLimit / (isPaired ? 2 : 1);
    // Block scales are in flight too.
    if (plan.accumulation == Accumulation::Scaled &&
        architecture.sharedOperands)
      room -= 4 << 10;
    // The next tile's codes arrive while the epilogue changes layouts.
    if (plan.isPersistent)
      room -= plan.tile[m] * plan.step * widestElement;
    int64_t stageBytes = (plan.tile[m] + plan.tile[n]) * plan.tile[k];
    // On an H100, a fourth step of scales for columns costs 7%.
    bool isLean = isPaired && plan.accumulation == Accumulation::Scaled;
    return std::min<int64_t>(room / stageBytes, isLean ? 3 : 4);
  }

  /// Plans that only a timing can rank. With small tiles and few stages, one
  /// program's epilogue runs beside another's loop.
  void addRivals(ArrayRef<ProductTile> tiles, size_t chosen,
                 SmallVector<Plan> &plans) const {
    SmallVector<ProductTile> rivals(tiles.take_front(chosen + 2));
    if (vectorized && base.accumulation != Accumulation::BlockScaled)
      rivals.push_back({64, 128, 4});
    for (ProductTile tile : rivals) {
      for (bool persists : {true, false}) {
        Plan plan = make(tile, kStep, persists);
        plans.push_back(plan);
        plan.stages = std::min<int64_t>(plan.stages, 3);
        plans.push_back(plan);
      }
    }
  }

  const KernelSignature &signature;
  const Gpu &architecture;
  DotOp dot;
  unsigned m, n, k;
  Footprint footprint;
  bool hasEpilogue;
  /// What all plans have in common.
  Plan base;
  bool vectorized = false;
  int64_t widestElement = 1;
};
} // namespace

FailureOr<SmallVector<Plan>>
triton::planProduct(const KernelSignature &signature, const Gpu &architecture,
                    bool mayPersist) {
  DotOp dot = signature.dot;
  if (dot.hasWideLhs())
    return dot.emitError("GPU products need codes on both sides");
  int64_t block = BlockShape::get(dot.getLhsBlockAttr()).cols;
  if (block % kInstructionDepth != 0)
    return dot.emitError("GPU products need blocks whose length along K is a "
                         "multiple of ")
           << kInstructionDepth << ", but got " << block;
  return ProductPlanner(signature, architecture, mayPersist).list();
}
