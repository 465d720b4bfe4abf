// What locations tell: the names of arguments, and the pass that an op is in.

#ifndef FP8_LIB_ANALYSIS_NAMES_H
#define FP8_LIB_ANALYSIS_NAMES_H

#include "mlir/IR/Operation.h"

namespace mlir::fp8 {

/// `params['h_0'].kernel` has the top `params` and the path `h_0/kernel`. Both
/// are empty for an argument with no name.
struct ArgumentName {
  explicit ArgumentName(Location loc);

  enum class Hint { State, Data, None, Weight };
  /// What the words of the name suggest. State is a cache's or an optimizer's.
  Hint getHint() const;

  std::string top, path;
};

enum class Phase { Unknown, Forward, Recomputed, Backward };
Phase getPhase(Operation *product);
/// Whether JAX traced `op` inside a function that it differentiates.
bool isDifferentiated(Operation *op);

/// The named scopes around a product, such as `h_0/c_fc`; may be empty.
std::string getScopePath(Operation *product);

} // namespace mlir::fp8

#endif // FP8_LIB_ANALYSIS_NAMES_H
