// Launches kernels for PyTorch's dispatcher, with no Python in between.

#include "fp8rt/torch.h"
#include "Json.h"
#include "Kernel.h"
#include "cpu/ThreadPool.h"
#include <algorithm>
#include <map>
#include <mutex>
#include <utility>

using namespace fp8rt;

namespace {

/// The release whose conventions for boxed values this file follows: 2.10.
constexpr uint64_t kAbiVersion = uint64_t(2) << 56 | uint64_t(10) << 48;

/// A tensor, a list or a string. PyTorch boxes each as its address.
using Handle = void *;
using Owned = std::unique_ptr<void, int32_t (*)(Handle)>;

template <typename Signature>
Signature *require(Fp8TorchFind find, const char *name) {
  if (void *address = find(name))
    return reinterpret_cast<Signature *>(address);
  throw Error(FP8_UNSUPPORTED,
              std::string("this PyTorch lacks the function ") + name);
}

#define FP8_IMPORT(member, name, ...)                                          \
  int32_t (*const member)(__VA_ARGS__) =                                       \
      require<int32_t(__VA_ARGS__)>(find, #name)

/// Each function returns 0 for success.
struct Torch {
  int32_t getType(const char *name) const {
    return require<int32_t()>(find, name)();
  }

  Fp8TorchFind find;
  Fp8TorchEnter enter;
  FP8_IMPORT(openLibrary, aoti_torch_library_init_impl, const char *,
             const char *, const char *, uint32_t, Handle *);
  FP8_IMPORT(implement, torch_library_impl, Handle, const char *,
             void (*)(Handle *, uint64_t, uint64_t), uint64_t);
  FP8_IMPORT(getText, torch_string_c_str, Handle, const char **);
  FP8_IMPORT(deleteText, torch_delete_string, Handle);
  FP8_IMPORT(newList, torch_new_list_reserve_size, size_t, Handle *);
  FP8_IMPORT(getLength, torch_list_size, Handle, size_t *);
  FP8_IMPORT(getItem, torch_list_get_item, Handle, size_t, Handle *);
  FP8_IMPORT(append, torch_list_push_back, Handle, Handle);
  FP8_IMPORT(deleteList, torch_delete_list, Handle);
  FP8_IMPORT(newTensor, aoti_torch_empty_strided, int64_t, const int64_t *,
             const int64_t *, int32_t, int32_t, int32_t, Handle *);
  FP8_IMPORT(getData, aoti_torch_get_data_ptr, Handle, void **);
  FP8_IMPORT(getRank, aoti_torch_get_dim, Handle, int64_t *);
  FP8_IMPORT(getShape, aoti_torch_get_sizes, Handle, int64_t **);
  FP8_IMPORT(getElement, aoti_torch_get_dtype, Handle, int32_t *);
  FP8_IMPORT(getDeviceType, aoti_torch_get_device_type, Handle, int32_t *);
  FP8_IMPORT(getDeviceIndex, aoti_torch_get_device_index, Handle, int32_t *);
  FP8_IMPORT(isDense, aoti_torch_is_contiguous, Handle, bool *);
  FP8_IMPORT(copy, aoti_torch_copy_, Handle, Handle, int32_t);
  FP8_IMPORT(deleteTensor, aoti_torch_delete_tensor_object, Handle);
  FP8_IMPORT(countThreads, torch_get_num_threads, uint32_t *);
  FP8_IMPORT(runParallel, torch_parallel_for, int64_t, int64_t, int64_t,
             Team::Work, void *);
  /// In the order of ElementType. Graphs hold 8-bit floats as bytes.
  const std::vector<int32_t> types{
      getType("aoti_torch_dtype_float32"), getType("aoti_torch_dtype_bfloat16"),
      getType("aoti_torch_dtype_float16"), getType("aoti_torch_dtype_int32"),
      getType("aoti_torch_dtype_int8"),    getType("aoti_torch_dtype_uint8")};
};

struct Loaded {
  explicit Loaded(std::string_view image) : kernel(image) {
    kernel.launcher->checkMachine();
    alignment = Json::parse(image)["launch"].value("alignment", 1);
  }

  Fp8Kernel kernel;
  size_t alignment;
};

struct Registry {
  std::mutex mutex;
  /// A graph may be compiled where there is no driver to load its kernels.
  std::map<std::string, std::string, std::less<>> images;
  std::map<std::string, Loaded, std::less<>> loaded;
};

struct Device {
  int32_t type, index;
};

} // namespace

static const Torch *torch = nullptr;

/// Never destroyed, because PyTorch may launch while the process exits.
static Registry &getRegistry() {
  static auto *registry = new Registry;
  return *registry;
}

static const Loaded &load(std::string_view name) {
  Registry &registry = getRegistry();
  std::lock_guard lock(registry.mutex);
  if (auto found = registry.loaded.find(name); found != registry.loaded.end())
    return found->second;
  auto image = registry.images.find(name);
  if (image == registry.images.end())
    throw Error(FP8_INVALID_ARGUMENT,
                "no kernel has the name '" + std::string(name) + "'");
  return registry.loaded.try_emplace(image->first, image->second).first->second;
}

static void check(int32_t failure) {
  if (failure)
    throw Error(FP8_UNAVAILABLE, "PyTorch failed a call of a kernel's launch");
}

template <typename T>
static T ask(int32_t (*get)(Handle, T *), Handle handle) {
  T answer{};
  check(get(handle, &answer));
  return answer;
}

static int32_t getStorage(ElementType type) {
  return torch->types[std::min(size_t(type), torch->types.size() - 1)];
}

static Fp8Buffer describe(const Owned &tensor) {
  return {ask(torch->getData, tensor.get()), ask(torch->getShape, tensor.get()),
          size_t(ask(torch->getRank, tensor.get()))};
}

static Owned allocate(const std::vector<int64_t> &shape, ElementType type,
                      Device device) {
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * std::max<int64_t>(shape[axis], 1);
  Handle tensor = nullptr;
  if (torch->newTensor(int64_t(shape.size()), shape.data(), strides.data(),
                       getStorage(type), device.type, device.index, &tensor))
    throw Error(FP8_UNAVAILABLE, "out of memory for the results of a kernel");
  return {tensor, torch->deleteTensor};
}

/// Replaces an input that the kernel cannot read in place by a copy.
static Fp8Buffer prepareInput(const Loaded &loaded, size_t index, Owned &tensor,
                              Device device) {
  const Signature &signature = loaded.kernel.signature;
  ElementType type = signature.buffers[index].type;
  if (ask(torch->getElement, tensor.get()) != getStorage(type))
    throw Error(FP8_INVALID_ARGUMENT, signature.describe(index) + " to hold " +
                                          getName(type) +
                                          ", but got another element type");
  Fp8Buffer buffer = describe(tensor);
  bool isAligned =
      buffer.rank < 2 ||
      reinterpret_cast<uintptr_t>(buffer.data) % loaded.alignment == 0;
  if (isAligned && ask(torch->isDense, tensor.get()))
    return buffer;
  Owned dense =
      allocate({buffer.shape, buffer.shape + buffer.rank}, type, device);
  check(torch->copy(dense.get(), tensor.get(), /*non_blocking=*/0));
  tensor = std::move(dense);
  return describe(tensor);
}

static void addOutputs(const Signature &signature, Device device,
                       std::vector<Owned> &tensors, Fp8Buffer *buffers) {
  // A size that is missing comes from an input of the wrong rank, which the
  // launch names.
  int64_t sizes[kMaxSizes] = {};
  for (size_t i = 0; i < signature.sizes.size(); ++i) {
    const Signature::Size &size = signature.sizes[i];
    if (size.buffer < signature.numInputs &&
        size.axis < buffers[size.buffer].rank)
      sizes[i] = signature.readSize(i, buffers[size.buffer].shape);
  }
  for (size_t i = signature.numInputs; i < signature.buffers.size(); ++i) {
    std::vector<int64_t> shape;
    shape.reserve(signature.buffers[i].shape.size());
    for (const Signature::Axis &axis : signature.buffers[i].shape)
      shape.push_back(axis.getLength(sizes));
    tensors.push_back(allocate(shape, signature.buffers[i].type, device));
    buffers[i] = describe(tensors.back());
  }
}

static void *enterStream(int32_t device) {
  static auto *getStream = require<int32_t(int32_t, void **)>(
      torch->find, "aoti_torch_get_current_cuda_stream");
  // Inductor has chosen the device, but a thread of autograd's may have no
  // context yet.
  thread_local bool hasContext = false;
  if (!std::exchange(hasContext, true))
    torch->enter(device);
  void *stream = nullptr;
  check(getStream(device, &stream));
  return stream;
}

/// OpenMP's idle threads spin, so threads of our own would compete with them.
static Team borrowThreads() {
  uint32_t count = 1;
  check(torch->countThreads(&count));
  return {int(count), [](int size, Team::Work work, void *context) {
            check(torch->runParallel(0, size, 1, work, context));
          }};
}

/// Appends the outputs to the inputs.
static void launch(const Loaded &loaded, std::vector<Owned> &tensors) {
  const Signature &signature = loaded.kernel.signature;
  if (tensors.empty() || tensors.size() != signature.numInputs)
    throw Error(FP8_INVALID_ARGUMENT,
                "kernel '" + signature.entry + "' takes " +
                    std::to_string(signature.numInputs) + " inputs, but got " +
                    std::to_string(tensors.size()));
  Device device{ask(torch->getDeviceType, tensors.front().get()),
                ask(torch->getDeviceIndex, tensors.front().get())};
  Fp8Buffer buffers[kMaxBuffers];
  for (size_t i = 0; i < tensors.size(); ++i)
    buffers[i] = prepareInput(loaded, i, tensors[i], device);
  addOutputs(signature, device, tensors, buffers);
  if (loaded.kernel.target != "cpu")
    return loaded.kernel.launch(buffers, tensors.size(),
                                enterStream(device.index));
  TeamScope scope(borrowThreads());
  loaded.kernel.launch(buffers, tensors.size(), nullptr);
}

/// It owns the values on the stack. PyTorch takes failures as exceptions.
static void launchBoxed(Handle *stack, uint64_t, uint64_t) {
  Owned list(stack[0], torch->deleteList), name(stack[1], torch->deleteText);
  std::vector<Owned> tensors;
  size_t numInputs = ask(torch->getLength, list.get());
  for (size_t i = 0; i < numInputs; ++i) {
    Handle item = nullptr;
    check(torch->getItem(list.get(), i, &item));
    tensors.emplace_back(item, torch->deleteTensor);
  }
  launch(load(ask(torch->getText, name.get())), tensors);
  check(torch->newList(tensors.size() - numInputs, stack));
  for (size_t i = numInputs; i < tensors.size(); ++i)
    check(torch->append(*stack, tensors[i].release()));
}

Fp8Status *fp8TorchRegister(Fp8TorchFind find, Fp8TorchEnter enter) {
  return guarded([&] {
    torch = new Torch{notNull(find, "find"), notNull(enter, "enter")};
    Handle library = nullptr;
    check(torch->openLibrary("fp8opt", "CompositeExplicitAutograd", "libfp8rt",
                             0, &library));
    check(torch->implement(library, "launch", launchBoxed, kAbiVersion));
  });
}

Fp8Status *fp8TorchAddKernel(const char *name, const void *image,
                             size_t imageSize) {
  return guarded([&] {
    const auto *text = static_cast<const char *>(notNull(image, "image"));
    Registry &registry = getRegistry();
    std::lock_guard lock(registry.mutex);
    registry.images.try_emplace(notNull(name, "name"), text, imageSize);
  });
}
