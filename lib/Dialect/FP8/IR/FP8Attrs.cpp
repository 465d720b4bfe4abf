// The dialect and its attributes.

#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Support/Json.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

#include "fp8/Dialect/FP8/IR/FP8Dialect.cpp.inc"
#include "fp8/Dialect/FP8/IR/FP8Enums.cpp.inc"

static FailureOr<Format> parseFormat(AsmParser &parser) {
  SMLoc loc = parser.getCurrentLocation();
  StringRef name;
  if (parser.parseKeyword(&name))
    return failure();
  if (std::optional<Format> format = symbolizeFormat(name))
    return *format;
  return parser.emitError(loc, "expects a format such as e4m3, but got '")
         << name << "'";
}

#define GET_ATTRDEF_CLASSES
#include "fp8/Dialect/FP8/IR/FP8Attrs.cpp.inc"

void FP8Dialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "fp8/Dialect/FP8/IR/FP8Attrs.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "fp8/Dialect/FP8/IR/FP8Ops.cpp.inc"
      >();
}

Operation *FP8Dialect::materializeConstant(OpBuilder &builder, Attribute value,
                                           Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

static LogicalResult verifySelection(Operation *op, Attribute value) {
  auto entries = dyn_cast<DictionaryAttr>(value);
  if (!entries || !llvm::all_of(entries, [](NamedAttribute entry) {
        return isa<StringAttr>(entry.getValue());
      }))
    return emitError(op->getLoc()) << "expected '" << kSelectionAttr
                                   << "' to be a dictionary of strings";
  for (NamedAttribute entry : entries)
    if (llvm::Error error =
            Options().set(entry.getName(), cast<StringAttr>(entry.getValue())))
      return emitError(op->getLoc())
             << "in '" << kSelectionAttr << "': " << toString(std::move(error));
  return success();
}

LogicalResult FP8Dialect::verifyOperationAttribute(Operation *op,
                                                   NamedAttribute attribute) {
  if (attribute.getName() == RecipeAttr::kAttrName) {
    if (isa<RecipeAttr>(attribute.getValue()))
      return success();
    return op->emitError() << "expects 'fp8.recipe' to be a #fp8.recipe<...>, "
                              "but got "
                           << attribute.getValue();
  }
  if (isa<RecipeAttr>(attribute.getValue()))
    return op->emitError() << "expects a recipe to be named 'fp8.recipe', but "
                              "got "
                           << attribute.getName();
  if (attribute.getName() == kSelectionAttr)
    return verifySelection(op, attribute.getValue());
  if (attribute.getName() == UseAttr::kAttrName &&
      !isa<UseAttr, NoSiteAttr>(attribute.getValue()))
    return op->emitError() << "expects 'fp8.use' to be a #fp8.use<...> or a "
                              "#fp8.no_site<...>, but got "
                           << attribute.getValue();
  if (auto text = dyn_cast<StringAttr>(attribute.getValue());
      text && attribute.getName() == kReportAttr &&
      files::isTooDeep(text.strref()))
    return emitError(op->getLoc())
           << "'" << kReportAttr << "' is " << files::kTooDeep;
  return success();
}

static llvm::Error addRecipeOption(Options &options, StringRef name,
                                   StringRef value) {
  llvm::Expected<const OptionInfo &> option = findOption(name);
  if (!option)
    return option.takeError();
  if (option->group != OptionGroup::Recipe)
    return llvm::createStringError(
        "option '" + name +
        "' concerns the whole module, so it cannot be in a recipe attribute; "
        "give it to the pipeline");
  if (options.has(option->name))
    return llvm::createStringError("option '" + name + "' is given twice");
  return options.set(name, value);
}

RecipeAttr RecipeAttr::get(MLIRContext *context, const Options &options) {
  NamedAttrList values;
  for (const auto &[name, value] : options)
    values.append(name, StringAttr::get(context, value));
  return get(context, values.getDictionary(context));
}

Options RecipeAttr::getOptions() const {
  Options options;
  for (NamedAttribute entry : getValues())
    cantFail(options.set(entry.getName(), cast<StringAttr>(entry.getValue())));
  return options;
}

LogicalResult RecipeAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 DictionaryAttr values) {
  Options options;
  for (NamedAttribute entry : values) {
    auto value = dyn_cast<StringAttr>(entry.getValue());
    if (!value)
      return emitError() << "expects the value of " << entry.getName()
                         << " to be a string";
    if (llvm::Error error = addRecipeOption(options, entry.getName(), value))
      return emitError() << toString(std::move(error));
  }
  return success();
}

/// A keyword, a string, a number or a list of those, as an option's text.
static ParseResult parseValue(AsmParser &parser, std::string &text) {
  if (succeeded(parser.parseOptionalKeywordOrString(&text)))
    return success();
  if (succeeded(parser.parseOptionalLSquare())) {
    text = "none";
    if (succeeded(parser.parseOptionalRSquare()))
      return success();
    SmallVector<std::string> items;
    if (parser.parseCommaSeparatedList(
            [&] { return parser.parseKeywordOrString(&items.emplace_back()); }))
      return failure();
    text = llvm::join(items, ",");
    return parser.parseRSquare();
  }
  Attribute number;
  if (parser.parseAttribute(number))
    return failure();
  llvm::raw_string_ostream os(text);
  number.print(os, /*elideType=*/true);
  return success();
}

Attribute RecipeAttr::parse(AsmParser &parser, Type) {
  Options options;
  auto parseEntry = [&]() -> ParseResult {
    SMLoc loc = parser.getCurrentLocation();
    std::string name, value;
    if (parser.parseKeywordOrString(&name) || parser.parseEqual() ||
        parseValue(parser, value))
      return failure();
    if (llvm::Error error = addRecipeOption(options, name, value))
      return parser.emitError(loc, toString(std::move(error)));
    return success();
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::LessGreater,
                                     parseEntry))
    return {};
  return get(parser.getContext(), options);
}

void RecipeAttr::print(AsmPrinter &printer) const {
  Options options = getOptions();
  printer << '<';
  llvm::interleaveComma(options, printer, [&](const auto &entry) {
    std::string key = entry.first;
    llvm::replace(key, '-', '_');
    printer << key << " = ";
    OptionKind kind = cantFail(findOption(key)).kind;
    if (kind == OptionKind::Integer) {
      printer << entry.second;
    } else if (kind == OptionKind::Choices || kind == OptionKind::List) {
      printer << '[';
      llvm::interleaveComma(
          options.getList(entry.first), printer,
          [&](StringRef item) { printer.printKeywordOrString(item); });
      printer << ']';
    } else {
      printer.printKeywordOrString(entry.second);
    }
  });
  printer << '>';
}

LogicalResult UpdateAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 int64_t historyLen, int64_t interval, bool,
                                 bool, bool) {
  for (int64_t value : {historyLen, interval})
    if (value < 1 || !llvm::isInt<32>(value))
      return emitError() << "expects history_len and interval to be positive "
                            "32-bit integers, but got "
                         << value;
  return success();
}

LogicalResult SlotAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                               StringAttr site, TensorRole, Format,
                               int64_t margin, UpdateAttr, ArrayAttr slices,
                               ArrayAttr) {
  if (llvm::Error error = Options().set("margin", std::to_string(margin)))
    return emitError() << toString(std::move(error));
  auto isText = [](Attribute name) {
    auto text = dyn_cast<StringAttr>(name);
    return text && llvm::json::isUTF8(text);
  };
  if (site.empty() || !isText(site))
    return emitError() << "expects a site's name in UTF-8";
  if (slices && (slices.empty() || !llvm::all_of(slices, isText)))
    return emitError() << "expects the slices to be one or more strings";
  return success();
}

std::string SlotAttr::getSite(int64_t slice) const {
  return getSite().str() +
         (getSlices() ? cast<StringAttr>(getSlices()[slice]).str() : "");
}

bool SlotAttr::isAmaxReduced(StringRef axis) const {
  return !getAmaxAxes() ||
         llvm::is_contained(getAmaxAxes(), StringAttr::get(getContext(), axis));
}
