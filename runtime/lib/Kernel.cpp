// Loads a kernel image, and hands its code to the launcher for its target.

#include "Kernel.h"
#include "Json.h"

using namespace fp8rt;

static std::string decodeBase64(const JsonReader &reader,
                                std::string_view text) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  size_t length = text.find_last_not_of('=') + 1;
  if (text.size() % 4 != 0 || text.size() - length > 2)
    reader.fail("'binary' is not base64");
  std::string bytes;
  uint32_t pending = 0, numBits = 0;
  for (char c : text.substr(0, length)) {
    size_t digit = digits.find(c);
    if (digit == std::string_view::npos)
      reader.fail("'binary' is not base64");
    pending = pending << 6 | digit;
    numBits += 6;
    if (numBits >= 8) {
      numBits -= 8;
      bytes += static_cast<char>(pending >> numBits);
    }
  }
  return bytes;
}

static std::unique_ptr<Launcher> loadLauncher(const std::string &target,
                                              const std::string &entry,
                                              const Json &image,
                                              std::string_view binary) {
  if (target.rfind("sm_", 0) == 0)
    return loadCudaLauncher(target, entry, image, binary);
  if (target == "cpu")
    return loadCpuLauncher(entry, image["launch"], binary);
  throw Error(FP8_UNSUPPORTED, "kernel '" + entry + "' is for the target '" +
                                   target + "', which this runtime lacks");
}

Fp8Kernel::Fp8Kernel(std::string_view text) {
  JsonReader reader("the kernel image");
  Json image = reader.parse(text);
  reader.checkVersion(reader.getInteger(image, "version", 1), 5);
  target = reader.getText(image, "target");
  signature = Signature::parse(image);
  if (!reader.getField(image, "launch").is_object())
    reader.fail("'launch' is not an object");
  std::string binary = decodeBase64(reader, reader.getText(image, "binary"));
  launcher = loadLauncher(target, signature.entry, image, binary);
}

void Fp8Kernel::launch(const Fp8Buffer *buffers, size_t count,
                       void *stream) const {
  int64_t sizes[kMaxSizes + 1];
  signature.bind(buffers, count, sizes);
  void *addresses[kMaxBuffers];
  for (size_t i = 0; i < count; ++i)
    addresses[i] = buffers[i].data;
  // The code itself tells whether its second run has anything to do.
  for (int64_t run = 0; run <= signature.speculates; ++run) {
    sizes[signature.sizes.size()] = run;
    launcher->launch(addresses, sizes, stream);
  }
}

Fp8Status *fp8KernelLoad(const void *image, size_t imageSize,
                         Fp8Kernel **outKernel) {
  return guarded([&] {
    *notNull(outKernel, "outKernel") = nullptr;
    const auto *text = static_cast<const char *>(notNull(image, "image"));
    auto kernel =
        std::make_unique<Fp8Kernel>(std::string_view(text, imageSize));
    kernel->launcher->checkMachine();
    *outKernel = kernel.release();
  });
}

Fp8Status *fp8KernelLaunch(const Fp8Kernel *kernel, const Fp8Buffer *buffers,
                           size_t numBuffers, void *stream) {
  return guarded([&] {
    notNull(kernel, "kernel")
        ->launch(notNull(buffers, "buffers"), numBuffers, stream);
  });
}

void fp8KernelDestroy(Fp8Kernel *kernel) { delete kernel; }
