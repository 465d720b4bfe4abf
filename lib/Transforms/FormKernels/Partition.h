// Kernels where the host's compiler divides the work among devices. It cannot
// split a kernel, so each is formed on whole matrices, and then run on parts.

#ifndef FP8_LIB_TRANSFORMS_FORMKERNELS_PARTITION_H
#define FP8_LIB_TRANSFORMS_FORMKERNELS_PARTITION_H

#include "../Devices/Split.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Support/ModuleOptions.h"
#include <deque>

namespace mlir::fp8 {

class Partition {
public:
  /// Plans each op, and puts host ops wherever devices must combine their
  /// results, so that no kernel reaches across.
  Partition(ModuleOp module, const Host &host, const ModuleOptions &options);

  /// Whether no kernel may take over `op`.
  bool isLeftOut(Operation *op) const { return leftOut.contains(op); }
  /// Whether devices may each run `op` on a part of its matrix.
  bool maySplit(Operation *op) const { return splits.contains(op); }
  /// The value that `value` only constrains to the sharding that it has anyway;
  /// null if there is none.
  Value getUnconstrained(Value value) const;

  /// Notes that `kernel` replaces `ops`.
  void adopt(KernelOp kernel, ArrayRef<Operation *> ops);
  /// Puts each of those kernels in a per-device op.
  void distribute();
  /// Says what stays portable, and why.
  void describe(Findings &findings) const;

private:
  void planHostOp(Operation *op, const Shardings &shardings);
  void plan(Operation *op, const Shardings &shardings);
  void separate(Operation *op, const Split &split);

  const Host &host;
  /// A GPU adds partial products in the model's type, as without FP8.
  bool addsInF32;
  std::deque<Shardings> functions;
  llvm::MapVector<Operation *, Split> splits;
  DenseSet<Operation *> leftOut, idle;
  std::vector<std::pair<KernelOp, Split>> kernels;
  /// Why products stay portable, by their places in the report.
  std::map<int64_t, std::string> products;
  std::map<std::string, int64_t> casts;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_FORMKERNELS_PARTITION_H
