#include "Module.h"
#include "Error.h"
#include "Kernel.h"
#include "fp8rt/module.h"
#include <csetjmp>
#include <cstdlib>
#include <memory>
#include <utility>

using namespace fp8rt;

namespace {

struct Run {
  Heap &heap;
  std::jmp_buf exit;
};

using Status = std::unique_ptr<Fp8Status, void (*)(Fp8Status *)>;

} // namespace

static thread_local Run *currentRun = nullptr;
static thread_local Status failure(nullptr, fp8StatusDestroy);

Heap::~Heap() {
  for (void *block : blocks)
    std::free(block);
}

void *Heap::allocate(size_t size) noexcept {
  void *block = std::malloc(size ? size : 1);
  try {
    if (block)
      blocks.insert(block);
    return block;
  } catch (const std::bad_alloc &) {
    std::free(block);
    return nullptr;
  }
}

void Heap::release(void *block) {
  if (blocks.erase(block))
    std::free(block);
}

/// Generated code has no unwind tables and no destructors, so a failure jumps
/// over it. Its memory goes with the heap.
static void check(Fp8Status *status) {
  if (!status)
    return;
  failure.reset(status);
  if (currentRun)
    std::longjmp(currentRun->exit, 1);
}

void fp8rt::runModule(ModuleEntry entry, const int64_t *const *arguments,
                      int64_t *results, Heap &heap) {
  Status earlier(failure.release(), fp8StatusDestroy);
  Run run{heap, {}};
  currentRun = &run;
  if (setjmp(run.exit) == 0)
    entry(arguments, results);
  currentRun = nullptr;
  if (Status status = std::exchange(failure, std::move(earlier)))
    throw Error(fp8StatusGetCode(status.get()),
                fp8StatusGetMessage(status.get()));
}

/// Threads may race to load one image. The first to finish wins.
static const Fp8Kernel &getKernel(Fp8Kernel **slot, std::string_view image) {
  Fp8Kernel *kernel = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
  if (kernel)
    return *kernel;
  auto loaded = std::make_unique<Fp8Kernel>(image);
  return __atomic_compare_exchange_n(slot, &kernel, loaded.get(), false,
                                     __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE)
             ? *loaded.release()
             : *kernel;
}

void fp8ModuleLaunch(Fp8Kernel **kernel, const void *image, int64_t imageSize,
                     const int64_t *table, int64_t numBuffers) {
  if (failure)
    return;
  check(guarded([&] {
    notNull(table, "table");
    std::vector<Fp8Buffer> buffers;
    for (int64_t i = 0; i < numBuffers; ++i, table += 2 + table[1])
      buffers.push_back({reinterpret_cast<void *>(table[0]), table + 2,
                         static_cast<size_t>(table[1])});
    const auto *text = static_cast<const char *>(notNull(image, "image"));
    getKernel(notNull(kernel, "kernel"), {text, static_cast<size_t>(imageSize)})
        .launch(buffers.data(), buffers.size(), nullptr);
  }));
}

Fp8Status *fp8ModuleTakeStatus() { return failure.release(); }

void *fp8ModuleAllocate(size_t size) {
  void *block = currentRun ? currentRun->heap.allocate(size) : nullptr;
  if (!block)
    check(guarded([&] {
      throw Error(FP8_UNAVAILABLE,
                  "there is no memory for a tensor of " +
                      std::to_string(static_cast<int64_t>(size)) + " bytes");
    }));
  return block;
}

void fp8ModuleFree(void *memory) {
  if (currentRun)
    currentRun->heap.release(memory);
}

void fp8ModuleFail(const char *message) {
  check(guarded(
      [&] { throw Error(FP8_INVALID_ARGUMENT, notNull(message, "message")); }));
}
