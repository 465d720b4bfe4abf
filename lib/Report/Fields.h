// Reads the fields of a report.

#ifndef FP8_LIB_REPORT_FIELDS_H
#define FP8_LIB_REPORT_FIELDS_H

#include <nlohmann/json.hpp>

namespace mlir::fp8::report {

using Json = nlohmann::json;

/// Null if the field is absent.
inline const Json &get(const Json &object, const char *key) {
  static const Json absent;
  return object.contains(key) ? object.at(key) : absent;
}

inline double toNumber(const Json &value) {
  return value.is_null() ? NAN : value.get<double>();
}

/// Null is a size that is symbolic. A list holds nothing but such words.
inline std::string toWord(const Json &value) {
  return value.is_string()       ? value.get<std::string>()
         : value.is_null()       ? "?"
         : value.is_structured() ? "..."
                                 : value.dump();
}

inline std::string toText(const Json &value, const char *separator = ", ") {
  if (!value.is_array())
    return value.is_null() ? "" : toWord(value);
  std::string text;
  for (const Json &entry : value)
    text += (text.empty() ? "" : separator) + toWord(entry);
  return text;
}

} // namespace mlir::fp8::report

#endif // FP8_LIB_REPORT_FIELDS_H
