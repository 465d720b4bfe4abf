// Between arrays and the tensors of a safetensors file.

#include "fp8/Files/Safetensors.h"
#include "fp8/Runner/Array.h"
#include "fp8/Support/System.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;

static constexpr size_t kMaxHeaderBytes = 100'000'000;

llvm::Expected<std::map<std::string, Array>>
runner::decodeSafetensors(StringRef bytes,
                          function_ref<bool(StringRef)> isWanted) {
  if (!bytes.substr(8).starts_with("{"))
    return makeError("it is neither a .npy file nor a safetensors file");
  files::Safetensors file;
  auto take = [&](size_t size) {
    return std::exchange(bytes, bytes.substr(size)).take_front(size).str();
  };
  if (auto fault = file.readHeader(take, bytes.size(), kMaxHeaderBytes))
    return llvm::createStringError(*fault);
  std::map<std::string, Array> arrays;
  for (const auto &[name, tensor] : file.tensors) {
    if (!isWanted(name))
      continue;
    const ElementType *type = findType(&ElementType::safetensors, tensor.type);
    if (!type)
      return makeError("'{0}' has the type {1}, which no argument can have",
                       name, tensor.type);
    if (tensor.shape.size() > kMaxRank)
      return makeError("'{0}' has more than {1} axes", name, kMaxRank);
    if (countBytes(*type, tensor.shape) != tensor.size)
      return makeError("the bytes of '{0}' do not fit its shape", name);
    StringRef data = bytes.substr(tensor.offset, tensor.size);
    arrays[name] = {
        type, Shape(ArrayRef(tensor.shape)), {data.begin(), data.end()}};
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
  files::Safetensors file;
  size_t end = 0;
  for (const auto &[name, array] : llvm::make_pointee_range(sorted)) {
    file.tensors[name] = {array.type->safetensors.str(), array.shape, end,
                          array.data.size()};
    end += array.data.size();
  }
  std::string bytes = file.writeHeader();
  bytes.reserve(bytes.size() + end);
  for (const auto *entry : sorted)
    bytes += entry->second.data;
  return bytes;
}
