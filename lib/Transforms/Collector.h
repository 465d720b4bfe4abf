// Brings figures that are noted anywhere in a step to its end.

#ifndef FP8_LIB_TRANSFORMS_COLLECTOR_H
#define FP8_LIB_TRANSFORMS_COLLECTOR_H

#include "Devices/Ranks.h"

namespace mlir::fp8 {

/// Figures are f32s that are not negative. They combine by the maximum of their
/// bits, and one that is never noted is 0. They stay spread along the axes of
/// `ranks`, so that no device hears of another's before the end.
class Collector {
public:
  /// What a vector of figures is of, and its length.
  using Channel = std::pair<Attribute, int64_t>;

  Collector(HostBuilder &b, const Host &host, const Ranks &ranks)
      : b(b), host(host), ranks(ranks) {}

  /// Fails after a diagnostic if no figure can leave the place of `op`.
  static LogicalResult checkPlace(Operation *op, func::FuncOp entry,
                                  const Host &host);

  /// Notes all figures of a channel at `op`, or with an index that part of
  /// them.
  void add(Operation *op, Channel channel, Value figures, Value index);
  /// Erases the ops given to `add`, and rebuilds the ops around them.
  void gather(func::FuncOp entry) { gathered = gather(entry.front()); }
  /// The bits of those channels, along the last axis.
  Value concatenate(ArrayRef<Channel> channels) {
    return concatenate(channels, gathered);
  }

private:
  using Figures = llvm::MapVector<Channel, Value>;

  Figures gather(Block &block);
  void gatherFrom(Operation *op, Figures &outer);
  Value spread(Value vector);
  Value none(int64_t count);
  Value concatenate(ArrayRef<Channel> channels, const Figures &figures);
  void combine(Figures &figures, Channel channel, Value bits);

  HostBuilder &b;
  const Host &host;
  const Ranks &ranks;
  DenseMap<Operation *, std::pair<Channel, Value>> noted;
  Figures gathered;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_COLLECTOR_H
