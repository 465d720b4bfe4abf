// Where values live: their shardings, and the donation of arguments.
//
// Only Shardy's annotations are read. A module without any has no mesh.

#ifndef FP8_HOST_PLACEMENT_H
#define FP8_HOST_PLACEMENT_H

#include "fp8/Host/Host.h"

namespace mlir::fp8 {

struct NamedMesh {
  /// Those of `module` that cover all of its partitions.
  static SmallVector<NamedMesh, 1> findAll(ModuleOp module);
  /// 0 if the mesh has no such axis.
  int64_t getSize(StringRef axis) const;

  std::string name;
  SmallVector<std::pair<std::string, int64_t>> axes;
};

struct Placement {
  /// Reads the attributes of an argument or a result.
  static std::optional<Placement> get(DictionaryAttr attributes);
  /// What `op` demands of its result, if it does nothing else to its operand.
  static std::optional<Placement> getDemanded(Operation *op);
  /// Replaces what they say about sharding.
  void attach(NamedAttrList &attributes, MLIRContext *context) const;

  bool uses(StringRef axis) const;
  /// `value`, which the host's compiler must lay out in this way.
  Value constrain(HostBuilder &b, Value value) const;

  std::string mesh;
  /// For each axis of the tensor, the mesh axes that divide it.
  SmallVector<SmallVector<std::string, 1>> axes;

  // These two are only read.

  /// The axes of the tensor that the host's compiler may divide further.
  Axes open = {};
  /// The mesh axes along which each device holds one term of a sum.
  SmallVector<std::string, 1> unreduced = {};
};

/// Whether each device holds only one term of `value`. If anything but a sum or
/// a view took its place, the host's compiler would add the terms twice.
bool isUnreduced(Value value);

/// How a per-device op divides its operands and its results.
struct Boundary {
  /// Nothing if one of its placements cannot be read.
  static std::optional<Boundary> get(Operation *perDevice);
  /// Builds such an op. `body` takes and gives one device's parts, which have
  /// the types `parts` at first.
  ValueRange build(HostBuilder &b, ValueRange operands, TypeRange parts,
                   TypeRange resultTypes,
                   function_ref<SmallVector<Value>(ValueRange)> body) const;

  SmallVector<std::string> manualAxes;
  SmallVector<Placement, 0> inputs, results;
};

/// The result that takes over the buffer of a donated argument.
std::optional<unsigned> getHeir(DictionaryAttr attributes);
/// With no result, the argument is donated to whichever one fits.
void setHeir(NamedAttrList &attributes, MLIRContext *context,
             std::optional<unsigned> result);
/// What an array that is added beside an argument inherits of its attributes.
NamedAttrList getDonation(DictionaryAttr attributes);

} // namespace mlir::fp8

#endif // FP8_HOST_PLACEMENT_H
