#include "fp8/Files/Safetensors.h"
#include "fp8/Files/Nesting.h"
#include <cstring>
#include <nlohmann/json.hpp>

using namespace mlir::fp8::files;
using Json = nlohmann::json;

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "numbers are copied as they lie in memory");

/// Empty unless `list` has only sizes. The library would round other numbers.
static std::optional<std::vector<int64_t>> getSizes(const Json &list) {
  auto isSize = [](const Json &item) {
    return item.is_number_unsigned() && item.get<int64_t>() >= 0;
  };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), isSize))
    return std::nullopt;
  return list.get<std::vector<int64_t>>();
}

static std::optional<Safetensors::Tensor> readEntry(Json &entry) {
  if (!entry.is_object() || !entry["dtype"].is_string())
    return std::nullopt;
  auto shape = getSizes(entry["shape"]), ends = getSizes(entry["data_offsets"]);
  if (!shape || !ends || ends->size() != 2 || ends->front() > ends->back())
    return std::nullopt;
  uint64_t begin = ends->front(), end = ends->back();
  return {{entry["dtype"].get<std::string>(), *shape, begin, end - begin}};
}

std::optional<std::string>
Safetensors::readHeader(const std::function<std::string(size_t)> &take,
                        uint64_t fileSize, uint64_t maxHeaderBytes) {
  uint64_t length;
  if (fileSize <= sizeof(length))
    return "it is truncated to " + std::to_string(fileSize) + " bytes";
  std::string start = take(sizeof(length) + 1);
  std::memcpy(&length, start.data(), sizeof(length));
  if (start.back() != '{' || length == 0)
    return "it does not start as a safetensors file does";
  if (length > fileSize - sizeof(length))
    return "it is truncated within its header";
  if (length > maxHeaderBytes)
    return "its header has " + std::to_string(length) +
           " bytes, and the limit is " + std::to_string(maxHeaderBytes);

  std::string text = "{" + take(length - 1);
  if (isTooDeep(text))
    return std::string("its header is ") + kTooDeep;
  Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  // The parser takes a NUL for the end, and ignores the rest.
  if (header.is_discarded() || text.find('\0') != std::string::npos)
    return "its header is not valid JSON";
  for (const auto &[key, value] : header["__metadata__"].items())
    if (value.is_string())
      metadata[key] = value;
  header.erase("__metadata__");

  uint64_t dataSize = fileSize - sizeof(length) - length, total = 0;
  for (const auto &[name, entry] : header.items()) {
    std::optional<Tensor> tensor = readEntry(entry);
    if (!tensor)
      return "the entry of '" + name + "' is damaged";
    if (tensor->offset + tensor->size > dataSize)
      return "it is truncated within '" + name + "'";
    tensors[name] = std::move(*tensor);
  }
  // Otherwise a small file could ask for any amount of memory.
  for (const auto &[name, tensor] : tensors)
    if ((total += tensor.size) > dataSize)
      return "its tensors overlap";
  return std::nullopt;
}

std::string Safetensors::writeHeader() const {
  Json header = Json::object();
  if (!metadata.empty())
    header["__metadata__"] = metadata;
  for (const auto &[name, tensor] : tensors)
    header[name] = {
        {"dtype", tensor.type},
        {"shape", tensor.shape},
        {"data_offsets", {tensor.offset, tensor.offset + tensor.size}}};
  std::string text =
      header.dump(-1, ' ', false, Json::error_handler_t::replace);
  // This aligns the elements.
  text.append(-text.size() % 8, ' ');
  uint64_t length = text.size();
  return std::string(reinterpret_cast<char *>(&length), sizeof(length)) + text;
}
