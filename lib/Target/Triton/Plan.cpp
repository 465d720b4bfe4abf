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

/// With fewer elements than this in an access, addresses crowd out data.
constexpr int64_t kLeastVector = 8;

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

/// Assumes what is known of the axes that are contiguous in some matrix, and
/// returns whether all of those can be accessed as vectors.
static bool assumeMultiples(Plan &plan, const KernelSignature &signature) {
  bool vectorized = true;
  for (Value buffer : signature.buffers) {
    const KernelSignature::Shape &shape = signature.shapes.at(buffer);
    if (shape.empty() || shape.back().block != 1 || shape.end()[-2].block != 1)
      continue;
    unsigned size = shape.back().size;
    plan.multiples[size] = getMultiple(signature.sizes[size].value, kAlignment);
    vectorized &= plan.multiples[size] >= kLeastVector;
  }
  return vectorized;
}

static FailureOr<Plan> planCast(KernelOp kernel,
                                const KernelSignature &signature) {
  Plan plan = makePlan(signature);
  unsigned rows = signature.sizes.size() - 2, cols = rows + 1;
  for (Operation &op : *kernel.getBody()) {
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

  // Rows of 128 codes fill a cache line, and 64 transposed codes two sectors.
  // Every thread computes the scales of all the blocks that it touches, so a
  // tile that is one block high does the least of that.
  bool vectorized = assumeMultiples(plan, signature);
  if (plan.tile[rows] < 32)
    plan.tile[rows] = vectorized ? 64 : 32;
  plan.tile[cols] = std::max<int64_t>(plan.tile[cols], vectorized ? 128 : 32);
  // A thread's own overhead is small beside 64 elements. Fewer fit in its
  // registers when each needs an address, or HiF8's long formula.
  bool encodesHiF8 =
      llvm::any_of(kernel.getBody()->getOps<QuantizeOp>(), [](QuantizeOp op) {
        return getFormat(op.getType()) == Format::HiF8;
      });
  int64_t perThread = !vectorized ? 16 : encodesHiF8 ? 32 : 64;
  plan.takesAllRegisters = !vectorized;
  plan.warps = plan.tile[rows] * plan.tile[cols] / (32 * perThread);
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
                                          const Architecture &architecture) {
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
    return {architecture.sharedOperands ? ProductTile{64, 128, 4}
                                        : ProductTile{128, 64, 8},
            {64, 64, 4}};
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
  bool vectorized = getMultiple(depth, kAlignment) >= kLeastVector;
  plan.tile[k] = chooseDepth(dot, plan.accumulation, vectorized);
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
  plan.takesAllRegisters = !vectorized;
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
