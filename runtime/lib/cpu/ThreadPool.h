// The threads that run a CPU kernel's tasks.

#ifndef FP8RT_LIB_CPU_THREADPOOL_H
#define FP8RT_LIB_CPU_THREADPOOL_H

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace fp8rt {

/// Threads that a host lends.
struct Team {
  using Work = void (*)(int64_t first, int64_t end, void *context);

  int size;
  /// Calls `work` on up to `size` threads, and waits for them. May throw.
  void (*run)(int size, Work work, void *context);
};

/// While it lives, its thread's launches run on the team.
class TeamScope {
public:
  explicit TeamScope(Team team);
  TeamScope(const TeamScope &) = delete;
  ~TeamScope();

  /// Null outside of a scope.
  static const Team *getTeam();

private:
  Team team;
  const Team *outer;
};

/// Runs batches of independent tasks. The caller works too, and never waits for
/// a worker that has taken no task, so a batch finishes even when every worker
/// is busy or asleep.
class ThreadPool {
public:
  /// Each task gets this much memory that no other running task has. It is one
  /// huge page, which maps onto the cache without conflicts.
  static constexpr size_t kScratchBytes = size_t(2) << 20;

  using Task = void (*)(const void *context, int64_t index, void *scratch);

  /// The process's pool, with a thread for each core that it may run on.
  static ThreadPool &get();

  /// `numThreads` counts the caller.
  explicit ThreadPool(int numThreads);
  ~ThreadPool();

  int getNumThreads() const { return static_cast<int>(workers.size()) + 1; }

  /// Runs tasks 0 to `count` - 1, with subnormals kept and ties to even.
  /// Several threads may call this at once. Only a thread's first call
  /// allocates.
  void run(Task task, const void *context, int64_t count);
  static void runOn(const Team &team, Task task, const void *context,
                    int64_t count);

private:
  struct Batch;

  void work();
  Batch *takeBatch();
  void publish(Batch &batch);
  void retire(Batch &batch);

  std::mutex mutex;
  std::condition_variable published, left;
  /// A list through Batch::older; the batches live on their callers' stacks.
  Batch *newest = nullptr;
  /// Lets a worker watch for a batch without the mutex.
  std::atomic<uint64_t> numPublished{0};
  bool stopping = false;
  std::vector<std::thread> workers;
};

} // namespace fp8rt

#endif // FP8RT_LIB_CPU_THREADPOOL_H
