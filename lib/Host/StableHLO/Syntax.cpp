// Names of ops, and the text of attributes.

#include "StableHLO.h"
#include "llvm/ADT/StringExtras.h"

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
    text = text.split('"').second;
    std::string name = consumeName(text);
    int64_t size = 1;
    if (text = text.ltrim();
        text.consume_front("=") &&
        text.ltrim().take_while(llvm::isDigit).getAsInteger(10, size))
      size = 0;
    axes.emplace_back(name, size);
  }
  return axes;
}

std::string hlo::consumeName(StringRef &text) {
  std::string name;
  while (!text.empty() && !text.consume_front("\"")) {
    bool isEscaped = text.size() > 2 && text.consume_front("\\");
    uint8_t byte = text.front();
    bool isHex =
        isEscaped && llvm::tryGetHexFromNibbles(text[0], text[1], byte);
    if (isEscaped && !isHex)
      byte = byte == 'n' ? '\n' : byte == 't' ? '\t' : byte;
    name += byte;
    text = text.drop_front(1 + isHex);
  }
  return name;
}

std::string hlo::quote(StringRef name) {
  std::string text = "\"";
  llvm::raw_string_ostream stream(text);
  llvm::printEscapedString(name, stream);
  return text + '"';
}

SmallVector<StringRef> hlo::splitShardings(StringRef text) {
  SmallVector<StringRef> shardings;
  const char *start = nullptr;
  for (bool hasMesh = false; !text.empty();) {
    char next = text.front();
    text = text.drop_front();
    hasMesh |= next == '@';
    if (next == '"') {
      consumeName(text);
    } else if (next == '[' && std::exchange(hasMesh, false)) {
      start = text.data();
    } else if (next == ']' && start) {
      shardings.emplace_back(start, text.data() - 1 - start);
      start = nullptr;
    }
  }
  return shardings;
}
