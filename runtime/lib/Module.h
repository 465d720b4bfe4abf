// The surroundings of a module's code while it runs.

#ifndef FP8RT_LIB_MODULE_H
#define FP8RT_LIB_MODULE_H

#include <cstdint>
#include <unordered_set>

namespace fp8rt {

/// The memory that one run allocated and did not free.
class Heap {
public:
  Heap() = default;
  Heap(const Heap &) = delete;
  ~Heap();

  /// Null if there is no memory.
  void *allocate(std::size_t size) noexcept;
  void release(void *block);
  void swap(Heap &other) { blocks.swap(other.blocks); }

private:
  std::unordered_set<void *> blocks;
};

/// Takes a pointer to each argument's memref descriptor, and writes the
/// results' descriptors one after another.
using ModuleEntry = void (*)(const int64_t *const *arguments, int64_t *results);

/// Throws Error if the code fails.
void runModule(ModuleEntry entry, const int64_t *const *arguments,
               int64_t *results, Heap &heap);

} // namespace fp8rt

#endif // FP8RT_LIB_MODULE_H
