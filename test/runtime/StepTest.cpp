// The stored kernel and step, on several threads, for the sanitizers to watch.

#include "fp8rt/step.h"
#include "Expect.h"
#include "fp8rt/module.h"
#include <fstream>
#include <thread>

#ifdef __x86_64__

template <typename Body>
static void onFourThreads(Body body) {
  std::vector<std::thread> threads;
  for (int i = 1; i <= 4; ++i)
    threads.emplace_back(body, i);
  for (std::thread &thread : threads)
    thread.join();
}

TEST(Module, ThreadsRaceToLoadOneKernel) {
  std::ifstream file(FP8_TEST_DATA "/formats/kernel_cpu_v1.json");
  const std::string image(std::istreambuf_iterator<char>(file), {});
  Fp8Kernel *kernel = nullptr;
  onFourThreads([&](int thread) {
    constexpr int64_t side = 512;
    std::vector<float> x(side * side, 1);
    std::vector<uint8_t> codes(x.size());
    float scale = 2, inverse = 0, amax = 0;
    auto at = [](void *data) { return reinterpret_cast<int64_t>(data); };
    const int64_t table[] = {at(x.data()),     2, side, side, at(&scale),   0,
                             at(codes.data()), 2, side, side, at(&inverse), 0,
                             at(&amax),        0};
    x.back() = 10 * thread;
    fp8ModuleLaunch(&kernel, image.data(), image.size(), table, 5);
    EXPECT_TRUE(succeeds(fp8ModuleTakeStatus()));
    EXPECT_EQ(amax, 10 * thread);
    EXPECT_EQ(std::count(codes.begin(), codes.end(), 0x40), side * side - 1);
  });
  fp8KernelDestroy(kernel);
}

TEST(Step, EachThreadRunsItsOwnAndSurvivesAFailure) {
  onFourThreads([](int64_t rows) {
    Fp8Step *step;
    ASSERT_TRUE(
        succeeds(fp8StepLoad(FP8_TEST_DATA "/formats/step_v1.so", &step)));
    std::vector<float> w(32 * 16), x(rows * 32), y(rows * 16, 2);
    float rate = 1;
    int64_t wShape[] = {32, 16}, xShape[] = {rows, 32}, yShape[] = {rows, 16};
    Fp8Buffer results[2], arguments[] = {{w.data(), wShape, 2},
                                         {x.data(), xShape, 2},
                                         {y.data(), yShape, 2},
                                         {&rate, nullptr, 0}};
    for (int i = 0; i < 3; ++i) {
      ASSERT_TRUE(succeeds(fp8StepRun(step, arguments, 4, results, 2)));
      arguments[0] = results[1];
      // The step's own code finds this, and leaves by a jump.
      --yShape[0];
      EXPECT_TRUE(failsWith(fp8StepRun(step, arguments, 4, results, 2),
                            FP8_INVALID_ARGUMENT, "do not agree"));
      ++yShape[0];
      EXPECT_EQ(*static_cast<float *>(results[0].data), rows * 16 * 4);
    }
    fp8StepDestroy(step);
  });
}

#endif
