// Prints kernels as Triton, has one Python process compile the distinct ones,
// and wraps the cubins as images.

#include "Writer.h"
#include "fp8/Support/System.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;
namespace json = llvm::json;

namespace {
struct PrintedKernel {
  KernelSignature signature;
  Plan plan;
  std::string entry;
  std::string source;
  json::Object launch;
};
} // namespace

/// Writes the kernel's body, and returns the name of its form.
static StringRef emit(Writer &writer, KernelOp kernel) {
  Operation &first = kernel.getRegion().front().front();
  switch (writer.signature.form) {
  case KernelSignature::Form::Cast:
    emitCast(writer, kernel);
    return "cast";
  case KernelSignature::Form::Product:
    emitProduct(writer, cast<DotOp>(first));
    return "product";
  case KernelSignature::Form::Update:
    emitUpdate(writer, cast<UpdateScaleOp>(first));
    return "update";
  }
  llvm_unreachable("unknown form");
}

static FailureOr<PrintedKernel> print(KernelOp kernel,
                                      const Architecture &architecture) {
  FailureOr<KernelSignature> signature = KernelSignature::get(kernel);
  if (failed(signature))
    return failure();
  FailureOr<Plan> plan = choosePlan(kernel, *signature, architecture);
  if (failed(plan))
    return failure();
  for (auto [size, multiple] :
       llvm::zip_equal(signature->sizes, plan->multiples))
    size.multiple = multiple;

  Writer writer(kernel, *signature, *plan, architecture);
  StringRef form = emit(writer, kernel);
  // The source states all that the cubin depends on, so its hash names it.
  auto hash =
      llvm::SHA256::hash(llvm::arrayRefFromStringRef(writer.getSource("")));
  std::string entry =
      subst("{0}_{1}", form,
            llvm::toHex(ArrayRef(hash).take_front(8), /*LowerCase=*/true));
  return PrintedKernel{*signature, *plan, entry, writer.getSource(entry),
                       writer.getLaunch()};
}

/// What Triton is told beside the source.
static json::Object describe(const PrintedKernel &kernel) {
  json::Array multiples;
  for (Value buffer : kernel.signature.buffers)
    multiples.push_back(
        kernel.signature.shapes.at(buffer).size() >= 2 ? kAlignment : 1);
  for (int64_t multiple : kernel.plan.multiples)
    multiples.push_back(multiple);
  // A multiprocessor has 2^16 registers, and a thread can address 255.
  std::optional<int64_t> registers;
  if (kernel.plan.takesAllRegisters)
    registers = std::min<int64_t>(65536 / (32 * kernel.plan.warps), 255);
  return json::Object{{"multiples", std::move(multiples)},
                      {"registers", registers},
                      {"warps", kernel.plan.warps},
                      {"stages", kernel.plan.stages}};
}

/// Leaves each distinct kernel's source and what Triton made of it in `folder`.
static llvm::Error runTriton(ArrayRef<PrintedKernel> kernels,
                             const Architecture &architecture,
                             const ScratchFolder &folder) {
  json::Object distinct;
  for (const PrintedKernel &kernel : kernels)
    if (distinct.try_emplace(kernel.entry, describe(kernel)).second)
      if (auto error =
              writeFile(folder / (kernel.entry + ".py"), kernel.source))
        return error;
  json::Value job = json::Object{{"capability", architecture.capability},
                                 {"kernels", std::move(distinct)}};
  if (auto error = writeFile(folder / "kernels.json", subst("{0}", job)))
    return error;
  return runPython("fp8opt._triton_compile", folder.getPath());
}

static llvm::Error dump(StringRef entry, const ScratchFolder &folder,
                        StringRef destination) {
  if (std::error_code error = llvm::sys::fs::create_directories(destination))
    return makeError("cannot make the dump-kernels folder '{0}': {1}",
                     destination, error.message());
  for (StringRef suffix : {".py", ".ttir", ".ptx", ".cubin"}) {
    llvm::Expected<std::string> content = readFile(folder / (entry + suffix));
    if (!content)
      return content.takeError();
    if (auto error = writeFile(destination + "/" + entry + suffix, *content))
      return error;
  }
  return llvm::Error::success();
}

namespace {
/// What a cubin needs from its launch.
struct Needs {
  int64_t warps, shared, scratch;
};

bool fromJSON(const json::Value &value, Needs &needs, json::Path path) {
  json::ObjectMapper mapper(value, path);
  return mapper && mapper.map("warps", needs.warps) &&
         mapper.map("shared", needs.shared) &&
         mapper.map("scratch", needs.scratch);
}
} // namespace

static llvm::Expected<KernelImage> pack(const PrintedKernel &kernel,
                                        const Architecture &architecture,
                                        const ScratchFolder &folder) {
  llvm::Expected<std::string> text =
      readFile(folder / (kernel.entry + ".json"));
  if (!text)
    return text.takeError();
  llvm::Expected<Needs> needs = json::parse<Needs>(*text);
  if (!needs)
    return needs.takeError();
  // Triton checks this only when it launches a kernel itself.
  if (needs->shared > architecture.sharedLimit)
    return makeError("{0} needs {1} bytes of shared memory, but {2} has {3}",
                     kernel.entry, needs->shared, architecture.name,
                     architecture.sharedLimit);
  if (needs->scratch != 0)
    return makeError(
        "{0} needs scratch memory, which a launch does not provide",
        kernel.entry);
  llvm::Expected<std::string> cubin =
      readFile(folder / (kernel.entry + ".cubin"));
  if (!cubin)
    return cubin.takeError();

  json::Object launch = kernel.launch;
  launch["warps"] = needs->warps;
  launch["shared"] = needs->shared;
  launch["alignment"] = kAlignment;
  launch["source"] = kernel.source;
  return packImage(kernel.signature, architecture.name, kernel.entry,
                   std::move(launch), *cubin);
}

static llvm::Expected<SmallVector<KernelImage>>
compile(ArrayRef<PrintedKernel> kernels, const Architecture &architecture,
        StringRef dumpFolder) {
  llvm::Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  if (auto error = runTriton(kernels, architecture, *folder))
    return error;
  llvm::StringSet<> dumped;
  SmallVector<KernelImage> images;
  for (const PrintedKernel &kernel : kernels) {
    if (!dumpFolder.empty() && dumped.insert(kernel.entry).second)
      if (auto error = dump(kernel.entry, *folder, dumpFolder))
        return error;
    if (auto error =
            pack(kernel, architecture, *folder).moveInto(images.emplace_back()))
      return error;
  }
  return images;
}

FailureOr<SmallVector<KernelImage>>
fp8::compileWithTriton(ArrayRef<KernelOp> kernels, const Options &options) {
  if (kernels.empty())
    return SmallVector<KernelImage>();
  // For failures that are no one kernel's fault.
  Location loc = kernels.front()->getParentOfType<ModuleOp>().getLoc();
  StringRef target = options.getText("target");
  const Architecture *architecture = Architecture::find(target);
  if (!architecture)
    return emitError(loc) << "expects a GPU target, but got '" << target << "'";

  std::vector<PrintedKernel> printed;
  for (KernelOp kernel : kernels) {
    FailureOr<PrintedKernel> next = print(kernel, *architecture);
    if (failed(next))
      return failure();
    printed.push_back(std::move(*next));
  }
  auto images =
      compile(printed, *architecture, options.getText("dump-kernels"));
  if (!images)
    return emitError(loc) << llvm::toString(images.takeError());
  return std::move(*images);
}
