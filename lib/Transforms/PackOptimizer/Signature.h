// The arguments and results that a step takes in stored form.

#ifndef FP8_LIB_TRANSFORMS_PACKOPTIMIZER_SIGNATURE_H
#define FP8_LIB_TRANSFORMS_PACKOPTIMIZER_SIGNATURE_H

#include "Update.h"
#include "fp8/Support/ModuleOptions.h"
#include <deque>

namespace mlir::fp8 {

/// An argument and its result, which are each replaced by some arrays.
struct Packed {
  /// The values and any scale of `stored`, then those of `copy`.
  static SmallVector<Value> flatten(Stored stored, Stored copy);

  Carried carried;
  Form form;
  Layers layers;
  /// It also has a copy in E4M3, which is never partitioned.
  bool hasCopy = false;
  /// Where the user has it, and where its values are stored. Both are absent if
  /// the host's compiler decides.
  std::optional<Placement> whole = std::nullopt, part = std::nullopt;

  /// The new arguments, and the new results.
  Stored argument = {}, argumentCopy = {}, result = {}, resultCopy = {};
};

/// Appends the new arguments to the entry block.
void addArguments(Packed &packed);

/// Puts `stored` where it belongs, and makes its E4M3 copy if it has one.
std::pair<Stored, Stored> complete(HostBuilder &b, const Packed &packed,
                                   Stored stored, bool inKernels);

/// The values of `stored` as the user has them.
Value loadWhole(HostBuilder &b, const Packed &packed, Stored stored);

/// Replaces the old arguments, which must be unused, and the old results. Adds
/// @pack, @unpack and the module's packing.
void replaceSignature(func::FuncOp entry, const Host &host,
                      std::deque<Packed> &tensors);

/// Decides how ZeRO divides each tensor among the devices.
class Partitioner {
public:
  /// A failure has been diagnosed.
  static FailureOr<Partitioner> get(func::FuncOp entry, const Host &host,
                                    const ModuleOptions &options,
                                    ArrayRef<Parameter> parameters);

  /// Where the user has `argument`, if that is known or matters.
  std::optional<Placement> getWhole(BlockArgument argument) const;
  /// The same, also divided over the data axis if one of its axes allows that.
  std::optional<Placement> getPart(BlockArgument argument) const;
  /// The devices among which `placement` divides a tensor.
  int64_t countShards(const std::optional<Placement> &placement) const;

  /// Empty if nothing is partitioned.
  std::string axis;

private:
  func::FuncOp entry;
  SmallVector<NamedMesh, 1> meshes;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_PACKOPTIMIZER_SIGNATURE_H
