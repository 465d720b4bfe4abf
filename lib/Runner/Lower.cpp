// Upstream's passes, from linalg on tensors to the LLVM dialect.

#include "Lower.h"
#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Pipelines/Text.h"
#include "fp8/Support/System.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::runner;

// No CSE here: a kernel reads its input where `to_buffer` stands, as far as
// bufferization knows, so two of those must not become one.
static constexpr StringLiteral kToBuffers =
    "convert-elementwise-to-linalg,resolve-ranked-shaped-type-result-dims,"
    "canonicalize,"
    "one-shot-bufferize{bufferize-function-boundaries "
    "allow-return-allocs-from-loops "
    "function-boundary-type-conversion=identity-layout-map},"
    "canonicalize,buffer-deallocation-pipeline,"
    "func.func(optimize-allocation-liveness),convert-bufferization-to-memref,"
    "linalg-generalize-named-ops";

static constexpr StringLiteral kToLoops =
    "duplicate-function-elimination,convert-linalg-to-loops";

// bf16 is rounded with integer ops, since the processor's own instruction
// flushes subnormals.
static constexpr StringLiteral kToPlainArithmetic =
    "convert-complex-to-standard,convert-math-to-funcs,"
    "arith-expand{include-bf16},math-expand-ops{ops=rsqrt,clampf}";

static constexpr StringLiteral kToLLVM =
    "memref-expand,expand-strided-metadata,convert-vector-to-scf,lower-affine,"
    "convert-scf-to-cf,finalize-memref-to-llvm{use-generic-functions},"
    "convert-to-llvm,reconcile-unrealized-casts";

static LogicalResult runPasses(ModuleOp module, StringRef pipeline) {
  PassManager passes(module.getContext(), ModuleOp::getOperationName());
  // Verifying a model takes longer than most of these passes do.
  passes.enableVerifier(false);
  return failure(failed(parsePassPipeline(pipeline, passes)) ||
                 failed(passes.run(module)));
}

static LogicalResult checkRunnable(ModuleOp module) {
  auto target = module->getAttrOfType<StringAttr>(kTargetAttr);
  if (target && target != "cpu" && target != "portable")
    return emitError(module.getLoc())
           << "expected a module for target=cpu or target=portable, but got "
              "one for target="
           << target.getValue();
  WalkResult checked = module.walk([](Operation *op) -> WalkResult {
    StringRef dialect = op->getName().getDialectNamespace();
    if (dialect == "stablehlo")
      return emitError(UnknownLoc::get(op->getContext()))
             << "expected linalg on tensors, but got StableHLO; run that with "
                "fp8opt.load, XLA or IREE";
    if (dialect == "fp8")
      return emitError(op->getLoc())
             << "expected no FP8 ops, but got '" << op->getName()
             << "'; lower them with fp8-opt --fp8-pipeline=target=cpu";
    return WalkResult::advance();
  });
  return failure(checked.wasInterrupted());
}

/// Only if it must, so that a module to compare with runs as it was written.
static LogicalResult lowerTorchOps(ModuleOp module) {
  WalkResult found = module.walk([](Operation *op) {
    return op->getName().getDialectNamespace() == "tm_tensor"
               ? WalkResult::interrupt()
               : WalkResult::advance();
  });
  return found.wasInterrupted() ? runPasses(module, "fp8-normalize")
                                : success();
}

/// Leaves one function on tensors, whose allocations deallocation can tell
/// apart. A launch stays a call, which frees its table when it returns.
static LogicalResult inlineTensorFunctions(ModuleOp module) {
  for (auto function : module.getOps<func::FuncOp>())
    if (llvm::any_of(function.getArgumentTypes(), llvm::IsaPred<MemRefType>))
      function.setNoInline(true);
  if (failed(runPasses(module, "symbol-dce,inline{default-pipeline=}")))
    return failure();
  for (auto function : module.getOps<func::FuncOp>())
    if (function.isExternal() && function.getName() != "fp8ModuleLaunch")
      return emitError(function.getLoc())
             << "the module calls '" << function.getName()
             << "', which it does not define";
  return success();
}

/// The module's own names must not be taken for those of libm, of libfp8rt or
/// of LLVM. Launches keep theirs, by which they are found later.
static void renameSymbols(ModuleOp module) {
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  unsigned number = 0;
  for (auto symbol : module.getOps<SymbolOpInterface>()) {
    StringRef name = symbol.getName();
    bool isLaunch =
        isa<func::FuncOp>(*symbol)
            ? name == "fp8ModuleLaunch" || name.starts_with("fp8_launch_")
            : symbol->getName().getDialectNamespace() == "llvm";
    if (isLaunch || name == kEntryName)
      continue;
    StringAttr fresh;
    do
      fresh = StringAttr::get(module.getContext(), "model." + Twine(number++));
    while (tables.lookupSymbolIn(module, fresh));
    users.replaceAllUsesWith(symbol, fresh);
    symbol.setName(fresh);
  }
}

/// linalg.softmax and its like have no loops of their own.
static void decomposeAggregates(ModuleOp module) {
  IRRewriter rewriter(module.getContext());
  module.walk([&](linalg::AggregatedOpInterface op) {
    rewriter.setInsertionPoint(op);
    FailureOr<SmallVector<Value>> parts = op.decomposeOperation(rewriter);
    if (succeeded(parts))
      rewriter.replaceOp(op, *parts);
  });
}

/// Computes 16-bit floats in f32, and rounds after each op. Upstream's passes
/// for this skip the roundings within a chain of ops.
static void widenNarrowFloats(ModuleOp module) {
  auto isNarrow = llvm::IsaPred<BFloat16Type, Float16Type>;
  module.walk([&](Operation *op) {
    StringRef dialect = op->getName().getDialectNamespace();
    if ((dialect != "arith" && dialect != "math") ||
        isa<arith::BitcastOp, arith::ConstantOp, arith::ExtFOp, arith::SelectOp,
            arith::TruncFOp>(op))
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    for (OpOperand &operand : op->getOpOperands())
      if (isNarrow(operand.get().getType()))
        operand.set(arith::ExtFOp::create(b, b.getF32Type(), operand.get()));
    b.setInsertionPointAfter(op);
    for (Value result : op->getResults())
      if (Type type = result.getType(); isNarrow(type)) {
        result.setType(b.getF32Type());
        auto rounded = arith::TruncFOp::create(b, type, result);
        result.replaceAllUsesExcept(rounded, rounded);
      }
  });
}

/// Upstream's pass fails at any op that libm lacks. Those are left to LLVM.
static void callLibm(ModuleOp module) {
  RewritePatternSet patterns(module.getContext());
  populateMathToLibmConversionPatterns(patterns);
  walkAndApplyPatterns(module, std::move(patterns));
}

static LogicalResult lower(Lowered &lowered, StringRef entry) {
  ModuleOp module = *lowered.module;
  if (failed(checkRunnable(module)) || failed(lowerTorchOps(module)))
    return failure();
  FailureOr<std::string> description = prepareEntry(module, entry);
  if (failed(description) || failed(inlineTensorFunctions(module)) ||
      failed(lowerVariables(module)))
    return failure();
  lowered.description = *description;
  renameSymbols(module);
  decomposeAggregates(module);
  addChecks(module);
  if (failed(runPasses(module, kToBuffers)) || failed(takeConstants(lowered)))
    return failure();
  outlineLinalgOps(module);
  if (failed(runPasses(module, kToLoops)))
    return failure();
  lowerAssertions(module);
  widenNarrowFloats(module);
  if (failed(runPasses(module, kToPlainArithmetic)))
    return failure();
  callLibm(module);
  return runPasses(module, kToLLVM);
}

llvm::Expected<Lowered> runner::lowerFile(MLIRContext &context, StringRef path,
                                          StringRef entry) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file)
    return makeError("cannot read '{0}': {1}", path, file.getError().message());
  std::string name = (*file)->getBufferIdentifier().str(),
              text = (*file)->getBuffer().str();
  file->reset();
  if (llvm::Error error = prepareInput(text, name))
    return error;

  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, name), {});
  SourceMgrDiagnosticHandler handler(sources, &context);
  context.printOpOnDiagnostic(false);
  context.loadAllAvailableDialects();
  Lowered lowered;
  lowered.module = parseSourceFile<ModuleOp>(sources, &context);
  if (!lowered.module && isTruncated(text))
    return makeError("'{0}' ends before its module does; it may be truncated",
                     name);
  if (!lowered.module || failed(lower(lowered, entry)))
    return makeError("cannot compile '{0}'", name);
  return lowered;
}
