#include "fp8/Support/Json.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
namespace json = llvm::json;

llvm::Expected<json::Value> fp8::parseJSON(StringRef text) {
  if (files::isTooDeep(text))
    return llvm::createStringError(files::kTooDeep);
  return json::parse(text);
}

std::string fp8::toJSONText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

json::Value fp8::toJSON(Attribute attribute,
                        function_ref<json::Value(Attribute)> convertOther) {
  return TypeSwitch<Attribute, json::Value>(attribute)
      .Case([](BoolAttr flag) { return flag.getValue(); })
      .Case([](IntegerAttr number) -> json::Value {
        return number.getValue().trySExtValue();
      })
      .Case([](FloatAttr number) { return number.getValueAsDouble(); })
      .Case([](StringAttr text) { return toJSONText(text); })
      .Case([&](ArrayAttr items) {
        json::Array list;
        for (Attribute item : items)
          list.push_back(toJSON(item, convertOther));
        return list;
      })
      .Case([&](DictionaryAttr fields) {
        json::Object object;
        for (NamedAttribute field : fields)
          object[toJSONText(field.getName())] =
              toJSON(field.getValue(), convertOther);
        return object;
      })
      .Default([&](Attribute other) {
        return convertOther ? convertOther(other) : nullptr;
      });
}
