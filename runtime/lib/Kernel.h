// A loaded kernel image: the signature that it declares, and its code.

#ifndef FP8RT_LIB_KERNEL_H
#define FP8RT_LIB_KERNEL_H

#include "Launcher.h"
#include "fp8rt/kernel.h"
#include <algorithm>
#include <vector>

namespace fp8rt {

class JsonReader;

/// A launch keeps its arguments on the stack, so their number is bounded.
constexpr size_t kMaxBuffers = 256, kMaxSizes = 16;

/// F8 is any other 8-bit float, so that a new format needs no new runtime.
enum class ElementType { F32, BF16, F16, I32, I8, E4M3, E5M2, E8M0, F8 };

/// The spelling in a kernel image.
const char *getName(ElementType type);

struct Signature {
  struct Size {
    std::string name;
    int64_t multiple;
    /// The axis that the size is read from.
    size_t buffer, axis;
    int64_t least, most;
  };
  /// Has ceil(sizes[size] / block) entries, or one if `block` is 0.
  struct Axis {
    /// Throws Error.
    static Axis parse(const JsonReader &reader, const nlohmann::json &json,
                      int64_t numSizes);
    int64_t getLength(const int64_t *sizes) const {
      int64_t whole = block == 0 ? 0 : sizes[size] / block;
      int64_t length = unit ? whole + sizes[groups] + 1
                            : whole + (block == 0 || sizes[size] % block != 0);
      length += (pad - length % pad) % pad;
      // No buffer has the length that stands for an overflow.
      return __builtin_mul_overflow(length, std::max<int64_t>(unit, 1) * parts,
                                    &length)
                 ? -1
                 : length;
    }

    size_t size;
    int64_t block;
    /// The length is rounded up to a multiple of this.
    int64_t pad = 1;
    /// If not 0, each of `sizes[groups] + 1` groups has blocks of its own, and
    /// a block has this many entries.
    int64_t unit = 0;
    size_t groups = 0;
    /// The code reads one of this many equal parts.
    int64_t parts = 1;
  };
  struct Buffer {
    ElementType type;
    std::vector<Axis> shape;
  };

  /// Throws Error.
  static Signature parse(const nlohmann::json &image);

  /// The size at `index`, from the shape of the buffer that gives it.
  int64_t readSize(size_t index, const int64_t *shape) const {
    const Size &size = sizes[index];
    return shape[size.axis] / buffers[size.buffer].shape[size.axis].parts;
  }
  /// Checks the shapes of `given` and writes the sizes that they imply. Throws
  /// Error, and otherwise allocates nothing.
  void bind(const Fp8Buffer *given, size_t count, int64_t *values) const;
  /// Starts a message about one buffer: "kernel 'k' expects input 0".
  std::string describe(size_t buffer) const;

  std::string entry;
  std::vector<Size> sizes;
  std::vector<Buffer> buffers;
  size_t numInputs;
  /// The code runs twice, and takes the run's number after its sizes.
  bool speculates;
};

} // namespace fp8rt

struct Fp8Kernel {
  /// Both throw Error.
  explicit Fp8Kernel(std::string_view image);
  void launch(const Fp8Buffer *buffers, size_t count, void *stream) const;

  std::string target;
  fp8rt::Signature signature;
  std::unique_ptr<fp8rt::Launcher> launcher;
};

#endif // FP8RT_LIB_KERNEL_H
