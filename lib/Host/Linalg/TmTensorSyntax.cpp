// A stand-in for torch-mlir's tm_tensor dialect, which upstream MLIR lacks. All
// its ops are written alike:
//
//   tm_tensor.scan {attributes} dimension(1) ins(...) outs(...) {body} -> types

#include "Linalg.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;
using namespace mlir::fp8;

/// Reads `%a, %b : type, type`, which may be absent.
static ParseResult parseOperands(OpAsmParser &parser, OperationState &state) {
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  SMLoc place = parser.getCurrentLocation();
  return failure(
      parser.parseOperandList(operands) ||
      (!operands.empty() && parser.parseColonTypeList(types)) ||
      parser.resolveOperands(operands, types, place, state.operands));
}

static ParseResult parseOp(OpAsmParser &parser, OperationState &state) {
  if (parser.parseOptionalAttrDict(state.attributes))
    return failure();
  if (state.name.stripDialect() == "yield")
    return parseOperands(parser, state);

  for (StringRef keyword; keyword != "outs";) {
    Attribute value;
    if (parser.parseKeyword(&keyword) || parser.parseLParen() ||
        (keyword == "ins" || keyword == "outs"
             ? parseOperands(parser, state)
             : parser.parseAttribute(value, keyword, state.attributes)) ||
        parser.parseRParen())
      return failure();
  }
  std::unique_ptr<Region> body;
  OptionalParseResult parsed = parser.parseOptionalRegion(body);
  if (parsed.has_value()) {
    if (failed(*parsed))
      return failure();
    state.addRegion(std::move(body));
  }
  return failure(succeeded(parser.parseOptionalArrow()) &&
                 parser.parseTypeList(state.types));
}

namespace {
struct TmTensorDialect final : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TmTensorDialect)
  static constexpr StringLiteral getDialectNamespace() { return "tm_tensor"; }

  explicit TmTensorDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context,
                TypeID::get<TmTensorDialect>()) {
    allowUnknownOperations();
  }
  std::optional<ParseOpHook> getParseOperationHook(StringRef) const override {
    static constexpr auto hook = [](OpAsmParser &parser,
                                    OperationState &state) {
      return parseOp(parser, state);
    };
    return ParseOpHook(hook);
  }
};
} // namespace

void lin::registerTmTensor(DialectRegistry &registry) {
  if (!registry.getDialectAllocator(TmTensorDialect::getDialectNamespace()))
    registry.insert<TmTensorDialect>();
}
