// A module as JSON, as docs/command-line.md describes it.

#include "fp8/Pipelines/Text.h"
#include "fp8/Support/Json.h"
#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
namespace json = llvm::json;

template <typename Range, typename Function>
static json::Array toList(Range &&items, Function convert) {
  json::Array list;
  for (auto &&item : items)
    list.push_back(convert(item));
  return list;
}

static std::string toHex(DenseIntOrFPElementsAttr elements) {
  ArrayRef<char> raw = elements.getRawData();
  if (!elements.getElementType().isInteger(1))
    return llvm::toHex(StringRef(raw.data(), raw.size()));
  // MLIR packs booleans into bits.
  std::string bytes(elements.isSplat() ? 1 : elements.size(), 0);
  std::copy_n(elements.value_begin<bool>(), bytes.size(), bytes.begin());
  return llvm::toHex(bytes);
}

/// For the attributes that JSON has nothing like.
static json::Value describe(Attribute attribute) {
  if (auto symbol = dyn_cast<FlatSymbolRefAttr>(attribute))
    return toJSONText(symbol.getValue());
  if (auto list = dyn_cast<DenseI64ArrayAttr>(attribute))
    return json::Array(list.asArrayRef());
  if (auto elements = dyn_cast<DenseIntOrFPElementsAttr>(attribute))
    return toHex(elements);
  // StableHLO's stand-in holds its attributes as text. These two kinds say what
  // an op computes.
  auto opaque = dyn_cast<OpaqueAttr>(attribute);
  StringRef text = opaque ? opaque.getAttrData() : "";
  if (text.consume_front("comparison_direction "))
    return toJSONText(text);
  if (text.consume_front("dot<") && text.consume_back(">"))
    if (Attribute fields =
            parseAttribute(("{" + text + "}").str(), opaque.getContext()))
      return toJSON(fields);
  return toJSONText(llvm::formatv("{0}", attribute).str());
}

namespace {
struct ListOps final : PassWrapper<ListOps, OperationPass<>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ListOps)
  explicit ListOps(raw_ostream &os) : os(os) {}

  size_t getNumber(Value value) {
    return numbers.try_emplace(value, numbers.size()).first->second;
  }

  json::Array define(ValueRange values) {
    return toList(values, [&](Value value) {
      auto type = dyn_cast<RankedTensorType>(value.getType());
      json::Value shape = nullptr;
      if (type)
        shape = toList(type.getShape(), [](int64_t size) {
          return ShapedType::isDynamic(size) ? json::Value(nullptr) : size;
        });
      Type element = type ? type.getElementType() : value.getType();
      return json::Object{
          {"id", getNumber(value)},
          {"shape", std::move(shape)},
          {"element", toJSONText(llvm::formatv("{0}", element).str())}};
    });
  }

  json::Object list(Operation &op) {
    json::Array names, blocks;
    op.getLoc()->walk([&](Location loc) {
      if (auto named = dyn_cast<NameLoc>(loc))
        names.push_back(toJSONText(named.getName()));
      return WalkResult::advance();
    });
    for (Region &region : op.getRegions())
      for (Block &block : region)
        blocks.push_back(json::Object{
            {"arguments", define(block.getArguments())},
            {"ops",
             toList(block, [&](Operation &inner) { return list(inner); })}});
    // An op of a stand-in keeps its properties apart from its attributes.
    NamedAttrList attributes(op.getAttrDictionary());
    if (!op.isRegistered())
      if (auto more = dyn_cast_if_present<DictionaryAttr>(
              op.getPropertiesAsAttribute()))
        for (NamedAttribute property : more)
          attributes.set(property.getName(), property.getValue());
    return json::Object{
        {"name", toJSONText(op.getName().getStringRef())},
        {"operands",
         toList(op.getOperands(), [&](Value x) { return getNumber(x); })},
        {"results", define(op.getResults())},
        {"attributes",
         toJSON(attributes.getDictionary(op.getContext()), describe)},
        {"locations", std::move(names)},
        {"blocks", std::move(blocks)}};
  }

  void runOnOperation() override {
    os << json::Value(list(*getOperation())) << "\n";
    markAllAnalysesPreserved();
  }

  raw_ostream &os;
  DenseMap<Value, size_t> numbers;
};
} // namespace

std::unique_ptr<Pass> fp8::createListOps(raw_ostream &os) {
  return std::make_unique<ListOps>(os);
}
