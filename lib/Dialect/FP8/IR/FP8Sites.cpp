// The ops and attributes of FP8Sites.td.

#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;

template <typename Enum>
static ParseResult parseCase(AsmParser &parser, Enum &result) {
  StringRef word;
  if (parser.parseComma())
    return failure();
  SMLoc loc = parser.getCurrentLocation();
  if (parser.parseKeyword(&word))
    return failure();
  std::optional<Enum> found = symbolizeEnum<Enum>(word);
  if (!found)
    return parser.emitError(loc)
           << "expected a role and two operands, as in `fprop, input, weight`, "
              "but got '"
           << word << "'";
  result = *found;
  return success();
}

Attribute UseAttr::parse(AsmParser &parser, Type) {
  SMLoc loc = parser.getCurrentLocation();
  FlatSymbolRefAttr site;
  Role role;
  Operand lhs, rhs;
  if (parser.parseLess() || parser.parseAttribute(site) ||
      parseCase(parser, role) || parseCase(parser, lhs) ||
      parseCase(parser, rhs))
    return {};
  bool recomputed = succeeded(parser.parseOptionalComma());
  if ((recomputed && parser.parseKeyword("recomputed")) ||
      parser.parseGreater())
    return {};
  return parser.getChecked<UseAttr>(loc, parser.getContext(), site, role, lhs,
                                    rhs, recomputed);
}

void UseAttr::print(AsmPrinter &printer) const {
  printer << '<' << getSite() << ", " << stringifyRole(getRole()) << ", "
          << stringifyOperand(getLhs()) << ", " << stringifyOperand(getRhs())
          << (getRecomputed() ? ", recomputed>" : ">");
}

LogicalResult UseAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                              FlatSymbolRefAttr, Role role, Operand lhs,
                              Operand rhs, bool) {
  auto are = [&](Operand a, Operand b) {
    return (lhs == a && rhs == b) || (lhs == b && rhs == a);
  };
  using O = Operand;
  bool fitsAttention = are(O::Q, O::K) || are(O::S, O::V) || are(O::DO, O::V) ||
                       are(O::DO, O::S) || are(O::DP, O::Q) || are(O::DP, O::K);
  if ((role == Role::Fprop && are(O::Input, O::Weight)) ||
      (role == Role::Dgrad && are(O::Grad, O::Weight)) ||
      (role == Role::Wgrad && are(O::Input, O::Grad)) ||
      (role == Role::Activation && fitsAttention))
    return success();
  return emitError() << "expects operands that go with the role "
                     << stringifyRole(role) << ", but got "
                     << stringifyOperand(lhs) << " and "
                     << stringifyOperand(rhs);
}

void SiteOp::build(OpBuilder &b, OperationState &state, StringRef symbol,
                   SiteKind kind, StringRef base) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = b.getStringAttr(symbol);
  properties.kind = SiteKindAttr::get(b.getContext(), kind);
  properties.base = b.getStringAttr(base);
}

int64_t SiteOp::countPositions() {
  int64_t count = 1;
  for (int64_t entries : getSlices().value_or(ArrayRef<int64_t>()))
    if (entries < 1 || llvm::MulOverflow(count, entries, count))
      return 1;
  return count <= SlotAttr::kMaxCount ? count : 1;
}

StringRef SiteOp::getWeightName() {
  ArrayAttr aliases = getAliasesAttr();
  return aliases && !aliases.empty() ? cast<StringAttr>(aliases[0]).strref()
                                     : getBase();
}

LogicalResult SiteOp::verify() {
  if (getBase().empty() || !llvm::json::isUTF8(getBase()))
    return emitOpError("expects a name in UTF-8");
  // Sites are edited by hand, where a slip would otherwise do nothing.
  for (NamedAttribute other : (*this)->getDiscardableAttrs())
    if (StringRef name = other.getName();
        !name.contains('.') || name == RecipeAttr::kAttrName)
      return emitOpError() << "expects only its own attributes, such as "
                              "'recipe' and 'reason', but got '"
                           << name << "'";
  int64_t count = countPositions();
  if ((getPositions() && int64_t(getPositions()->size()) != count) ||
      (getLayers() && int64_t(getLayers()->size()) != count))
    return emitOpError() << "expects " << count
                         << " positions and layers, one for each slice";
  for (int64_t slice : getWideSlices().value_or(ArrayRef<int64_t>()))
    if (slice < 0 || slice >= count)
      return emitOpError() << "expects wide_slices from 0 to " << count - 1
                           << ", but got " << slice;
  for (int64_t layer : getLayers().value_or(ArrayRef<int64_t>()))
    if (!llvm::isUInt<32>(layer))
      return emitOpError() << "expects layers that count from 0, but got "
                           << layer;
  if (getReason() == "")
    return emitOpError("expects a reason that is not empty");
  return success();
}

LogicalResult GroupedOp::verify() {
  ArrayRef<int64_t> lhs = getLhs().getType().getShape(),
                    rhs = getRhs().getType().getShape();
  int64_t count = getGroups().getType().getDimSize(0);
  bool hasEntries = rhs.size() == 3;
  SmallVector<int64_t> left{lhs[0]}, right{count, lhs[1]};
  if (!hasEntries)
    std::swap(left, right);
  left.push_back(rhs.back());
  if (count > 0 && rhs.drop_back() == ArrayRef(right) &&
      getType().getShape() == ArrayRef(left))
    return success();
  return emitOpError("expects [M, K] by [G, K, N] to give [M, N], or [M, K] by "
                     "[M, N] to give [G, K, N], with G ends");
}

bool ExpansionOp::replaces(Operation *op) {
  if (!op->hasOneUse())
    return false;
  auto expansion = dyn_cast<ExpansionOp>(*op->user_begin());
  return expansion && expansion.getOriginal().getDefiningOp() == op;
}
