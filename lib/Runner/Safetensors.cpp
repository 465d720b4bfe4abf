// The safetensors format: a length, a JSON header, and the tensors' elements.

#include "fp8/Runner/Array.h"
#include "fp8/Support/Json.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;
using llvm::Expected;
namespace json = llvm::json;

static constexpr size_t kMaxHeaderBytes = 100'000'000;

/// Takes the header off the front of `bytes`.
static Expected<json::Object> consumeHeader(StringRef &bytes) {
  if (!bytes.substr(8).starts_with("{"))
    return makeError("it is neither a .npy file nor a safetensors file");
  uint64_t length = llvm::support::endian::read64le(bytes.data());
  if (length > kMaxHeaderBytes)
    return makeError("its header has {0} bytes, and the limit is {1}", length,
                     kMaxHeaderBytes);
  if (length > bytes.size() - 8)
    return makeError("it is truncated within its header");
  StringRef text = bytes.substr(8, length);
  bytes = bytes.drop_front(8 + length);
  if (auto header = llvm::expectedToOptional(parseJSON(text)))
    return std::move(*header->getAsObject());
  return makeError("its header is damaged");
}

static Expected<Array> readTensor(StringRef name, const json::Value &entry,
                                  StringRef data) {
  std::string typeName;
  std::vector<int64_t> shape;
  std::vector<uint64_t> offsets;
  json::Path::Root root;
  json::ObjectMapper fields(entry, root);
  if (!fields || !fields.map("dtype", typeName) ||
      !fields.map("shape", shape) || !fields.map("data_offsets", offsets) ||
      shape.size() > kMaxRank || offsets.size() != 2 || offsets[0] > offsets[1])
    return makeError("the entry of '{0}' is damaged", name);
  const ElementType *type = findType(&ElementType::safetensors, typeName);
  if (!type)
    return makeError("'{0}' has the type {1}, which no argument can have", name,
                     typeName);
  if (countBytes(*type, shape) != offsets[1] - offsets[0])
    return makeError("the bytes of '{0}' do not fit its shape", name);
  if (offsets[1] > data.size())
    return makeError("it is truncated within '{0}'", name);
  return Array{type,
               Shape(shape.begin(), shape.end()),
               {data.begin() + offsets[0], data.begin() + offsets[1]}};
}

Expected<std::map<std::string, Array>>
runner::decodeSafetensors(StringRef bytes,
                          function_ref<bool(StringRef)> isWanted) {
  Expected<json::Object> header = consumeHeader(bytes);
  if (!header)
    return header.takeError();
  header->erase("__metadata__");
  std::map<std::string, Array> arrays;
  size_t total = 0;
  for (const auto *entry : json::sortedElements(*header)) {
    if (!isWanted(entry->first))
      continue;
    Array &array = arrays[entry->first.str()];
    if (llvm::Error error =
            readTensor(entry->first, entry->second, bytes).moveInto(array))
      return error;
    // Otherwise a small file could ask for any amount of memory.
    if ((total += array.data.size()) > bytes.size())
      return makeError("its tensors overlap");
  }
  return arrays;
}

std::string
runner::encodeSafetensors(const std::map<std::string, ArrayView> &arrays) {
  // With the widest types first, each tensor is aligned.
  auto sorted = llvm::to_vector(llvm::make_pointer_range(arrays));
  llvm::sort(sorted, [](const auto *a, const auto *b) {
    return std::tie(b->second.type->size, a->first) <
           std::tie(a->second.type->size, b->first);
  });
  json::Object header;
  size_t end = 0;
  for (const auto &[name, array] : llvm::make_pointee_range(sorted)) {
    header[name] = json::Object{
        {"dtype", array.type->safetensors},
        {"shape", json::Array(array.shape)},
        {"data_offsets", json::Array{end, end + array.data.size()}}};
    end += array.data.size();
  }
  std::string text = llvm::formatv("{0}", json::Value(std::move(header)));
  text.append(-text.size() % 8, ' ');
  std::string file(8, '\0');
  llvm::support::endian::write64le(file.data(), text.size());
  file.reserve(8 + text.size() + end);
  file += text;
  for (const auto *entry : sorted)
    file += entry->second.data;
  return file;
}
