#include "cpu/ThreadPool.h"
#include <cfloat>
#include <cstring>
#include <gtest/gtest.h>
#include <set>
#include <sys/wait.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

using fp8rt::ThreadPool;

static std::atomic<int64_t> numAllocations{0};

void *operator new(size_t size) {
  ++numAllocations;
  return std::malloc(size);
}
void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, size_t) noexcept { std::free(memory); }

template <typename Body>
static void run(ThreadPool &pool, int64_t count, Body body) {
  pool.run(
      [](const void *context, int64_t index, void *scratch) {
        (*static_cast<const Body *>(context))(index, scratch);
      },
      &body, count);
}

/// Runs `body` once on every thread: no task ends until all have begun.
template <typename Body>
static void runOnEach(ThreadPool &pool, Body body) {
  std::atomic<int> begun{0};
  run(pool, pool.getNumThreads(), [&](int64_t index, void *scratch) {
    for (++begun; begun < pool.getNumThreads();)
      std::this_thread::yield();
    body(index, scratch);
  });
}

static void expectEachTaskOnce(ThreadPool &pool, int64_t count) {
  std::vector<int> runs(count);
  run(pool, count, [&](int64_t index, void *) { ++runs[index]; });
  EXPECT_EQ(runs, std::vector<int>(count, 1));
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (int threads : {1, 2, 7}) {
    ThreadPool pool(threads);
    for (int64_t count : {0, 1, 2, 1000})
      expectEachTaskOnce(pool, count);
  }
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  std::vector<std::thread> callers;
  for (int i = 0; i < 4; ++i)
    callers.emplace_back([&] {
      for (int count = 0; count < 300; ++count)
        expectEachTaskOnce(pool, count);
    });
  for (std::thread &caller : callers)
    caller.join();
}

TEST(ThreadPool, GivesEachThreadItsOwnScratch) {
  ThreadPool pool(4);
  void *seen[4];
  runOnEach(pool, [&](int64_t index, void *scratch) {
    std::memset(scratch, 0, ThreadPool::kScratchBytes);
    seen[index] = scratch;
  });
  EXPECT_EQ(std::set<void *>(seen, seen + 4).size(), 4u);
}

TEST(ThreadPool, AllocatesNothingOnceWarm) {
  ThreadPool pool(3);
  runOnEach(pool, [](int64_t, void *) {});
  int64_t before = numAllocations;
  for (int i = 0; i < 20; ++i)
    runOnEach(pool, [](int64_t, void *) {});
  EXPECT_EQ(numAllocations, before);
}

#ifdef __x86_64__
static bool keepsSubnormals() {
  volatile float smallest = FLT_TRUE_MIN, normal = FLT_MIN;
  return smallest * 0x1p100f > 0 && normal / 2 * 2 == normal;
}

TEST(ThreadPool, KeepsSubnormalsAndRestoresTheMode) {
  unsigned original = _mm_getcsr();
  // Flush to zero, and denormals are zero. The workers inherit both.
  _mm_setcsr(original | 0x8040);
  ThreadPool pool(3);
  std::atomic<int> kept{0};
  runOnEach(pool, [&](int64_t, void *) { kept += keepsSubnormals(); });
  EXPECT_EQ(kept, 3);
  EXPECT_FALSE(keepsSubnormals());
  _mm_setcsr(original);
}
#endif

TEST(ThreadPool, ForkedChildFollowsItsOwnAffinity) {
  cpu_set_t cores;
  ASSERT_EQ(sched_getaffinity(0, sizeof(cores), &cores), 0);
  EXPECT_EQ(ThreadPool::get().getNumThreads(), CPU_COUNT(&cores));
  pid_t child = fork();
  if (child == 0) {
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    sched_setaffinity(0, sizeof(cores), &cores);
    runOnEach(ThreadPool::get(), [](int64_t, void *) {});
    _exit(ThreadPool::get().getNumThreads());
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 1);
}
