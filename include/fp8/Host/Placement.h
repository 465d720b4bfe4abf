// Where the arguments of a function live: their shardings and their donation.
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
  /// Replaces what they say about sharding.
  void attach(NamedAttrList &attributes, MLIRContext *context) const;

  bool uses(StringRef axis) const;
  /// `value`, which the host's compiler must lay out in this way.
  Value constrain(HostBuilder &b, Value value) const;

  std::string mesh;
  /// For each axis of the tensor, the mesh axes that divide it.
  SmallVector<SmallVector<std::string, 1>> axes;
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
