#include "cuda/Descriptor.h"
#include "Json.h"

using namespace fp8rt;
using namespace fp8rt::cuda;

/// Rows start at multiples of this many bytes.
constexpr uint64_t kRowAlignment = 16;
constexpr int64_t kLongestBox = 256;

static Swizzle parseSwizzle(const JsonReader &reader, const Json &json) {
  switch (reader.getInteger(json, "swizzle", 0)) {
  case 0:
    return Swizzle::None;
  case 32:
    return Swizzle::Bytes32;
  case 64:
    return Swizzle::Bytes64;
  case 128:
    return Swizzle::Bytes128;
  default:
    reader.fail("'swizzle' is not 0, 32, 64 or 128");
  }
}

Descriptor::Descriptor(const JsonReader &reader, const Json &json,
                       const Signature &signature)
    : buffer(reader.getInteger(json, "buffer", 0,
                               static_cast<int64_t>(signature.numInputs) - 1)),
      swizzle(parseSwizzle(reader, json)) {
  const auto &[type, shape] = signature.buffers[buffer];
  const Json &lengths = reader.getList(json, "box");
  if (shape.size() < 2 || shape.size() > kMostAxes ||
      lengths.size() != shape.size() ||
      (type != ElementType::E4M3 && type != ElementType::E5M2))
    reader.fail("a descriptor's 'box' does not fit a matrix of codes");
  for (size_t axis = 0; axis < shape.size(); ++axis)
    box[shape.size() - 1 - axis] =
        reader.toInteger(lengths[axis], "a side of a box", 1, kLongestBox);
}

/// Drivers up to CUDA 13.1 set a bit that lets Blackwell read past the end of a
/// tensor of less than 128 KiB. Earlier GPUs ignore it.
static void confine(TensorMap &map, uint64_t bytes, int driverVersion) {
  constexpr int bit = 85;
  if (driverVersion <= 13010 && bytes < (128 << 10))
    map.words[bit / 64] &= ~(uint64_t{1} << bit % 64);
}

void **Descriptor::encode(const Signature &signature, void *data,
                          const int64_t *sizes, Parameters &parameters,
                          void **next) const {
  const std::vector<Signature::Axis> &shape = signature.buffers[buffer].shape;
  size_t rank = shape.size();
  uint64_t lengths[kMostAxes], strides[kMostAxes], bytes = 1;
  for (size_t inner = 0; inner < rank; ++inner) {
    size_t axis = rank - 1 - inner;
    lengths[inner] = shape[axis].getLength(sizes);
    parameters.shape[axis] = static_cast<int32_t>(lengths[inner]);
    parameters.strides[axis] = static_cast<int64_t>(bytes);
    strides[inner] = bytes *= lengths[inner];
  }
  // No axis may be empty. The kernel then copies only from beyond row 0.
  if (bytes == 0) {
    std::fill_n(lengths, rank, 1);
    std::fill_n(strides, rank, kRowAlignment);
  }

  const Driver &driver = Driver::get();
  constexpr uint32_t dense[kMostAxes] = {1, 1, 1};
  driver.check(driver.tensorMapEncodeTiled(&parameters.map, MapType::Bytes,
                                           rank, data, lengths, strides, box,
                                           dense, Interleave::None, swizzle,
                                           Promotion::Bytes128, Fill::Zeros),
               "describe an operand of kernel", signature.entry);
  confine(parameters.map, bytes, driver.version);

  *next++ = &parameters.map;
  for (size_t axis = 0; axis < rank; ++axis)
    *next++ = &parameters.shape[axis];
  for (size_t axis = 0; axis < rank; ++axis)
    *next++ = &parameters.strides[axis];
  return next;
}
