// The XLA FFI handlers. They use XLA's C API, not its C++ binding: that needs
// the host to register our state type first, and JAX registers types after
// handlers when a back end starts late.

#include "fp8rt/xla.h"
#include "Error.h"
#include "Kernel.h"
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <xla/ffi/api/c_api.h>

using namespace fp8rt;

namespace {

struct Platform {
  bool isCuda;
  std::string_view stateName;
  std::mutex mutex;
  /// jaxlib and each plugin hold a copy of XLA, and each copy numbers types.
  std::map<XLA_FFI_Type_Register *, XLA_FFI_TypeId> stateTypes;
};

/// What XLA keeps for each custom call of an executable.
using Instance = std::shared_ptr<const Fp8Kernel>;

/// Carries XLA's own error back to it.
struct XlaFailure {
  XLA_FFI_Error *error;
};

} // namespace

#define FP8_XLA_ARGS(name, variable)                                           \
  XLA_FFI_##name##_Args variable{};                                            \
  variable.struct_size = XLA_FFI_##name##_Args_STRUCT_SIZE

static void check(XLA_FFI_Error *error) {
  if (error)
    throw XlaFailure{error};
}

static XLA_FFI_TypeId getStateType(const XLA_FFI_Api *api, Platform &platform) {
  static const XLA_FFI_TypeInfo info{
      XLA_FFI_TypeInfo_STRUCT_SIZE, nullptr,
      [](void *instance) { delete static_cast<Instance *>(instance); }};
  std::lock_guard<std::mutex> lock(platform.mutex);
  XLA_FFI_TypeId &type = platform.stateTypes[api->XLA_FFI_Type_Register];
  if (type.type_id)
    return type;
  FP8_XLA_ARGS(Type_Register, args);
  args.name = {platform.stateName.data(), platform.stateName.size()};
  args.type_id = &type;
  args.type_info = &info;
  check(api->XLA_FFI_Type_Register(&args));
  return type;
}

static void describeHandler(const XLA_FFI_CallFrame &frame,
                            Platform &platform) {
  XLA_FFI_Metadata &metadata =
      *reinterpret_cast<XLA_FFI_Metadata_Extension *>(frame.extension_start)
           ->metadata;
  metadata.api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr,
                          XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
  metadata.traits =
      platform.isCuda ? XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE : 0;
  metadata.state_type_id = getStateType(frame.api, platform);
}

static std::string_view getImage(const XLA_FFI_Attrs &attrs) {
  for (int64_t i = 0; i < attrs.size; ++i) {
    if (std::string_view(attrs.names[i]->ptr, attrs.names[i]->len) != "image" ||
        attrs.types[i] != XLA_FFI_AttrType_STRING)
      continue;
    const auto *text = static_cast<XLA_FFI_ByteSpan *>(attrs.attrs[i]);
    return {text->ptr, text->len};
  }
  throw Error(FP8_INVALID_ARGUMENT,
              "a kernel launch needs the string attribute 'image'");
}

/// XLA inlines every call, so each layer of a model would load its own copy.
static Instance loadShared(std::string_view image) {
  static std::mutex mutex;
  static std::map<std::string, Instance::weak_type, std::less<>> loaded;
  std::lock_guard<std::mutex> lock(mutex);
  for (auto it = loaded.begin(); it != loaded.end();)
    it = it->second.expired() ? loaded.erase(it) : std::next(it);
  if (auto found = loaded.find(image); found != loaded.end())
    if (Instance kernel = found->second.lock())
      return kernel;
  Instance kernel = std::make_shared<Fp8Kernel>(image);
  loaded[std::string(image)] = kernel;
  return kernel;
}

static void instantiate(const XLA_FFI_CallFrame &frame, Platform &platform) {
  Instance kernel = loadShared(getImage(frame.attrs));
  if ((kernel->target != "cpu") != platform.isCuda)
    throw Error(FP8_UNSUPPORTED, "kernel '" + kernel->signature.entry +
                                     "' is for the target '" + kernel->target +
                                     "', but is launched on " +
                                     (platform.isCuda ? "a GPU" : "the CPU"));
  FP8_XLA_ARGS(State_Set, args);
  args.ctx = frame.ctx;
  args.stage = XLA_FFI_ExecutionStage_INSTANTIATE;
  XLA_FFI_TypeId type = getStateType(frame.api, platform);
  args.type_id = &type;
  args.state = new Instance(std::move(kernel));
  check(frame.api->XLA_FFI_State_Set(&args));
}

static const Fp8Kernel &getKernel(const XLA_FFI_CallFrame &frame,
                                  Platform &platform) {
  FP8_XLA_ARGS(State_Get, args);
  args.ctx = frame.ctx;
  args.stage = XLA_FFI_ExecutionStage_INSTANTIATE;
  XLA_FFI_TypeId type = getStateType(frame.api, platform);
  args.type_id = &type;
  check(frame.api->XLA_FFI_State_Get(&args));
  return **static_cast<Instance *>(args.state);
}

static void *getStream(const XLA_FFI_CallFrame &frame,
                       const Platform &platform) {
  if (!platform.isCuda)
    return nullptr;
  FP8_XLA_ARGS(Stream_Get, args);
  args.ctx = frame.ctx;
  check(frame.api->XLA_FFI_Stream_Get(&args));
  return args.stream;
}

static bool matches(ElementType expected, XLA_FFI_DataType given) {
  switch (expected) {
  case ElementType::F32:
    return given == XLA_FFI_DataType_F32;
  case ElementType::BF16:
    return given == XLA_FFI_DataType_BF16;
  case ElementType::F16:
    return given == XLA_FFI_DataType_F16;
  case ElementType::I32:
    return given == XLA_FFI_DataType_S32;
  case ElementType::I8:
    return given == XLA_FFI_DataType_S8 || given == XLA_FFI_DataType_U8;
  case ElementType::E4M3:
    return given == XLA_FFI_DataType_F8E4M3FN;
  case ElementType::E5M2:
    return given == XLA_FFI_DataType_F8E5M2;
  case ElementType::E8M0:
    return given == XLA_FFI_DataType_F8E8M0FNU;
  case ElementType::F8:
    return given == XLA_FFI_DataType_F8E4M3FNUZ ||
           given == XLA_FFI_DataType_F8E5M2FNUZ ||
           given == XLA_FFI_DataType_F8E4M3B11FNUZ ||
           given == XLA_FFI_DataType_F8E4M3 || given == XLA_FFI_DataType_F8E3M4;
  }
  return false;
}

/// XLA maps large temporaries anew for each step. With small pages, their
/// faults take longer than the cast that fills them.
static void askForHugePages(const Fp8Buffer &buffer, ElementType type) {
  constexpr uintptr_t kHugePage = 2 << 20;
  uintptr_t bytes = type == ElementType::F32 || type == ElementType::I32    ? 4
                    : type == ElementType::BF16 || type == ElementType::F16 ? 2
                                                                            : 1;
  for (size_t axis = 0; axis < buffer.rank; ++axis)
    bytes *= buffer.shape[axis];
  uintptr_t skipped = -reinterpret_cast<uintptr_t>(buffer.data) % kHugePage;
  if (bytes >= 2 * kHugePage)
    madvise(static_cast<char *>(buffer.data) + skipped,
            (bytes - skipped) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

static void execute(const XLA_FFI_CallFrame &frame, Platform &platform) {
  const Fp8Kernel &kernel = getKernel(frame, platform);
  const Signature &signature = kernel.signature;
  size_t numInputs = frame.args.size, count = numInputs + frame.rets.size;
  if (numInputs != signature.numInputs || count != signature.buffers.size())
    throw Error(FP8_INVALID_ARGUMENT,
                "kernel '" + signature.entry + "' expects " +
                    std::to_string(signature.numInputs) + " inputs among " +
                    std::to_string(signature.buffers.size()) +
                    " buffers, but got " + std::to_string(numInputs) +
                    " among " + std::to_string(count));

  Fp8Buffer buffers[kMaxBuffers];
  for (size_t i = 0; i < count; ++i) {
    const auto *given = static_cast<XLA_FFI_Buffer *>(
        i < numInputs ? frame.args.args[i] : frame.rets.rets[i - numInputs]);
    if (!matches(signature.buffers[i].type, given->dtype))
      throw Error(FP8_INVALID_ARGUMENT, signature.describe(i) + " to hold " +
                                            getName(signature.buffers[i].type) +
                                            ", but got another element type");
    buffers[i] = {given->data, given->dims, static_cast<size_t>(given->rank)};
    if (i >= numInputs && !platform.isCuda)
      askForHugePages(buffers[i], signature.buffers[i].type);
  }
  kernel.launch(buffers, count, getStream(frame, platform));
}

static XLA_FFI_Error *toXlaError(const XLA_FFI_Api *api, Fp8Status *status) {
  FP8_XLA_ARGS(Error_Create, args);
  args.message = fp8StatusGetMessage(status);
  args.errc = fp8StatusGetCode(status) == FP8_INVALID_ARGUMENT
                  ? XLA_FFI_Error_Code_INVALID_ARGUMENT
                  : XLA_FFI_Error_Code_FAILED_PRECONDITION;
  XLA_FFI_Error *error = api->XLA_FFI_Error_Create(&args);
  fp8StatusDestroy(status);
  return error;
}

static XLA_FFI_Error *handle(const XLA_FFI_CallFrame &frame,
                             Platform &platform) noexcept {
  try {
    if (frame.extension_start &&
        frame.extension_start->type == XLA_FFI_Extension_Metadata)
      describeHandler(frame, platform);
    else if (frame.stage == XLA_FFI_ExecutionStage_INSTANTIATE)
      instantiate(frame, platform);
    else if (frame.stage == XLA_FFI_ExecutionStage_INITIALIZE)
      getKernel(frame, platform).launcher->prepare(getStream(frame, platform));
    else if (frame.stage == XLA_FFI_ExecutionStage_EXECUTE)
      execute(frame, platform);
    return nullptr;
  } catch (const XlaFailure &failure) {
    return failure.error;
  } catch (...) {
    return toXlaError(frame.api, statusOfCurrentException());
  }
}

XLA_FFI_Error *fp8XlaLaunchCpu(XLA_FFI_CallFrame *frame) {
  static Platform platform{/*isCuda=*/false, "fp8rt.cpu_kernel", {}, {}};
  return handle(*frame, platform);
}

XLA_FFI_Error *fp8XlaLaunchCuda(XLA_FFI_CallFrame *frame) {
  static Platform platform{/*isCuda=*/true, "fp8rt.cuda_kernel", {}, {}};
  return handle(*frame, platform);
}
