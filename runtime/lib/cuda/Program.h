// A cubin, and the contexts that it has been loaded into.

#ifndef FP8RT_LIB_CUDA_PROGRAM_H
#define FP8RT_LIB_CUDA_PROGRAM_H

#include "cuda/Driver.h"
#include <atomic>
#include <mutex>

namespace fp8rt::cuda {

/// Equal kernels share one program, however many call sites they have. It is
/// never unloaded: a queued launch or a captured graph may still need the code,
/// and unloading would wait for the device.
class Program {
public:
  struct Code {
    std::string target, entry, cubin;
    int sharedBytes;
  };

  /// Needs no driver.
  static Program &get(Code code);
  /// Throws Error unless some GPU of this machine can run the code.
  void checkSomeDeviceRuns() const;

  struct Instance {
    /// An id, unlike an address, is not reused after a context is destroyed.
    unsigned long long contextId;
    Function function;
    /// Multiprocessors on the context's device.
    int processors;
    const Instance *next;
  };

  /// The kernel in the calling thread's current context. Only the first call in
  /// a context loads, locks or allocates. Throws Error.
  const Instance &getInstance();

private:
  explicit Program(const Code &code) : code(code) {}
  const Instance *find(unsigned long long contextId) const;
  Function load(Device device) const;

  const Code &code;
  std::atomic<const Instance *> instances{nullptr};
  std::mutex loading;
};

} // namespace fp8rt::cuda

#endif // FP8RT_LIB_CUDA_PROGRAM_H
