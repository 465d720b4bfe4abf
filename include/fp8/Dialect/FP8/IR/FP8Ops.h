// The fp8 dialect: its attributes and ops.

#ifndef FP8_DIALECT_FP8_IR_FP8OPS_H
#define FP8_DIALECT_FP8_IR_FP8OPS_H

#include "fp8/Support/Formats.h"
#include "fp8/Support/Options.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "fp8/Dialect/FP8/IR/FP8Dialect.h.inc"
#include "fp8/Dialect/FP8/IR/FP8Enums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "fp8/Dialect/FP8/IR/FP8Attrs.h.inc"

#define GET_OP_CLASSES
#include "fp8/Dialect/FP8/IR/FP8Ops.h.inc"

namespace mlir::fp8 {
// What passes leave on a module for each other and for its users. See
// docs/formats.md.
constexpr StringLiteral kVersionAttr = "fp8.version",
                        kTargetAttr = "fp8.target", kReportAttr = "fp8.report",
                        kStateLayoutAttr = "fp8.state_layout",
                        kStatsLayoutAttr = "fp8.stats_layout",
                        kPackingAttr = "fp8.packing";
/// What passes leave for the report: see Findings.h.
constexpr StringLiteral kFindingsAttr = "fp8.findings";
/// From fp8-mark-sites: the graph has a backward pass.
constexpr StringLiteral kGradientsAttr = "fp8.has_gradients";
/// From fp8-select: the options that it has decided by, as a dictionary.
constexpr StringLiteral kSelectionAttr = "fp8.selection";
/// Marks the arguments and results that are state.
constexpr StringLiteral kStateAttr = "fp8.state";
/// Marks the result that holds a step's statistics.
constexpr StringLiteral kStatsAttr = "fp8.stats";
/// Marks the quantize ops of weights.
constexpr StringLiteral kWeightAttr = "fp8.weight";
/// On a kernel or a launch: pairs of a result's index and an operand's. The
/// host may give each pair one buffer.
constexpr StringLiteral kInPlaceAttr = "fp8.in_place";

/// Whether a kernel can hold `op`, an arith or math op on scalars or tensors.
bool isKernelArithmetic(Operation *op);
} // namespace mlir::fp8

#endif // FP8_DIALECT_FP8_IR_FP8OPS_H
