#include "Json.h"
#include "fp8/Files/Nesting.h"

using namespace fp8rt;
namespace files = mlir::fp8::files;

void JsonReader::fail(const std::string &reason) const {
  throw Error(FP8_INVALID_ARGUMENT, subject + " is damaged: " + reason);
}

Json JsonReader::parse(std::string_view text) const {
  // The parser would take a NUL for the end, and ignore the rest.
  if (size_t at = text.find('\0'); at != std::string_view::npos)
    fail("its JSON is malformed at byte " + std::to_string(at + 1));
  // Copying and printing a value recurse, so its depth must be bounded. The
  // parser could do that, but with a callback its time grows quadratically.
  if (files::isTooDeep(text))
    fail(std::string("its JSON is ") + files::kTooDeep);
  try {
    return Json::parse(text.begin(), text.end());
  } catch (const Json::parse_error &error) {
    fail("its JSON is malformed at byte " + std::to_string(error.byte));
  } catch (const Json::out_of_range &) {
    fail("its JSON holds a number that is out of range");
  }
}

void JsonReader::checkVersion(int64_t version, int64_t newest) const {
  if (version > newest)
    throw Error(FP8_UNSUPPORTED,
                subject + " has version " + std::to_string(version) +
                    ", but this release reads up to version " +
                    std::to_string(newest) + "; upgrade fp8-opt");
}

const Json &JsonReader::getField(const Json &object,
                                 const std::string &key) const {
  auto found = object.find(key);
  if (found == object.end())
    fail("'" + key + "' is missing");
  return *found;
}

const Json &JsonReader::getList(const Json &object, const char *key) const {
  const Json &value = getField(object, key);
  if (!value.is_array())
    fail("'" + std::string(key) + "' is not a list");
  return value;
}

const std::string &JsonReader::getText(const Json &object,
                                       const char *key) const {
  const Json &value = getField(object, key);
  if (!value.is_string())
    fail("'" + std::string(key) + "' is not text");
  return value.get_ref<const std::string &>();
}

int64_t JsonReader::getInteger(const Json &object, const char *key,
                               int64_t least, int64_t most) const {
  return toInteger(getField(object, key), "'" + std::string(key) + "'", least,
                   most);
}

int64_t JsonReader::toInteger(const Json &value, const std::string &name,
                              int64_t least, int64_t most) const {
  if (!value.is_number_integer() || value.get<int64_t>() < least ||
      value.get<int64_t>() > most)
    fail(name + " is not an integer " +
         (most == INT64_MAX ? "of at least " + std::to_string(least)
                            : "from " + std::to_string(least) + " to " +
                                  std::to_string(most)));
  return value.get<int64_t>();
}
