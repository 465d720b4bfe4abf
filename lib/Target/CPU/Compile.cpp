// Emits every kernel, and compiles each distinct one.

#include "Codegen.h"
#include "Kernels.h"
#include "fp8/Dialect/FP8/IR/Formulas.h"
#include "fp8/Support/System.h"
#include "mlir/IR/Threading.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::cpu;

namespace {

struct Code {
  KernelOp kernel;
  OwningOpRef<ModuleOp> module;
  std::string entry;
  int64_t scratchBytes;
  std::string binary = {};
};

} // namespace

/// What the runtime gives each task.
static constexpr int64_t kMaxScratchBytes = 2 << 20;

static FailureOr<Expr> emitForm(KernelOp kernel, Emitter &begin,
                                Emitter &task) {
  Operation &first = kernel.getRegion().front().front();
  if (task.signature.dot)
    return emitProduct(kernel, begin, task);
  if (auto update = dyn_cast<UpdateScaleOp>(first))
    return emitUpdate(update, begin, task);
  if (auto forward = dyn_cast<AttentionOp>(first))
    return emitAttention(forward, begin, task);
  if (Operation *grad = task.signature.attention)
    return emitAttentionGrad(cast<AttentionGradOp>(grad), begin, task);
  return emitCast(kernel, begin, task);
}

/// A second run has no tasks, unless an amax overrules a stored scale.
static Expr skipNeedlessRun(Emitter &e, Expr numTasks) {
  if (e.signature.speculative.empty())
    return numTasks;
  Expr count = select(e.isSecondRun(), 0, numTasks);
  for (ScaleOp scale : e.signature.speculative) {
    Expr stored = e.getInput(scale.getInput()).load();
    Value overrules = buildOverrules(e, scale, stored, e.getSeenAmax(scale));
    count = select(e.wrap(overrules), numTasks, count);
  }
  return count;
}

/// Names the code after its content, so that equal kernels get equal names.
static std::string getEntry(ModuleOp module, KernelSignature::Form form,
                            const Isa &isa) {
  std::string text = isa.name.str();
  llvm::raw_string_ostream stream(text);
  module.print(stream, OpPrintingFlags().assumeVerified().printGenericOpForm());
  const char *names[] = {"cast", "product", "update", "attention"};
  return llvm::formatv("{0}_{1:x-16}", names[static_cast<int>(form)],
                       llvm::xxh3_64bits(text));
}

static FailureOr<Code>
emitCode(KernelOp kernel, const KernelSignature &signature, const Isa &isa) {
  OwningOpRef<ModuleOp> module =
      ModuleOp::create(UnknownLoc::get(kernel.getContext()));
  Emitter begin(*module, "_begin", Emitter::Function::Begin, signature, isa);
  Emitter task(*module, "_", Emitter::Function::Task, signature, isa);
  FailureOr<Expr> numTasks = emitForm(kernel, begin, task);
  if (failed(numTasks))
    return failure();
  if (task.getScratchBytes() > kMaxScratchBytes)
    return kernel.emitOpError()
           << "needs " << task.getScratchBytes() << " bytes for each thread, "
           << "but target=cpu has " << kMaxScratchBytes << "; use fuse=off";
  begin.finish(Value(skipNeedlessRun(begin, *numTasks)));
  task.finish();
  std::string entry = getEntry(*module, signature.form, isa);
  begin.rename(entry + "_begin");
  task.rename(entry);
  return Code{kernel, std::move(module), entry, task.getScratchBytes()};
}

static LogicalResult compile(Code &code, const Isa &isa, StringRef dumps) {
  if (failed(lowerToLLVMDialect(*code.module, isa)))
    return code.kernel.emitOpError("could not be lowered to the LLVM dialect");
  std::string prefix = dumps.empty() ? "" : (dumps + "/" + code.entry).str();
  llvm::Expected<std::string> binary =
      buildSharedObject(*code.module, isa, prefix);
  if (!binary)
    return emitError(code.kernel.getLoc(), toString(binary.takeError()));
  code.binary = std::move(*binary);
  return success();
}

static KernelImage pack(const KernelSignature &signature, const Code &code,
                        const Isa &isa) {
  llvm::json::Object launch{{"arch", getArchitecture()},
                            {"features", llvm::json::Array(isa.getFeatures())},
                            {"scratch", code.scratchBytes}};
  return packImage(signature, "cpu", code.entry, std::move(launch),
                   code.binary);
}

static FailureOr<SmallVector<KernelImage>>
compileAll(ArrayRef<KernelOp> kernels, const ModuleOptions &options) {
  if (kernels.empty())
    return SmallVector<KernelImage>();
  Location loc = kernels.front()->getLoc();
  llvm::Expected<const Isa &> isa = Isa::find(options.cpuIsa);
  if (!isa)
    return emitError(loc, toString(isa.takeError()));
  StringRef dumps = options.dumpKernels;
  if (!dumps.empty())
    if (std::error_code error = llvm::sys::fs::create_directories(dumps))
      return emitError(loc) << "cannot create the folder '" << dumps
                            << "' for dump-kernels: " << error.message();

  std::map<std::string, Code> distinct;
  SmallVector<std::pair<KernelSignature, const Code *>, 0> uses;
  for (KernelOp kernel : kernels) {
    if (!kernel.getOps<PadOp>().empty())
      return kernel.emitOpError("can hold fp8.pad only on a GPU");
    FailureOr<KernelSignature> signature = KernelSignature::get(kernel);
    if (failed(signature))
      return failure();
    FailureOr<Code> code = emitCode(kernel, *signature, *isa);
    if (failed(code))
      return failure();
    std::string entry = code->entry;
    uses.emplace_back(
        std::move(*signature),
        &distinct.try_emplace(entry, std::move(*code)).first->second);
  }
  auto work = llvm::to_vector(
      llvm::make_pointer_range(llvm::make_second_range(distinct)));
  if (failed(failableParallelForEach(loc.getContext(), work, [&](Code *code) {
        return compile(*code, *isa, dumps);
      })))
    return failure();
  return llvm::map_to_vector(
      uses, [&](auto &use) { return pack(use.first, *use.second, *isa); });
}

FailureOr<SmallVector<KernelImage>>
mlir::fp8::compileForCPU(ArrayRef<KernelOp> kernels,
                         const ModuleOptions &options) {
  // A deep model repeats a few kernels thousands of times, and even emitting
  // each would take longer than compiling those few.
  SmallVector<KernelOp> unique;
  SmallVector<size_t> indices;
  for (KernelOp kernel : kernels) {
    auto *same = llvm::find_if(unique, [&](KernelOp other) {
      return kernel.getParts() == other.getParts() &&
             OperationEquivalence::isRegionEquivalentTo(
                 &kernel.getRegion(), &other.getRegion(),
                 OperationEquivalence::IgnoreLocations);
    });
    indices.push_back(same - unique.begin());
    if (same == unique.end())
      unique.push_back(kernel);
  }
  FailureOr<SmallVector<KernelImage>> images = compileAll(unique, options);
  if (failed(images))
    return failure();
  return llvm::map_to_vector(indices, [&](size_t i) { return (*images)[i]; });
}
