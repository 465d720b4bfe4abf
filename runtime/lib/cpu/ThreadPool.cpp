#include "cpu/ThreadPool.h"
#include <algorithm>
#include <cfenv>
#include <chrono>
#include <cstdlib>
#include <memory>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <system_error>
#include <unistd.h>
#include <utility>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

using namespace fp8rt;

namespace {

/// Gives the thread IEEE arithmetic for a while: XLA flushes subnormals.
class IeeeScope {
public:
#ifdef __x86_64__
  IeeeScope() : saved(_mm_getcsr()) { _mm_setcsr(_MM_MASK_MASK); }
  ~IeeeScope() { _mm_setcsr(saved); }

private:
  unsigned saved;
#else
  IeeeScope() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~IeeeScope() { std::fesetenv(&saved); }

private:
  std::fenv_t saved;
#endif
};

} // namespace

/// The calling thread's scratch memory; null if the system has none to give.
static void *getScratch() {
  constexpr size_t size = ThreadPool::kScratchBytes;
  thread_local std::unique_ptr<void, void (*)(void *)> scratch(nullptr,
                                                               std::free);
  if (!scratch) {
    scratch.reset(std::aligned_alloc(size, size));
    if (scratch)
      madvise(scratch.get(), size, MADV_HUGEPAGE);
  }
  return scratch.get();
}

/// Polls for about as long as waking a thread takes. That bridges the gap
/// between a cast and its product; any longer would take a core from the host.
template <typename Condition>
static bool spinUntil(Condition done) {
  using Clock = std::chrono::steady_clock;
  auto deadline = Clock::now() + std::chrono::microseconds(30);
  while (!done()) {
    if (Clock::now() > deadline)
      return false;
#ifdef __x86_64__
    _mm_pause();
#endif
  }
  return true;
}

/// The main thread's affinity is the process's: the caller may be pinned.
static bool getAffinity(cpu_set_t &cores) {
  return sched_getaffinity(getpid(), sizeof(cores), &cores) == 0;
}

static int countCores() {
  cpu_set_t cores;
  if (getAffinity(cores))
    return CPU_COUNT(&cores);
  return static_cast<int>(std::max(1u, std::thread::hardware_concurrency()));
}

struct ThreadPool::Batch {
  Task task;
  const void *context;
  int64_t count;
  std::atomic<int64_t> next{0};
  /// The workers inside drain; changed only under the mutex.
  std::atomic<int> helpers{0};
  Batch *older = nullptr;

  void drain(void *scratch) {
    IeeeScope ieee;
    for (int64_t index; (index = next.fetch_add(1)) < count;)
      task(context, index, scratch);
  }
};

ThreadPool &ThreadPool::get() {
  // Never destroyed, because a host may launch while the process exits. A
  // forked child has none of the workers, so it starts a pool of its own.
  static std::atomic<ThreadPool *> shared{nullptr};
  [[maybe_unused]] static int registered =
      pthread_atfork(nullptr, nullptr, [] { shared = nullptr; });
  ThreadPool *pool = shared;
  if (pool)
    return *pool;
  auto fresh = std::make_unique<ThreadPool>(countCores());
  return shared.compare_exchange_strong(pool, fresh.get()) ? *fresh.release()
                                                           : *pool;
}

ThreadPool::ThreadPool(int numThreads) {
  workers.reserve(std::max(numThreads - 1, 0));
  try {
    for (int i = 1; i < numThreads; ++i)
      workers.emplace_back([this] { work(); });
  } catch (const std::system_error &) {
    // The system's limit on threads; results are the same with fewer.
  }
}

ThreadPool::~ThreadPool() {
  {
    std::lock_guard lock(mutex);
    stopping = true;
  }
  published.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::run(Task task, const void *context, int64_t count) {
  void *scratch = getScratch();
  if (!scratch)
    throw std::bad_alloc();
  Batch batch{task, context, count};
  if (count <= 1 || workers.empty())
    return batch.drain(scratch);
  publish(batch);
  batch.drain(scratch);
  retire(batch);
}

static thread_local const Team *lentTeam = nullptr;

TeamScope::TeamScope(Team team)
    : team(team), outer(std::exchange(lentTeam, &this->team)) {}

TeamScope::~TeamScope() { lentTeam = outer; }

const Team *TeamScope::getTeam() { return lentTeam; }

void ThreadPool::runOn(const Team &team, Task task, const void *context,
                       int64_t count) {
  Batch batch{task, context, count};
  auto work = [](int64_t, int64_t, void *shared) {
    if (void *scratch = getScratch())
      static_cast<Batch *>(shared)->drain(scratch);
  };
  if (count <= 1)
    work(0, 1, &batch);
  else
    team.run(int(std::min<int64_t>(team.size, count)), work, &batch);
  if (batch.next < count)
    throw std::bad_alloc();
}

void ThreadPool::publish(Batch &batch) {
  {
    std::lock_guard lock(mutex);
    batch.older = newest;
    newest = &batch;
  }
  ++numPublished;
  if (batch.count >= getNumThreads())
    return published.notify_all();
  for (int64_t i = 1; i < batch.count; ++i)
    published.notify_one();
}

void ThreadPool::retire(Batch &batch) {
  auto finished = [&] { return batch.helpers == 0; };
  spinUntil(finished);
  std::unique_lock lock(mutex);
  left.wait(lock, finished);
  Batch **link = &newest;
  while (*link != &batch)
    link = &(*link)->older;
  *link = batch.older;
}

/// Joins a batch that has tasks left; null when the pool is stopping.
ThreadPool::Batch *ThreadPool::takeBatch() {
  std::unique_lock lock(mutex);
  for (bool spun = false; !stopping; spun = !spun) {
    for (Batch *batch = newest; batch; batch = batch->older) {
      if (batch->next < batch->count) {
        ++batch->helpers;
        return batch;
      }
    }
    if (spun) {
      published.wait(lock);
      continue;
    }
    uint64_t seen = numPublished;
    lock.unlock();
    spinUntil([&] { return numPublished != seen; });
    lock.lock();
  }
  return nullptr;
}

void ThreadPool::work() {
  pthread_setname_np(pthread_self(), "fp8rt");
  cpu_set_t cores;
  if (getAffinity(cores))
    sched_setaffinity(0, sizeof(cores), &cores);
  void *scratch = getScratch();
  if (!scratch)
    return;
  while (Batch *batch = takeBatch()) {
    batch->drain(scratch);
    {
      std::lock_guard lock(mutex);
      --batch->helpers;
    }
    left.notify_all();
  }
}
