// The buffers that a kernel image declares, and the check of a launch's shapes.

#include "Json.h"
#include "Kernel.h"

using namespace fp8rt;
using std::to_string;

static constexpr const char *kTypeNames[] = {
    "f32", "bf16", "f16", "i32", "i8", "f8E4M3FN", "f8E5M2", "f8E8M0FNU", "f8"};

const char *fp8rt::getName(ElementType type) {
  return kTypeNames[static_cast<size_t>(type)];
}

Signature::Axis Signature::Axis::parse(const JsonReader &reader,
                                       const Json &json, int64_t numSizes) {
  if (!json.is_array() || (json.size() != 2 && json.size() != 4))
    reader.fail("an axis is not a pair of a size and a block");
  size_t size = reader.toInteger(json[0], "an axis's size", 0, numSizes - 1);
  Axis axis{size, reader.toInteger(json[1], "an axis's block", 0)};
  if (json.size() == 4) {
    axis.unit = reader.toInteger(json[2], "an axis's unit", 1, 128);
    axis.groups =
        reader.toInteger(json[3], "an axis's groups", 0, numSizes - 1);
  }
  return axis;
}

static Signature::Buffer parseBuffer(const JsonReader &reader, const Json &json,
                                     int64_t numSizes) {
  const std::string &type = reader.getText(json, "type");
  const auto *found =
      std::find(std::begin(kTypeNames), std::end(kTypeNames), type);
  if (found == std::end(kTypeNames) && type.rfind("f8E", 0) == 0)
    --found;
  if (found == std::end(kTypeNames))
    reader.fail("'" + type + "' is not an element type");

  Signature::Buffer buffer{static_cast<ElementType>(found - kTypeNames), {}};
  for (const Json &axis : reader.getList(json, "shape"))
    buffer.shape.push_back(Signature::Axis::parse(reader, axis, numSizes));
  if (json.contains("pad") && !buffer.shape.empty())
    buffer.shape.back().pad = reader.getInteger(json, "pad", 1, 128);
  if (json.contains("parts")) {
    const Json &parts = reader.getList(json, "parts");
    if (parts.size() != 2)
      reader.fail("'parts' is not a pair of an axis and a count");
    int64_t last = static_cast<int64_t>(buffer.shape.size()) - 1;
    size_t axis = reader.toInteger(parts[0], "the axis of 'parts'", 0, last);
    buffer.shape[axis].parts =
        reader.toInteger(parts[1], "the count of 'parts'", 1, INT32_MAX);
  }
  return buffer;
}

static Signature::Size parseSize(const JsonReader &reader, const Json &json,
                                 const Signature &signature) {
  const std::string &name = reader.getText(json, "name");
  int64_t multiple = reader.getInteger(json, "multiple", 1);
  auto getBound = [&](const char *key, int64_t otherwise) {
    return json.contains(key) ? reader.getInteger(json, key, 0) : otherwise;
  };
  for (size_t i = 0; i < signature.buffers.size(); ++i) {
    const std::vector<Signature::Axis> &shape = signature.buffers[i].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (shape[axis].size == signature.sizes.size() &&
          shape[axis].block == 1 && shape[axis].pad == 1 && !shape[axis].unit)
        return {name,
                multiple,
                i,
                axis,
                getBound("least", 0),
                getBound("most", INT64_MAX)};
  }
  reader.fail("no buffer gives the size " + name);
}

Signature Signature::parse(const Json &image) {
  JsonReader reader("the kernel image");
  const Json &sizes = reader.getList(image, "sizes");
  const Json &buffers = reader.getList(image, "buffers");
  if (sizes.size() > kMaxSizes || buffers.size() > kMaxBuffers)
    throw Error(FP8_UNSUPPORTED, "a kernel may have " + to_string(kMaxBuffers) +
                                     " buffers and " + to_string(kMaxSizes) +
                                     " sizes, but this one has more");
  Signature signature;
  signature.entry = reader.getText(image, "entry");
  signature.numInputs = reader.getInteger(image, "inputs", 0, buffers.size());
  signature.speculates = image.contains("speculates");
  if (signature.speculates)
    for (const Json &index : reader.getList(image, "speculates"))
      reader.toInteger(index, "a stored scale's input", 0,
                       static_cast<int64_t>(signature.numInputs) - 1);
  for (const Json &buffer : buffers)
    signature.buffers.push_back(parseBuffer(reader, buffer, sizes.size()));
  for (const Json &size : sizes)
    signature.sizes.push_back(parseSize(reader, size, signature));
  return signature;
}

std::string Signature::describe(size_t buffer) const {
  return "kernel '" + entry + "' expects " +
         (buffer < numInputs ? "input " + to_string(buffer)
                             : "output " + to_string(buffer - numInputs));
}

[[noreturn]] static void refuse(const std::string &message) {
  throw Error(FP8_INVALID_ARGUMENT, message);
}

static void checkBuffer(const Signature &signature, size_t index,
                        const Fp8Buffer &given, const int64_t *sizes) {
  bool isEmpty = false;
  for (size_t axis = 0; axis < given.rank; ++axis) {
    const Signature::Axis &declared = signature.buffers[index].shape[axis];
    size_t size = declared.size;
    int64_t expected = declared.getLength(sizes);
    if (given.shape[axis] != expected)
      refuse(signature.describe(index) + " to have " + to_string(expected) +
             " entries on axis " + to_string(axis) + ", since " +
             signature.sizes[size].name + " is " + to_string(sizes[size]) +
             ", but got " + to_string(given.shape[axis]));
    isEmpty |= expected == 0;
  }
  if (!given.data && !isEmpty)
    refuse(signature.describe(index) + " to have data, but got NULL");
}

void Signature::bind(const Fp8Buffer *given, size_t count,
                     int64_t *values) const {
  if (count != buffers.size())
    refuse("kernel '" + entry + "' expects " + to_string(buffers.size()) +
           " buffers, but got " + to_string(count));
  for (size_t i = 0; i < count; ++i) {
    if (given[i].rank != buffers[i].shape.size())
      refuse(describe(i) + " to have rank " +
             to_string(buffers[i].shape.size()) + ", but got rank " +
             to_string(given[i].rank));
    if (given[i].rank != 0 && !given[i].shape)
      refuse(describe(i) + " to have a shape, but got NULL");
  }
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Size &size = sizes[i];
    values[i] = readSize(i, given[size.buffer].shape);
    if (values[i] < 0)
      refuse(describe(size.buffer) + " to have no negative size, but got " +
             to_string(values[i]));
    if (values[i] >= INT64_MAX / 2)
      refuse(describe(size.buffer) +
             " to have a size that memory can hold, but got " +
             to_string(values[i]));
    if (values[i] < size.least || values[i] > size.most)
      refuse("kernel '" + entry + "' expects " + size.name + " to be at " +
             (values[i] < size.least ? "least " + to_string(size.least)
                                     : "most " + to_string(size.most)) +
             ", but got " + to_string(values[i]));
    if (values[i] % size.multiple != 0)
      refuse("kernel '" + entry + "' expects " + size.name +
             " to be a multiple of " + to_string(size.multiple) + ", but got " +
             to_string(values[i]) + "; compile it for this shape");
  }
  for (size_t i = 0; i < count; ++i)
    checkBuffer(*this, i, given[i], values);
}
