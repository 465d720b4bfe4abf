// Checked reads of the JSON in our stored formats. Each throws Error.

#ifndef FP8RT_LIB_JSON_H
#define FP8RT_LIB_JSON_H

#include "Error.h"
#include <nlohmann/json.hpp>
#include <string_view>

namespace fp8rt {

using Json = nlohmann::json;

/// Reads the fields of one document, and names it in every message.
class JsonReader {
public:
  /// `subject` is a noun phrase, such as "the kernel image".
  explicit JsonReader(std::string subject) : subject(std::move(subject)) {}

  [[noreturn]] void fail(const std::string &reason) const;

  Json parse(std::string_view text) const;
  /// Refuses a version that is newer than this release writes.
  void checkVersion(int64_t version, int64_t newest) const;

  const Json &getField(const Json &object, const std::string &key) const;
  const Json &getList(const Json &object, const char *key) const;
  const std::string &getText(const Json &object, const char *key) const;
  int64_t getInteger(const Json &object, const char *key, int64_t least,
                     int64_t most = INT64_MAX) const;
  int64_t toInteger(const Json &value, const std::string &name, int64_t least,
                    int64_t most = INT64_MAX) const;

private:
  std::string subject;
};

} // namespace fp8rt

#endif // FP8RT_LIB_JSON_H
