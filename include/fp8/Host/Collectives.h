// Meshes and collectives, for a host whose graphs may span several devices.

#ifndef FP8_HOST_COLLECTIVES_H
#define FP8_HOST_COLLECTIVES_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

/// Some axes of a mesh. It has an entry for every axis: its size, or 1 if it is
/// not among them.
using Spread = Axes;

struct Mesh {
  /// The op that declares it.
  Operation *op = nullptr;
  SmallVector<std::string> names;
  Spread sizes;
};

/// An op that sends its operands to other devices.
struct Collective {
  enum class Kind { AllGather, AllReduce, ReduceScatter, AllToAll, Permute };

  Operation *op;
  Kind kind;
  /// The number of devices in each of its groups.
  int64_t ranks = 1;
  /// The axis that it gathers or scatters.
  int64_t axis = 0;
  bool isSum = false;
  /// The axes that a group spans; empty outside a per-device op.
  SmallVector<std::string> meshAxes = {};
};

/// A *spread* tensor has one leading axis for each axis of a mesh. Along each
/// whose size is not 1, every device holds one entry.
class Collectives {
public:
  virtual ~Collectives() = default;
  /// Null for a host that has one device.
  static const Collectives *get(const Host &host);

  virtual std::optional<Collective> read(Operation *op) const = 0;
  virtual Mesh getMesh(Operation *perDevice) const = 0;
  /// The axes along which the op runs its region on each device.
  virtual Spread getManualAxes(Operation *perDevice) const = 0;
  /// The values that `value` adds up, each moved or times one factor, and so
  /// none for zeros. Nothing if its op is of another kind.
  virtual std::optional<SmallVector<Value>> getTerms(Value value) const = 0;

  // These send integers within the groups of `like`, and belong in its block.

  virtual Value allGather(HostBuilder &b, Value x, int64_t axis,
                          const Collective &like) const = 0;
  /// Sends entry i of the first axis to rank i, and receives its entry there.
  virtual Value allToAll(HostBuilder &b, Value x,
                         const Collective &like) const = 0;
  virtual Value maxOverRanks(HostBuilder &b, Value x,
                             const Collective &like) const = 0;

  /// For the body of `buildPerDevice`.
  virtual Value maxOverAxes(HostBuilder &b, Value x, const Mesh &mesh,
                            const Spread &axes) const = 0;
  /// Runs `body` on each device's entries of spread tensors. The results are
  /// spread too.
  virtual ValueRange
  buildPerDevice(HostBuilder &b, const Mesh &mesh, ValueRange inputs,
                 TypeRange results,
                 function_ref<SmallVector<Value>(ValueRange)> body) const = 0;
  /// Gives each device of a per-device op its entries of a spread tensor.
  virtual Value addSpreadOperand(Operation *op, Value value) const = 0;
  /// Adds a spread result, which holds what each device yields. It replaces
  /// `op`, as HostBuilder::gatherResult does.
  virtual Value addSpreadResult(HostBuilder &b, Operation *op,
                                function_ref<Value()> yield) const = 0;
  /// Marks an argument or a result whose first axis is divided over `axes`.
  virtual NamedAttribute getRowSharding(const Mesh &mesh, const Spread &axes,
                                        int64_t rank) const = 0;
};

} // namespace mlir::fp8

#endif // FP8_HOST_COLLECTIVES_H
