// The report's account of what devices send each other (docs/devices.md).

#ifndef FP8_LIB_TRANSFORMS_DEVICES_TRAFFIC_H
#define FP8_LIB_TRANSFORMS_DEVICES_TRAFFIC_H

#include "fp8/Host/Collectives.h"

namespace mlir::fp8 {

/// What each device sends in one run, around a ring. Nothing if a size is
/// symbolic.
std::optional<int64_t> countBytes(const Collective &collective);

/// A collective of the input, or one that reduces amax.
struct Transfer {
  /// Describes one that stays as it is.
  Transfer(const Collective &collective, const Host &host);
  static Transfer ofAmax(const Collective &collective, const Host &host) {
    Transfer transfer(collective, host);
    transfer.tensor = "amax";
    transfer.bytesBefore = 0;
    return transfer;
  }

  Collective::Kind kind;
  int64_t ranks;
  SmallVector<std::string> meshAxes;
  std::optional<int64_t> runs = 1, bytesBefore, bytesAfter;
  StringRef tensor = "other";
  std::string site, reason;
  bool isConverted = false;
};

/// Adds to the module's report, if it has one. The note may be empty.
void reportTraffic(ModuleOp module, ArrayRef<Transfer> transfers,
                   StringRef note);

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_DEVICES_TRAFFIC_H
