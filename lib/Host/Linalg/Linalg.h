// Linalg on tensors, with the dialects that come with it: tensor, scf and
// arith.

#ifndef FP8_LIB_HOST_LINALG_LINALG_H
#define FP8_LIB_HOST_LINALG_LINALG_H

#include "fp8/Host/Host.h"

namespace mlir::fp8::lin {

/// Names the host of a module, which its ops may no longer do once its products
/// are FP8 ops.
constexpr StringLiteral kHostAttr = "fp8.host", kHostName = "linalg";

const Host &getHost();
/// Loads the dialects that this host builds, with the FP8 dialect.
void registerDialects(DialectRegistry &registry);
LogicalResult normalize(ModuleOp module);

/// Lets a tool that lacks torch-mlir's tm_tensor dialect read its ops.
void registerTmTensor(DialectRegistry &registry);
/// Replaces an op of tm_tensor by upstream ops. Fails after a diagnostic.
LogicalResult lowerTmTensor(Operation *op);

} // namespace mlir::fp8::lin

#endif // FP8_LIB_HOST_LINALG_LINALG_H
