// Reads JSON from outside, and makes JSON of attributes.

#ifndef FP8_SUPPORT_JSON_H
#define FP8_SUPPORT_JSON_H

#include "fp8/Files/Nesting.h"
#include "fp8/Support/System.h"
#include "mlir/IR/Attributes.h"
#include "llvm/Support/JSON.h"

namespace mlir::fp8 {

/// Unlike LLVM's parser, it limits the nesting.
llvm::Expected<llvm::json::Value> parseJSON(StringRef text);

/// JSON holds only UTF-8, so other bytes are replaced.
std::string toJSONText(StringRef text);

/// Booleans, numbers, strings, arrays and dictionaries become their like. Any
/// other attribute becomes what `convertOther` makes of it, or else null.
llvm::json::Value
toJSON(Attribute attribute,
       function_ref<llvm::json::Value(Attribute)> convertOther = nullptr);

} // namespace mlir::fp8

#endif // FP8_SUPPORT_JSON_H
