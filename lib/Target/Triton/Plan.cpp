// Plans follow from timings on sm_90, and elsewhere from the compiler's figures
// for registers and shared memory.

#include "Plan.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include <numeric>

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

std::string Plan::getName() const {
  std::string name;
  llvm::raw_string_ostream out(name);
  llvm::ListSeparator times("x");
  for (int64_t length : tile)
    out << times << (length ? std::to_string(length) : "all");
  if (step)
    out << " step=" << step;
  if (strip)
    out << " strip=" << strip << "x" << stripStep;
  if (splits > 1)
    out << " splits=" << splits;
  out << " warps=" << warps << " stages=" << stages
      << (takesAllRegisters ? " all-registers" : "")
      << (joinsGradients ? " joined" : "")
      << (usesDescriptors ? " descriptors" : "")
      << (isPersistent ? " persistent" : "");
  return name;
}

int64_t triton::getMultiple(int64_t size, int64_t limit) {
  return ShapedType::isDynamic(size) ? 1 : std::gcd(size, limit);
}

int64_t triton::estimateSize(const KernelSignature &signature, unsigned index) {
  int64_t value = signature.sizes[index].value;
  return ShapedType::isDynamic(value) ? 4096 : value;
}

static Plan planUpdate(UpdateScaleOp update, const KernelSignature &signature) {
  // The default history, in one step: eight entries for each thread.
  constexpr int64_t entries = 1024;
  Plan plan(signature);
  int64_t length = update.getUpdate().getHistoryLen();
  plan.tile[1] = std::min<int64_t>(llvm::PowerOf2Ceil(length), entries);
  plan.tile[0] = std::min<int64_t>(entries / plan.tile[1], 128);
  return plan;
}

/// A tile holds whole blocks in registers, and 128x128 is all that fits.
static LogicalResult checkBlocks(KernelOp kernel) {
  constexpr int64_t largest = 128;
  for (Operation &op : *kernel.getBody()) {
    auto [rows, cols] =
        BlockShape::get(op.getAttrOfType<DenseI64ArrayAttr>("block"));
    for (int64_t side : {rows, cols})
      if (side > largest || (side & (side - 1)))
        return op.emitError("GPU casts need blocks whose sides are powers of "
                            "two up to ")
               << largest << ", or whole axes, but got " << side;
  }
  return success();
}

FailureOr<SmallVector<Plan>> triton::listPlans(KernelOp kernel,
                                               const KernelSignature &signature,
                                               const Gpu &architecture,
                                               bool mayPersist) {
  for (const KernelSignature::Size &size : signature.sizes)
    if (size.value > INT32_MAX)
      return kernel.emitError("GPU kernels take axes of at most ")
             << INT32_MAX << " elements, but got " << size.value;
  if (auto update = dyn_cast<UpdateScaleOp>(kernel.getBody()->front()))
    return SmallVector<Plan>{planUpdate(update, signature)};
  if (signature.attention)
    return planAttention(signature, architecture);
  if (failed(checkBlocks(kernel)))
    return failure();

  FailureOr<SmallVector<Plan>> plans =
      signature.dot ? planProduct(signature, architecture, mayPersist)
                    : planCast(signature, architecture);
  if (failed(plans))
    return failure();
  llvm::StringSet<> names;
  SmallVector<Plan> distinct;
  for (Plan &plan : *plans)
    if (names.insert(plan.getName()).second)
      distinct.push_back(std::move(plan));
  return distinct;
}
