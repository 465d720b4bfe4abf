// Bounds a bias that the graph computes, such as ALiBi's or an added mask.

#include "Rows.h"
#include "fp8/Host/Shapes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

constexpr double kUnknown = std::numeric_limits<double>::infinity();

static double boundConstant(DenseElementsAttr table) {
  double bound = 0;
  int64_t count = table.isSplat() ? 1 : table.size();
  if (auto reals = dyn_cast<DenseFPElementsAttr>(table)) {
    for (APFloat each : llvm::make_range(reals.begin(), reals.begin() + count))
      bound = std::max(bound, std::abs(FloatAttr::getValueAsDouble(each)));
    return bound;
  }
  auto integers = dyn_cast<DenseIntElementsAttr>(table);
  if (!integers)
    return kUnknown;
  bool isSigned = !table.getElementType().isUnsignedInteger();
  for (APInt each :
       llvm::make_range(integers.begin(), integers.begin() + count))
    bound = std::max(bound, std::abs(each.roundToDouble(isSigned)));
  return bound;
}

namespace {
struct BoundFinder {
  BoundFinder(const Host &host, Operation *user) : host(host), user(user) {}

  double find(Value value, int left) {
    value = findSource(host, {value, getOwnLayout(value)}, user).value;
    if (auto found = known.find(value); found != known.end())
      return found->second;
    double bound = left ? read(value, left - 1) : kUnknown;
    if (std::isnan(bound))
      bound = kUnknown;
    if (auto integer = dyn_cast<IntegerType>(getElementTypeOrSelf(value)))
      bound = std::min(bound, std::ldexp(1.0, integer.getWidth()) - 1);
    return known[value] = bound;
  }

  double read(Value value, int left) {
    if (DenseElementsAttr table = host.getConstant(value))
      return boundConstant(table);
    if (std::optional<int64_t> axis = host.getCountedAxis(value))
      return shapeOf(value)[*axis] < 0 ? INT32_MAX : shapeOf(value)[*axis];
    std::optional<Pointwise> map = host.getPointwise(value);
    // StableHLO's host has no formula for these on integers.
    if (Operation *op = value.getDefiningOp(); !map && op) {
      StringRef name = op->getName().stripDialect();
      if ((name == "abs" || name == "negate") && op->getNumOperands() == 1)
        return find(op->getOperand(0), left);
    }
    if (!map || map->formula->getBlock().getOperations().size() > 1)
      return kUnknown;
    Block &body = map->formula->getBlock();
    if (body.empty())
      return find(map->inputs.front().value, left);
    SmallVector<Value, 3> in;
    for (Value operand : body.front().getOperands())
      in.push_back(
          map->inputs[cast<BlockArgument>(operand).getArgNumber()].value);
    if (in.empty())
      return kUnknown;
    double a = find(in.front(), left), c = find(in.back(), left);
    auto getConstant = [&](Value x) {
      while (std::optional<Pointwise> repeat = host.getPointwise(x)) {
        if (!repeat->formula->getBlock().empty())
          break;
        x = repeat->inputs.front().value;
      }
      return std::abs(getSplat(host, x).value_or(0));
    };
    double base = getConstant(in.front());
    return llvm::StringSwitch<double>(body.front().getName().stripDialect())
        .Cases({"extf", "truncf", "sitofp", "extsi", "negf", "absf", "absi"}, a)
        .Cases({"uitofp", "extui"},
               getElementTypeOrSelf(in.front()).isInteger(1) ? 1 : kUnknown)
        .Cases({"addf", "subf", "addi", "subi"}, a + c)
        .Cases({"mulf", "muli"}, a * c)
        .Cases({"minimumf", "maximumf", "minsi", "maxsi"}, std::max(a, c))
        .Case("select", std::max(find(in[in.size() / 2], left), c))
        .Case("divf", a / getConstant(in.back()))
        .Case("exp", std::exp(a))
        .Case("powf", std::pow(std::max(base, 1 / base), c))
        .Default(kUnknown);
  }

  const Host &host;
  Operation *user;
  DenseMap<Value, double> known;
};
} // namespace

double fp8::findBound(const Host &host, Value value, Operation *user) {
  constexpr int kMaxDepth = 24;
  return BoundFinder(host, user).find(value, kMaxDepth);
}
