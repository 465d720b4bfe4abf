// Launches the cubin of a kernel image. A launch only queues work on its
// stream, so it can be captured in a CUDA graph.

#include "Json.h"
#include "Kernel.h"
#include "cuda/Descriptor.h"
#include "cuda/Program.h"
#include <array>
#include <cstring>
#include <elf.h>

using namespace fp8rt;
using namespace fp8rt::cuda;
using std::to_string;

namespace {

constexpr int kWarpSize = 32, kMaxWarps = 32;
/// The same on every architecture that has FP8.
constexpr int64_t kMaxGrid[] = {INT32_MAX, 65535, 65535};
/// Triton ends every kernel's parameters with two scratch pointers.
constexpr size_t kScratchPointers = 2;
constexpr size_t kMaxDescriptors = 8;
constexpr size_t kMaxParameters = kMaxBuffers + kMaxSizes + 1 +
                                  kScratchPointers +
                                  kMaxDescriptors * 2 * Descriptor::kMostAxes;

using Axes = std::vector<Signature::Axis>;

class CudaLauncher final : public Launcher {
public:
  CudaLauncher(const std::string &target, const std::string &entry,
               const Json &image, std::string_view binary);

  void checkMachine() const override { program->checkSomeDeviceRuns(); }
  void prepare(void *stream) const override { program->getInstance(); }
  void launch(void *const *buffers, const int64_t *sizes,
              void *stream) const override;

private:
  void readDescriptors(const JsonReader &reader, const Json &list);
  void checkArguments(void *const *buffers, const int64_t *sizes) const;
  unsigned getGridSize(size_t dimension, const int64_t *sizes) const;
  void clear(size_t index, void *data, const int64_t *sizes,
             void *stream) const;

  Signature signature;
  unsigned threads;
  int sharedBytes;
  uintptr_t alignment;
  std::vector<size_t> cleared;
  std::array<Axes, 3> grid;
  /// How many blocks a multiprocessor gets at most, or 0 for no limit.
  int64_t resident = 0;
  /// In the order of their buffers.
  std::vector<Descriptor> descriptors;
  Program *program;
};

} // namespace

static size_t getByteWidth(ElementType type) {
  switch (type) {
  case ElementType::F32:
  case ElementType::I32:
    return 4;
  case ElementType::BF16:
  case ElementType::F16:
    return 2;
  default:
    return 1;
  }
}

/// The driver takes no length for a cubin, and trusts its header. Section and
/// program headers come last, so they show whether the end was cut off.
static void checkCubin(const JsonReader &reader, std::string_view binary) {
  Elf64_Ehdr header{};
  if (binary.size() < sizeof(header) || binary.substr(0, SELFMAG) != ELFMAG)
    reader.fail("'binary' is not a cubin");
  std::memcpy(&header, binary.data(), sizeof(header));
  auto holds = [&](uint64_t offset, uint64_t count, uint64_t width) {
    return offset <= binary.size() && count * width <= binary.size() - offset;
  };
  if (!holds(header.e_shoff, header.e_shnum, header.e_shentsize) ||
      !holds(header.e_phoff, header.e_phnum, header.e_phentsize))
    reader.fail("the cubin in 'binary' is cut short");
}

CudaLauncher::CudaLauncher(const std::string &target, const std::string &entry,
                           const Json &image, std::string_view binary)
    : signature(Signature::parse(image)) {
  JsonReader reader("the kernel image");
  const Json &launch = reader.getField(image, "launch");
  threads = kWarpSize * reader.getInteger(launch, "warps", 1, kMaxWarps);
  sharedBytes = reader.getInteger(launch, "shared", 0, INT32_MAX);
  alignment = reader.getInteger(launch, "alignment", 1);

  int64_t lastBuffer = static_cast<int64_t>(signature.buffers.size()) - 1;
  for (const Json &index : reader.getList(launch, "zero"))
    cleared.push_back(reader.toInteger(index, "an output to clear",
                                       signature.numInputs, lastBuffer));

  const Json &dimensions = reader.getList(launch, "grid");
  if (dimensions.size() != grid.size())
    reader.fail("'grid' does not have three dimensions");
  for (size_t i = 0; i < grid.size(); ++i) {
    if (!dimensions[i].is_array())
      reader.fail("a dimension of 'grid' is not a list");
    for (const Json &axis : dimensions[i])
      grid[i].push_back(
          Signature::Axis::parse(reader, axis, signature.sizes.size()));
  }

  if (launch.contains("resident"))
    resident = reader.getInteger(launch, "resident", 1, INT32_MAX);
  if (launch.contains("descriptors"))
    readDescriptors(reader, reader.getList(launch, "descriptors"));

  checkCubin(reader, binary);
  program = &Program::get({target, entry, std::string(binary), sharedBytes});
}

void CudaLauncher::readDescriptors(const JsonReader &reader, const Json &list) {
  if (list.size() > kMaxDescriptors)
    reader.fail("there are more than " + to_string(kMaxDescriptors) +
                " 'descriptors'");
  for (const Json &entry : list) {
    Descriptor descriptor(reader, entry, signature);
    if (!descriptors.empty() && descriptors.back().buffer >= descriptor.buffer)
      reader.fail("'descriptors' are not in the order of their buffers");
    descriptors.push_back(descriptor);
  }
}

void CudaLauncher::checkArguments(void *const *buffers,
                                  const int64_t *sizes) const {
  for (size_t i = 0; i < signature.sizes.size(); ++i)
    if (sizes[i] > INT32_MAX)
      throw Error(FP8_UNSUPPORTED,
                  "kernel '" + signature.entry + "' expects " +
                      signature.sizes[i].name + " to be at most " +
                      to_string(INT32_MAX) + ", but got " +
                      to_string(sizes[i]) + "; split the tensor");
  // A misaligned access would end the whole context, not just this launch.
  for (size_t i = 0; i < signature.buffers.size(); ++i) {
    const Signature::Buffer &buffer = signature.buffers[i];
    uintptr_t multiple = getByteWidth(buffer.type);
    if (buffer.shape.size() >= 2)
      multiple = std::max(multiple, alignment);
    if (uintptr_t past = reinterpret_cast<uintptr_t>(buffers[i]) % multiple)
      throw Error(FP8_INVALID_ARGUMENT,
                  signature.describe(i) + " to be aligned to " +
                      to_string(multiple) + " bytes, but it is " +
                      to_string(past) + " past that; pass a copy");
  }
}

unsigned CudaLauncher::getGridSize(size_t dimension,
                                   const int64_t *sizes) const {
  int64_t blocks = 1;
  for (const Signature::Axis &axis : grid[dimension]) {
    blocks *= std::max<int64_t>(axis.getLength(sizes), 1);
    if (blocks > kMaxGrid[dimension])
      throw Error(FP8_UNSUPPORTED, "kernel '" + signature.entry +
                                       "' needs more than the " +
                                       to_string(kMaxGrid[dimension]) +
                                       " blocks that CUDA allows along " +
                                       "xyz"[dimension] + "; split the tensor");
  }
  return blocks;
}

void CudaLauncher::clear(size_t index, void *data, const int64_t *sizes,
                         void *stream) const {
  const Signature::Buffer &buffer = signature.buffers[index];
  size_t bytes = getByteWidth(buffer.type);
  for (const Signature::Axis &axis : buffer.shape)
    bytes *= axis.getLength(sizes);
  if (bytes == 0)
    return;
  const Driver &driver = Driver::get();
  driver.check(
      driver.memsetD8Async(reinterpret_cast<uintptr_t>(data), 0, bytes, stream),
      "clear an output of kernel", signature.entry);
}

void CudaLauncher::launch(void *const *buffers, const int64_t *sizes,
                          void *stream) const {
  // Whatever can be refused is refused before anything is queued.
  checkArguments(buffers, sizes);
  unsigned x = getGridSize(0, sizes), y = getGridSize(1, sizes),
           z = getGridSize(2, sizes);
  const Program::Instance &instance = program->getInstance();
  if (resident)
    x = std::min<int64_t>(x, resident * instance.processors);

  void *parameters[kMaxParameters];
  void **next = parameters;
  Descriptor::Parameters described[kMaxDescriptors];
  for (size_t i = 0, d = 0; i < signature.buffers.size(); ++i) {
    if (d == descriptors.size() || descriptors[d].buffer != i) {
      *next++ = const_cast<void **>(&buffers[i]);
      continue;
    }
    next =
        descriptors[d].encode(signature, buffers[i], sizes, described[d], next);
    ++d;
  }
  int32_t narrowSizes[kMaxSizes + 1];
  for (size_t i = 0; i < signature.sizes.size() + signature.speculates; ++i) {
    narrowSizes[i] = static_cast<int32_t>(sizes[i]);
    *next++ = &narrowSizes[i];
  }
  void *noScratch = nullptr;
  std::fill_n(next, kScratchPointers, &noScratch);

  // A second run reads the amaxes, and finds the same ones again.
  if (sizes[signature.sizes.size()] == 0)
    for (size_t index : cleared)
      clear(index, buffers[index], sizes, stream);
  const Driver &driver = Driver::get();
  driver.check(driver.launchKernel(instance.function, x, y, z, threads, 1, 1,
                                   sharedBytes, stream, parameters, nullptr),
               "launch kernel", signature.entry);
}

std::unique_ptr<Launcher> fp8rt::loadCudaLauncher(const std::string &target,
                                                  const std::string &entry,
                                                  const Json &image,
                                                  std::string_view binary) {
  return std::make_unique<CudaLauncher>(target, entry, image, binary);
}
