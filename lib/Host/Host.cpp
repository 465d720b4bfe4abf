#include "fp8/Host/Host.h"
#include "Linalg/Linalg.h"
#include "StableHLO/StableHLO.h"
#include "fp8/Host/Foreign.h"

using namespace mlir;
using namespace mlir::fp8;

Axes Contraction::getFree(unsigned side) const {
  Axes free;
  for (int64_t axis : llvm::seq(getType(side).getRank()))
    if (!llvm::is_contained(batch[side], axis) &&
        !llvm::is_contained(contracted[side], axis))
      free.push_back(axis);
  return free;
}

Axes Contraction::getResultShape() const {
  Axes shape;
  for (int64_t axis : batch[0])
    shape.push_back(getType(0).getDimSize(axis));
  if (groups && batch[1].empty())
    shape.push_back(getBatchSize());
  for (unsigned side : {0, 1})
    for (int64_t axis : getFree(side))
      shape.push_back(getType(side).getDimSize(axis));
  return shape;
}

int64_t Contraction::getBatchSize() const {
  if (groups)
    return typeOf(groups).getDimSize(0);
  auto sizes = llvm::map_to_vector(
      batch[0], [&](int64_t axis) { return getType(0).getDimSize(axis); });
  return ShapedType::isStaticShape(sizes) ? llvm::product_of(sizes)
                                          : ShapedType::kDynamic;
}

/// Within these limits, counts of elements and of bytes cannot overflow.
static LogicalResult checkSizes(Operation *op, TypeRange types) {
  constexpr int64_t kMaxRank = 64, kMaxBits = 48;
  for (Type type : types) {
    auto tensor = dyn_cast<RankedTensorType>(type);
    if (!tensor)
      continue;
    uint64_t count = 1;
    for (int64_t size : tensor.getShape())
      count =
          llvm::SaturatingMultiply<uint64_t>(count, std::max<int64_t>(size, 1));
    if (tensor.getRank() > kMaxRank || count > uint64_t(1) << kMaxBits)
      return emitError(op->getLoc())
             << "expected a tensor of at most " << kMaxRank << " axes and 2^"
             << kMaxBits << " elements, but got " << type;
  }
  return success();
}

const Host *Host::get(ModuleOp module) {
  WalkResult sized = module.walk([](Operation *op) -> WalkResult {
    for (Region &region : op->getRegions())
      if (failed(checkSizes(op, region.getArgumentTypes())))
        return failure();
    return checkSizes(op, op->getResultTypes());
  });
  if (sized.wasInterrupted())
    return nullptr;
  Attribute named = module->getAttr(lin::kHostAttr);
  if (named && named != StringAttr::get(module.getContext(), lin::kHostName)) {
    emitError(module.getLoc()) << "expected '" << lin::kHostAttr << "' to be \""
                               << lin::kHostName << "\", but got " << named;
    return nullptr;
  }
  bool hasLinalg = bool(named), hasStableHLO = false;
  WalkResult checked = module.walk([&](Operation *op) -> WalkResult {
    StringRef dialect = op->getName().getDialectNamespace();
    if (std::string what = describeForeignOp(op->getName().getStringRef());
        !what.empty())
      return emitError(op->getLoc())
             << "expected a StableHLO or linalg module, but it holds " << what;
    hasLinalg |= dialect == "linalg" || dialect == "tm_tensor";
    hasStableHLO |= llvm::is_contained({"stablehlo", "chlo", "sdy"}, dialect);
    if (hasLinalg && hasStableHLO)
      return op->emitError("expected a StableHLO or a linalg module, but it "
                           "has ops of both");
    return hlo::verify(op);
  });
  if (checked.wasInterrupted())
    return nullptr;
  return hasLinalg ? &lin::getHost() : &hlo::getHost();
}

void fp8::registerHostDialects(DialectRegistry &registry) {
  hlo::registerDialects(registry);
  lin::registerDialects(registry);
}

Value Host::bringInScope(HostBuilder &b, Value value) const {
  SmallVector<Operation *> between;
  for (Block *block = b.getBlock(); block != value.getParentBlock();
       block = block->getParentOp()->getBlock())
    if (getKind(block->getParentOp()) == OpKind::PerDevice)
      between.push_back(block->getParentOp());
  for (Operation *op : llvm::reverse(between)) {
    size_t i = llvm::find(op->getOperands(), value) - op->operand_begin();
    value = i < op->getNumOperands() ? op->getRegion(0).getArgument(i)
                                     : b.addWholeOperand(op, value);
  }
  return value;
}
