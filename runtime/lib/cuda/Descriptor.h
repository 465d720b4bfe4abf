// A buffer that a kernel reads by a tensor descriptor (TMA).

#ifndef FP8RT_LIB_CUDA_DESCRIPTOR_H
#define FP8RT_LIB_CUDA_DESCRIPTOR_H

#include "Kernel.h"
#include "cuda/Driver.h"

namespace fp8rt::cuda {

/// It is encoded on the host and passed by value. So it needs no device memory,
/// and a captured graph keeps a copy of its own.
class Descriptor {
public:
  static constexpr size_t kMostAxes = 3;
  /// The parameters that stand for one buffer.
  struct Parameters {
    TensorMap map;
    int32_t shape[kMostAxes];
    int64_t strides[kMostAxes];
  };

  /// Reads an entry of the image's `descriptors`. Throws Error.
  Descriptor(const JsonReader &reader, const nlohmann::json &json,
             const Signature &signature);

  /// Fills in `parameters`, writes their addresses from `next` on, and returns
  /// the end of those. Throws Error.
  void **encode(const Signature &signature, void *data, const int64_t *sizes,
                Parameters &parameters, void **next) const;

  size_t buffer;

private:
  /// Innermost first, as the driver takes it.
  uint32_t box[kMostAxes] = {};
  Swizzle swizzle;
};

} // namespace fp8rt::cuda

#endif // FP8RT_LIB_CUDA_DESCRIPTOR_H
