// What test/python/gpu/test_cuda_launch.py cannot see from Python: the heap,
// and threads that truly race.

#include "Expect.h"
#include "RecordingDriver.h"
#include "fp8rt/kernel.h"
#include <atomic>
#include <cuda.h>
#include <string_view>
#include <thread>
#include <utility>

static thread_local int numAllocations;
static std::atomic<int> numLoads, numLaunches;
static thread_local uint64_t currentContext;

void *operator new(size_t size) {
  ++numAllocations;
  return std::malloc(size);
}
void operator delete(void *pointer) noexcept { std::free(pointer); }
void operator delete(void *pointer, size_t) noexcept { std::free(pointer); }

template <typename T>
static void store(uint64_t address, uint64_t value) {
  *reinterpret_cast<T *>(address) = static_cast<T>(value);
}

/// One sm_90 device on which everything succeeds. A function's handle is that
/// of its context.
static int answer(const char *symbol, const uint64_t *arguments, size_t) {
  std::string_view name = symbol;
  if (name == "cuDeviceGetCount") {
    store<int>(arguments[0], 1);
  } else if (name == "cuDeviceGetAttribute") {
    bool isMajor = arguments[1] == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    store<int>(arguments[0], isMajor ? 9 : 0);
  } else if (name == "cuCtxGetCurrent" || name == "cuModuleGetFunction") {
    store<uint64_t>(arguments[0], currentContext);
  } else if (name == "cuCtxGetId") {
    store<uint64_t>(arguments[1], arguments[0]);
  } else if (name == "cuModuleLoadData") {
    ++numLoads;
    // Gives the other threads time to ask for the same module.
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  } else if (name == "cuLaunchKernel") {
    if (arguments[0] != currentContext)
      return CUDA_ERROR_INVALID_HANDLE;
    ++numLaunches;
  }
  return CUDA_SUCCESS;
}

namespace {

class CudaLauncher : public testing::Test {
protected:
  void SetUp() override {
    recordingSetHandler(answer);
    numLoads = numLaunches = 0;
    // The binary is an ELF header with no sections. The entry is too long for a
    // string to hold in place, so that a copy of it counts as an allocation.
    std::string image =
        R"({"version": 1, "target": "sm_90", "entry": "a_kernel_with_a_long_name",
            "sizes": [{"name": "R", "multiple": 1}], "inputs": 1,
            "buffers": [{"type": "f32", "shape": [[0, 1]]},
                        {"type": "f32", "shape": []}],
            "launch": {"warps": 4, "shared": 0, "alignment": 16, "zero": [1],
                       "grid": [[[0, 2]], [], []]},
            "binary": "f0VMRgAA)" +
        std::string(80, 'A') + "\"}";
    ASSERT_TRUE(succeeds(fp8KernelLoad(image.data(), image.size(), &kernel)));
  }
  void TearDown() override { fp8KernelDestroy(kernel); }

  Fp8Status *launch() {
    float data[4];
    int64_t length = 3;
    Fp8Buffer buffers[] = {{data, &length, 1}, {data + 3, nullptr, 0}};
    return fp8KernelLaunch(kernel, buffers, 2, nullptr);
  }

  Fp8Kernel *kernel = nullptr;
};

} // namespace

TEST_F(CudaLauncher, AllocatesOnlyInAContextsFirstLaunch) {
  currentContext = 1;
  numAllocations = 0;
  Fp8Status *first = launch();
  int inFirst = std::exchange(numAllocations, 0);
  Fp8Status *second = launch();
  EXPECT_EQ(numAllocations, 0);
  EXPECT_GT(inFirst, 0);
  EXPECT_TRUE(succeeds(first));
  EXPECT_TRUE(succeeds(second));
  EXPECT_EQ(numLaunches, 2);
}

TEST_F(CudaLauncher, RacingThreadsLoadOnceInEachContext) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 12; ++i)
    threads.emplace_back([this, i] {
      currentContext = 10 + i % 3;
      for (int step = 0; step < 100; ++step)
        EXPECT_TRUE(succeeds(launch()));
    });
  for (std::thread &thread : threads)
    thread.join();
  EXPECT_EQ(numLoads, 3);
  EXPECT_EQ(numLaunches, 1200);
}
