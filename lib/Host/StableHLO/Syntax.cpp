// Names of ops, and the text of attributes.

#include "StableHLO.h"

using namespace mlir;
using namespace mlir::fp8;

StringRef hlo::getName(Operation *op) {
  StringRef name = op ? op->getName().getStringRef() : "";
  return name.consume_front("stablehlo.") ? name : "";
}

std::string hlo::getText(Operation *op, StringRef attribute) {
  Attribute value = op->getAttr(attribute);
  // Printing is slow, and a stand-in's attribute is text already.
  if (auto opaque = dyn_cast_if_present<OpaqueAttr>(value))
    return opaque.getAttrData().str();
  return value ? llvm::formatv("{0}", value).str() : "";
}

Axes hlo::getIntegers(Operation *op, StringRef attribute) {
  if (auto array = op->getAttrOfType<DenseI64ArrayAttr>(attribute))
    return Axes(array.asArrayRef());
  Axes values;
  if (auto dense = op->getAttrOfType<DenseIntElementsAttr>(attribute))
    for (const APInt &value : dense)
      values.push_back(value.getSExtValue());
  return values;
}

FailureOr<Axes> hlo::parseAxes(StringRef text, StringRef key) {
  size_t start = text.find(key);
  if (start == StringRef::npos)
    return Axes();
  text = text.drop_front(start + key.size()).ltrim();
  if (!text.consume_front("=") || !(text = text.ltrim()).consume_front("[") ||
      !text.contains(']'))
    return failure();
  Axes axes;
  if (text = text.split(']').first.trim(); text.empty())
    return axes;
  for (StringRef item : llvm::split(text, ','))
    if (item.trim().getAsInteger(10, axes.emplace_back()))
      return failure();
  return axes;
}

SmallVector<std::pair<std::string, int64_t>>
hlo::parseMeshAxes(StringRef text) {
  SmallVector<std::pair<std::string, int64_t>> axes;
  while (text.contains('"')) {
    auto [name, rest] = text.split('"').second.split('"');
    int64_t size = 1;
    if (text = rest.ltrim(); text.consume_front("="))
      (void)text.ltrim().take_while(llvm::isDigit).getAsInteger(10, size);
    axes.emplace_back(name, size);
  }
  return axes;
}
