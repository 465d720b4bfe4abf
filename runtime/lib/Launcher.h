// Loaded machine code. Image parsing and shape checks happen before this layer.

#ifndef FP8RT_LIB_LAUNCHER_H
#define FP8RT_LIB_LAUNCHER_H

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace fp8rt {

class Launcher {
public:
  virtual ~Launcher() = default;
  /// Throws Error unless this machine can run the code. Loading does not ask,
  /// so that XLA can compile for another machine.
  virtual void checkMachine() const {}
  /// Readies the device of `stream`, so that a launch there can be captured in
  /// a graph. Optional, and called before every step. Throws Error.
  virtual void prepare(void *stream) const {}
  /// `buffers` and `sizes` are in the image's order, and the run's number
  /// follows the sizes. Several threads may launch at once. Allocates nothing,
  /// and throws Error.
  virtual void launch(void *const *buffers, const int64_t *sizes,
                      void *stream) const = 0;
};

/// Loads the code of an image whose target is `cpu`. Throws Error.
std::unique_ptr<Launcher> loadCpuLauncher(const std::string &entry,
                                          const nlohmann::json &launch,
                                          std::string_view binary);
/// Loads the code of an image whose target is `sm_*`. Throws Error.
std::unique_ptr<Launcher> loadCudaLauncher(const std::string &target,
                                           const std::string &entry,
                                           const nlohmann::json &image,
                                           std::string_view binary);

} // namespace fp8rt

#endif // FP8RT_LIB_LAUNCHER_H
