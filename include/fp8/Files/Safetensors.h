// The one reader and writer of safetensors files, which hold a length, a JSON
// header of that length, and the tensors' elements.

#ifndef FP8_FILES_SAFETENSORS_H
#define FP8_FILES_SAFETENSORS_H

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace mlir::fp8::files {

struct Safetensors {
  struct Tensor {
    std::string type;
    std::vector<int64_t> shape;
    /// Where its elements are, in the bytes that follow the header.
    uint64_t offset, size;
  };

  /// Reads the header of a file of `fileSize` bytes, whose next bytes `take`
  /// gives. Each tensor then lies within the file, and together they are no
  /// larger. Returns what is wrong, if anything is.
  [[nodiscard]] std::optional<std::string>
  readHeader(const std::function<std::string(size_t)> &take, uint64_t fileSize,
             uint64_t maxHeaderBytes);
  /// All that comes before the elements.
  std::string writeHeader() const;

  std::map<std::string, Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

} // namespace mlir::fp8::files

#endif // FP8_FILES_SAFETENSORS_H
