// Replaces a collective of wide floats by collectives of bytes.

#ifndef FP8_LIB_TRANSFORMS_DEVICES_LINK_H
#define FP8_LIB_TRANSFORMS_DEVICES_LINK_H

#include "Traffic.h"
#include "mlir/IR/TypeUtilities.h"

namespace mlir::fp8 {

/// Sends among the devices of one collective, and counts the bytes. Codes go as
/// integers, since XLA on the CPU widens 8-bit floats to send them.
class Link {
public:
  Link(const Collective &original, const Collectives &collectives,
       HostBuilder &b)
      : original(original), b(b), collectives(collectives) {}

  Value gather(Value x, int64_t axis) {
    return send(x, [&](Value i) {
      return collectives.allGather(b, i, axis, original);
    });
  }
  Value exchange(Value x) {
    return send(x,
                [&](Value i) { return collectives.allToAll(b, i, original); });
  }
  /// Of floats that are not negative.
  Value max(Value x) {
    return send(
        x, [&](Value i) { return collectives.maxOverRanks(b, i, original); });
  }

  const Collective &original;
  HostBuilder &b;
  int64_t bytes = 0;

private:
  Value send(Value x, function_ref<Value(Value)> build) {
    Type element = getElementTypeOrSelf(x);
    Value received =
        build(b.bitcast(x, b.getIntegerType(element.getIntOrFloatBitWidth())));
    bytes += *countBytes(*collectives.read(received.getDefiningOp()));
    return b.bitcast(received, element);
  }

  const Collectives &collectives;
};

/// Casts a weight before its all-gather. Returns why not, or else what stands
/// for the gathered weight.
llvm::Expected<Value> gatherAsCodes(Link &link, const Host &host);

/// What stands for an all-reduce or a reduce-scatter that sums a gradient.
/// Its first `layerAxes` choose a layer, and each layer has a scale.
Value sumAsCodes(Link &link, int64_t layerAxes);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_DEVICES_LINK_H
