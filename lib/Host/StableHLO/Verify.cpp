// Checks the ops whose structure the passes rely on.

#include "StableHLO.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;

/// The passes list devices one by one.
constexpr int64_t kMaxDevices = 1 << 20;

static bool areTensors(TypeRange types) {
  return llvm::all_of(types, llvm::IsaPred<RankedTensorType>);
}

static bool areDistinctAxes(Axes axes, int64_t rank) {
  llvm::sort(axes);
  return std::adjacent_find(axes.begin(), axes.end()) == axes.end() &&
         (axes.empty() || (axes.front() >= 0 && axes.back() < rank));
}

static Axes pick(ShapedType type, ArrayRef<int64_t> axes) {
  return llvm::map_to_vector<4>(
      axes, [&](int64_t axis) { return type.getDimSize(axis); });
}

static bool isConsistent(const Contraction &dot) {
  Axes paired[2];
  for (unsigned side : {0, 1}) {
    Axes axes = dot.batch[side];
    axes.append(dot.contracted[side]);
    if (!areDistinctAxes(axes, dot.getType(side).getRank()))
      return false;
    paired[side] = pick(dot.getType(side), axes);
  }

  return dot.batch[0].size() == dot.batch[1].size() &&
         succeeded(verifyCompatibleShape(paired[0], paired[1])) &&
         succeeded(verifyCompatibleShape(
             dot.getResultShape(),
             cast<ShapedType>(dot.op->getResultTypes()[0]).getShape()));
}

FailureOr<Contraction> hlo::readProduct(Operation *op) {
  if (op->getNumOperands() != 2 || op->getNumResults() != 1 ||
      !areTensors(op->getOperandTypes()) || !areTensors(op->getResultTypes()))
    return failure();
  Contraction dot{op};
  std::string numbers = getText(op, "dot_dimension_numbers");
  for (unsigned side : {0, 1}) {
    std::string prefix = side ? "rhs_" : "lhs_";
    auto batch = parseAxes(numbers, prefix + "batching_dimensions"),
         contracted = parseAxes(numbers, prefix + "contracting_dimensions");
    if (failed(batch) || failed(contracted))
      return failure();
    dot.batch[side] = *batch;
    dot.contracted[side] = *contracted;
    if (getName(op) == "dot")
      dot.contracted[side] = {side ? 0 : dot.getType(0).getRank() - 1};
  }
  // An algorithm may also ask for no more than one pass of 16-bit operands.
  std::string algorithm = getText(op, "algorithm");
  bool isOnePass =
      StringRef(algorithm).contains("num_primitive_operations = 1") &&
      StringRef(algorithm).contains("f16, rhs_precision_type");
  dot.isPrecise =
      (!algorithm.empty() && !isOnePass) ||
      StringRef(getText(op, "precision_config")).contains("HIGHEST");
  if (!isConsistent(dot))
    return failure();
  return dot;
}

static bool isViewConsistent(Operation *op, StringRef name) {
  if (op->getNumOperands() == 0 || op->getNumResults() != 1 ||
      !areTensors(op->getOperandTypes()) || !areTensors(op->getResultTypes()))
    return false;
  auto from = cast<ShapedType>(op->getOperand(0).getType()),
       to = cast<ShapedType>(op->getResult(0).getType());
  size_t rank = from.getRank();
  if (name == "transpose") {
    Axes permutation = hlo::getIntegers(op, "permutation");
    return permutation.size() == rank && areDistinctAxes(permutation, rank) &&
           succeeded(
               verifyCompatibleShape(pick(from, permutation), to.getShape()));
  }
  if (name == "reshape")
    return !from.hasStaticShape() || !to.hasStaticShape() ||
           from.getNumElements() == to.getNumElements();
  if (name == "broadcast_in_dim")
    return hlo::getIntegers(op, "broadcast_dimensions").size() == rank;
  if (name == "dynamic_update_slice")
    return op->getNumOperands() == rank + 2 && from == to &&
           cast<ShapedType>(op->getOperand(1).getType()).getRank() ==
               int64_t(rank);
  if (name == "convert")
    return succeeded(verifyCompatibleShape(from, to));
  return size_t(to.getRank()) == rank &&
         (name != "dynamic_slice" || op->getNumOperands() == rank + 1) &&
         (name != "slice" ||
          hlo::getIntegers(op, "start_indices").size() == rank);
}

/// The one block of a region, if its last op has no results.
static Block *getBody(Region &region) {
  Block *block = region.hasOneBlock() ? &region.front() : nullptr;
  return block && !block->empty() && block->back().getNumResults() == 0
             ? block
             : nullptr;
}

static bool isLoopConsistent(Operation *op) {
  if (op->getNumRegions() != 2)
    return false;
  Block *condition = getBody(op->getRegion(0)),
        *body = getBody(op->getRegion(1));
  size_t count = op->getNumResults();
  return condition && body && op->getNumOperands() == count &&
         condition->getNumArguments() == count &&
         condition->back().getNumOperands() == 1 &&
         body->getNumArguments() == count &&
         body->back().getNumOperands() == count;
}

static bool areBodiesConsistent(Operation *op, size_t numArguments) {
  return op->getNumRegions() > 0 &&
         llvm::all_of(op->getRegions(), [&](Region &region) {
           Block *body = getBody(region);
           return body && body->getNumArguments() == numArguments &&
                  body->back().getNumOperands() == op->getNumResults();
         });
}

static bool hasShardings(Operation *op, StringRef attribute, size_t count) {
  return !op->getAttr(attribute) ||
         hlo::splitShardings(hlo::getText(op, attribute)).size() == count;
}

/// A splat can stand for any number of integers.
static bool hasReadableIntegers(Operation *op) {
  for (StringRef name :
       {"permutation", "broadcast_dimensions", "start_indices", "strides",
        "dimensions", "replica_groups", "source_target_pairs", "all_gather_dim",
        "scatter_dimension"}) {
    Attribute value = op->getAttr(name);
    if (auto number = dyn_cast_if_present<IntegerAttr>(value);
        number && number.getValue().getBitWidth() > 64)
      return false;
    auto dense = dyn_cast_if_present<DenseIntElementsAttr>(value);
    if (!dense)
      continue;
    uint64_t count = 1;
    for (uint64_t size : dense.getType().getShape())
      count = llvm::SaturatingMultiply(count, size);
    if (count > 2 * kMaxDevices || !dense.getElementType().isInteger() ||
        !llvm::is_contained({32u, 64u},
                            dense.getType().getElementTypeBitWidth()))
      return false;
  }
  return true;
}

static bool isWellFormed(Operation *op) {
  StringRef name = hlo::getName(op);
  if (!name.empty() && !hasReadableIntegers(op))
    return false;
  if (name == "dot_general" || name == "dot")
    return succeeded(hlo::readProduct(op));
  if (llvm::is_contained({"transpose", "reshape", "broadcast_in_dim", "convert",
                          "slice", "dynamic_slice", "dynamic_update_slice"},
                         name))
    return isViewConsistent(op, name);
  if (name == "while")
    return isLoopConsistent(op);
  if (name == "case" || name == "if")
    return op->getNumOperands() == 1 && areBodiesConsistent(op, 0);
  if (name == "optimization_barrier")
    return op->getOperandTypes() == op->getResultTypes();
  if (hlo::getHost().getKind(op) == OpKind::PerDevice)
    return op->getNumRegions() == 1 &&
           areBodiesConsistent(op, op->getNumOperands()) && hlo::findMesh(op) &&
           areTensors(op->getOperandTypes()) &&
           areTensors(op->getResultTypes()) &&
           hasShardings(op, "in_shardings", op->getNumOperands()) &&
           hasShardings(op, "out_shardings", op->getNumResults());
  return true;
}

/// Its names are written back into the text of shardings, and into JSON.
static LogicalResult verifyMesh(Operation *op) {
  auto symbol = op->getAttrOfType<StringAttr>("sym_name");
  if (!symbol || symbol.empty() || llvm::isDigit(symbol.strref().front()) ||
      !llvm::all_of(symbol.strref(), [](char c) {
        return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$';
      }))
    return op->emitOpError("expects a name that needs no quotes");
  llvm::StringSet<> names;
  int64_t devices = 1;
  for (auto &[name, size] : hlo::parseMeshAxes(hlo::getText(op, "mesh"))) {
    if (!llvm::json::isUTF8(name) || !names.insert(name).second)
      return op->emitOpError("expects its axes to have distinct UTF-8 names");
    if (size < 1 || size > kMaxDevices / devices)
      return op->emitOpError() << "expects 1 to " << kMaxDevices << " devices";
    devices *= size;
  }
  return success();
}

static LogicalResult verifyCounts(ModuleOp module) {
  for (StringRef name : {"mhlo.num_partitions", "mhlo.num_replicas"})
    if (auto count = module->getAttrOfType<IntegerAttr>(name);
        count && (count.getValue().slt(1) || count.getValue().sgt(kMaxDevices)))
      return emitError(module.getLoc())
             << "expected '" << name << "' to be from 1 to " << kMaxDevices
             << ", but got " << count;
  return success();
}

LogicalResult hlo::verify(Operation *op) {
  if (auto module = dyn_cast<ModuleOp>(op))
    return verifyCounts(module);
  if (op->getName().getStringRef() == "sdy.mesh")
    return verifyMesh(op);
  if (isWellFormed(op))
    return success();
  return op->emitOpError("is malformed: its operands, results, regions and "
                         "attributes do not agree");
}
