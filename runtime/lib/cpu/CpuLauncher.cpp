// Loads the shared object in a CPU kernel image, and runs its tasks.

#include "Json.h"
#include "Launcher.h"
#include "SharedObject.h"
#include "cpu/ThreadPool.h"
#include <sys/utsname.h>

using namespace fp8rt;

static bool hasFeature(const std::string &name) {
#ifdef __x86_64__
  // The builtin takes only literals. It also checks that the OS saves the
  // registers.
#define FP8_CHECK(feature)                                                     \
  if (name == feature)                                                         \
    return __builtin_cpu_supports(feature);
  FP8_CHECK("avx2")
  FP8_CHECK("fma")
  FP8_CHECK("f16c")
  FP8_CHECK("avx512f")
  FP8_CHECK("avx512bw")
  FP8_CHECK("avx512dq")
  FP8_CHECK("avx512vl")
  FP8_CHECK("avx512vbmi")
  FP8_CHECK("avx512bf16")
#undef FP8_CHECK
#endif
  return false;
}

static void checkMachine(const JsonReader &reader, const std::string &entry,
                         const Json &launch) {
  utsname machine{};
  uname(&machine);
  const std::string &arch = reader.getText(launch, "arch");
  if (arch != machine.machine)
    throw Error(FP8_UNSUPPORTED, "kernel '" + entry + "' is for " + arch +
                                     ", but this machine is " +
                                     machine.machine +
                                     "; compile the module again on this one");
  for (const Json &feature : reader.getList(launch, "features")) {
    if (!feature.is_string())
      reader.fail("'features' holds something other than a name");
    if (!hasFeature(feature))
      throw Error(FP8_UNSUPPORTED,
                  "kernel '" + entry + "' needs the instructions " +
                      feature.get<std::string>() +
                      ", which this processor lacks; compile the module again "
                      "on this machine, or with a lower cpu-isa, such as avx2 "
                      "or generic");
  }
}

namespace {

class CpuLauncher final : public Launcher {
public:
  CpuLauncher(const JsonReader &reader, const std::string &entry,
              std::string_view binary)
      : library(binary, "kernel '" + entry + "'") {
    auto find = [&](const std::string &name) {
      void *symbol = library.find(name);
      if (!symbol)
        reader.fail("'binary' has no function '" + name + "'");
      return symbol;
    };
    begin = reinterpret_cast<Begin>(find(entry + "_begin"));
    task = reinterpret_cast<Task>(find(entry));
  }

  void launch(void *const *buffers, const int64_t *sizes,
              void *) const override {
    if (const Team *team = TeamScope::getTeam()) {
      Call call{task, buffers, sizes, team->size};
      return ThreadPool::runOn(*team, &Call::run, &call,
                               begin(buffers, sizes, call.threads));
    }
    ThreadPool &pool = ThreadPool::get();
    Call call{task, buffers, sizes, pool.getNumThreads()};
    pool.run(&Call::run, &call, begin(buffers, sizes, call.threads));
  }

private:
  using Begin = int64_t (*)(void *const *buffers, const int64_t *sizes,
                            int64_t threads);
  using Task = void (*)(void *const *buffers, const int64_t *sizes,
                        int64_t threads, int64_t index, void *scratch);

  struct Call {
    Task task;
    void *const *buffers;
    const int64_t *sizes;
    int64_t threads;

    static void run(const void *context, int64_t index, void *scratch) {
      const auto &call = *static_cast<const Call *>(context);
      call.task(call.buffers, call.sizes, call.threads, index, scratch);
    }
  };

  SharedObject library;
  Begin begin;
  Task task;
};

} // namespace

std::unique_ptr<Launcher> fp8rt::loadCpuLauncher(const std::string &entry,
                                                 const Json &launch,
                                                 std::string_view binary) {
  JsonReader reader("the kernel image");
  checkMachine(reader, entry, launch);
  reader.getInteger(launch, "scratch", 0, ThreadPool::kScratchBytes);
  if (!SharedObject::isWhole(binary))
    reader.fail("'binary' is not a whole shared object");
  return std::make_unique<CpuLauncher>(reader, entry, binary);
}
