// Tiles were chosen from the compiler's register and shared-memory figures, and
// have not been timed.

#include "Plan.h"
#include <numeric>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

const Architecture *Architecture::find(StringRef name) {
  // The typical cards are the RTX 4090, H100, B200 and RTX 5090.
  static constexpr Architecture table[] = {
      {"sm_89", 89, 99 << 10, 128, /*sharedOperands=*/false,
       /*narrowAccumulator=*/true, /*blockScaled=*/false,
       /*castsThroughF16=*/true},
      {"sm_90", 90, 227 << 10, 132, /*sharedOperands=*/true,
       /*narrowAccumulator=*/true, /*blockScaled=*/false,
       /*castsThroughF16=*/false},
      {"sm_100", 100, 227 << 10, 148, /*sharedOperands=*/true,
       /*narrowAccumulator=*/false, /*blockScaled=*/true,
       /*castsThroughF16=*/false},
      {"sm_120", 120, 99 << 10, 170, /*sharedOperands=*/false,
       /*narrowAccumulator=*/false, /*blockScaled=*/true,
       /*castsThroughF16=*/false}};
  for (const Architecture &architecture : table)
    if (architecture.name == name)
      return &architecture;
  return nullptr;
}

/// The largest power of two, up to `limit`, that is known to divide `size`.
static int64_t getMultiple(int64_t size, int64_t limit) {
  return ShapedType::isDynamic(size) ? 1 : std::gcd(size, limit);
}

/// A plan that covers one batch entry with each program and assumes nothing.
static Plan makePlan(const KernelSignature &signature) {
  Plan plan;
  plan.tile.assign(signature.sizes.size(), 1);
  plan.multiples = plan.tile;
  return plan;
}

//===----------------------------------------------------------------------===//
// Casts
//===----------------------------------------------------------------------===//

/// A tile holds whole blocks in registers, and 128x128 is all that fits.
constexpr int64_t kLargestBlock = 128;

static FailureOr<Plan> planCast(KernelOp kernel,
                                const KernelSignature &signature) {
  Plan plan = makePlan(signature);
  unsigned rows = signature.sizes.size() - 2, cols = rows + 1;
  // Only an axis that is last in some buffer gains from being a multiple.
  plan.multiples[cols] = getMultiple(signature.sizes[cols].value, kAlignment);
  bool vectorized = plan.multiples[cols] >= 8;
  for (Value buffer : signature.buffers) {
    const KernelSignature::Shape &shape = signature.shapes.at(buffer);
    if (shape.empty() || shape.back().size != rows || shape.back().block != 1 ||
        shape.end()[-2].block != 1)
      continue;
    plan.multiples[rows] = getMultiple(signature.sizes[rows].value, kAlignment);
    vectorized &= plan.multiples[rows] >= 8;
  }

  // Rows of 128 codes fill a cache line, and 64 transposed codes two sectors.
  // Without vectors every element needs an address, so fewer fit.
  plan.tile[rows] = vectorized ? 64 : 32;
  plan.tile[cols] = vectorized ? 128 : 64;
  for (Operation &op : kernel.getRegion().front()) {
    for (Value value : llvm::concat<Value>(op.getOperands(), op.getResults())) {
      for (auto [size, block] : signature.shapes.at(value)) {
        if (block > kLargestBlock || (block & (block - 1)))
          return op.emitError("GPU casts need blocks whose sides are powers of "
                              "two up to ")
                 << kLargestBlock << ", or whole axes, but got " << block;
        plan.tile[size] = std::max(plan.tile[size], block);
      }
    }
  }
  int64_t perWarp = 32 * (vectorized ? 32 : 16);
  // Beyond 16 warps, a thread would have fewer than 128 registers.
  plan.warps =
      std::min<int64_t>(plan.tile[rows] * plan.tile[cols] / perWarp, 16);
  return plan;
}

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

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
  return getFormat(dot.getLhs().getType()) == Format::HiF8 ||
         getFormat(dot.getRhs().getType()) == Format::HiF8;
}

static Accumulation chooseAccumulation(DotOp dot,
                                       const Architecture &architecture) {
  int64_t depth = BlockShape::get(dot.getLhsBlockAttr()).cols;
  if (depth == BlockShape::kWhole) {
    bool split = dot.getSplitAccumulator() && architecture.narrowAccumulator &&
                 !widensCodes(dot);
    return split ? Accumulation::Split : Accumulation::Direct;
  }
  auto isExponent = [](Value scales) {
    return isa<Float8E8M0FNUType>(getElementTypeOrSelf(scales));
  };
  bool native = architecture.blockScaled && depth == kInstructionDepth &&
                isExponent(dot.getLhsScaleInv()) &&
                isExponent(dot.getRhsScaleInv()) && !widensCodes(dot);
  return native ? Accumulation::BlockScaled : Accumulation::Scaled;
}

/// The tiles that compile without spills, largest first. None has fewer than 64
/// rows, below which sm_90 falls back to f16 instructions.
static SmallVector<ProductTile> listTiles(DotOp dot, Accumulation accumulation,
                                          bool vectorized,
                                          const Architecture &architecture) {
  // sm_100 has block-scaled instructions only for 128 rows.
  if (accumulation == Accumulation::BlockScaled && architecture.sharedOperands)
    return vectorized ? SmallVector<ProductTile>{{128, 256, 8}, {128, 128, 4}}
                      : SmallVector<ProductTile>{{128, 64, 8}};
  // Operands pass through registers when they cannot be copied as vectors.
  if (!vectorized)
    return {{64, 64, 4}};
  // Widening is paid for each operand tile, so these stay large.
  if (widensCodes(dot) && accumulation == Accumulation::Direct)
    return {{128, 128, 8}, {64, 64, 4}};
  if (widensCodes(dot))
    return {{64, 64, 4}};
  // A scale for each column costs as many registers as half the accumulator.
  // With four warps, two programs share a multiprocessor and take turns at
  // scaling and multiplying.
  if (accumulation == Accumulation::Scaled &&
      BlockShape::get(dot.getRhsBlockAttr()).rows % 128 != 0)
    return {{64, 128, 4}, {64, 64, 4}};
  // 128 accumulators for each thread leave no room for a second set.
  if (accumulation == Accumulation::Direct && architecture.sharedOperands)
    return {{128, 256, 8}, {128, 128, 8}, {64, 64, 4}};
  return {{128, 128, 8}, {64, 64, 4}};
}

/// The largest of `tiles` that is not mostly padding and keeps most of a card
/// busy. Unknown sizes count as large.
static ProductTile chooseTile(ArrayRef<ProductTile> tiles,
                              ArrayRef<KernelSignature::Size> sizes,
                              const Architecture &architecture) {
  auto get = [&](size_t fromEnd) -> int64_t {
    if (fromEnd > sizes.size())
      return 1;
    int64_t value = sizes.end()[-fromEnd].value;
    return ShapedType::isDynamic(value) ? 4096 : value;
  };
  int64_t batch = get(4), m = get(3), n = get(2);
  for (ProductTile tile : tiles) {
    double programs = double(batch) * llvm::divideCeil(m, tile.m) *
                      llvm::divideCeil(n, tile.n);
    if (2 * m > tile.m && 2 * n > tile.n &&
        programs >= 0.75 * architecture.processors)
      return tile;
  }
  return tiles.back();
}

static FailureOr<Plan> planProduct(DotOp dot, const KernelSignature &signature,
                                   const Architecture &architecture) {
  int64_t block = BlockShape::get(dot.getLhsBlockAttr()).cols;
  if (block % kInstructionDepth != 0)
    return dot.emitError("GPU products need blocks whose length along K is a "
                         "multiple of ")
           << kInstructionDepth << ", but got " << block;

  Plan plan = makePlan(signature);
  unsigned k = signature.sizes.size() - 1, n = k - 1, m = k - 2;
  plan.accumulation = chooseAccumulation(dot, architecture);
  int64_t depth = signature.sizes[k].value;
  bool vectorized = getMultiple(depth, kAlignment) >= 8;
  // Codes that pass through registers take shorter steps.
  plan.tile[k] = vectorized && !widensCodes(dot) ? kStepDepth : 32;
  if (plan.accumulation == Accumulation::BlockScaled)
    plan.tile[k] = kStepDepth;
  if (plan.accumulation == Accumulation::Scaled)
    plan.tile[k] = std::gcd(plan.tile[k], block);
  // Whole steps need no mask along K.
  plan.multiples[k] = getMultiple(depth, plan.tile[k]) == plan.tile[k]
                          ? plan.tile[k]
                          : getMultiple(depth, kAlignment);
  plan.multiples[n] = getMultiple(signature.sizes[n].value, 8);

  ProductTile tile =
      chooseTile(listTiles(dot, plan.accumulation, vectorized, architecture),
                 signature.sizes, architecture);
  plan.tile[m] = tile.m;
  plan.tile[n] = tile.n;
  plan.warps = tile.warps;
  // Four steps in flight cover the latency of memory, where they fit.
  int64_t stageBytes = (tile.m + tile.n) * plan.tile[k];
  plan.stages = std::min<int64_t>(architecture.sharedLimit / stageBytes, 4);
  return plan;
}

//===----------------------------------------------------------------------===//
// Updates
//===----------------------------------------------------------------------===//

static Plan planUpdate(UpdateScaleOp update, const KernelSignature &signature) {
  // The default history, in one step: eight entries for each thread.
  constexpr int64_t entries = 1024;
  Plan plan = makePlan(signature);
  int64_t length = update.getUpdate().getHistoryLen();
  plan.tile[1] = std::min<int64_t>(llvm::PowerOf2Ceil(length), entries);
  plan.tile[0] = std::min<int64_t>(entries / plan.tile[1], 128);
  return plan;
}

FailureOr<Plan> triton::choosePlan(KernelOp kernel,
                                   const KernelSignature &signature,
                                   const Architecture &architecture) {
  for (const KernelSignature::Size &size : signature.sizes)
    if (size.value > INT32_MAX)
      return kernel.emitError("GPU kernels take axes of at most ")
             << INT32_MAX << " elements, but got " << size.value;

  Operation &first = kernel.getRegion().front().front();
  switch (signature.form) {
  case KernelSignature::Form::Cast:
    return planCast(kernel, signature);
  case KernelSignature::Form::Product:
    return planProduct(cast<DotOp>(first), signature, architecture);
  case KernelSignature::Form::Update:
    return planUpdate(cast<UpdateScaleOp>(first), signature);
  }
  llvm_unreachable("unknown form");
}
