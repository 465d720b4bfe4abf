// Has one Python process compile each distinct kernel's plans until one fits
// the GPU, and wraps the cubins as images.

#include "Problem.h"
#include "Verify.h"
#include "Writer.h"
#include "fp8/Support/System.h"
#include "mlir/IR/BuiltinOps.h"
#include "llvm/Support/FileSystem.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;
namespace json = llvm::json;

/// A multiprocessor has this many registers, and a thread can address 255.
constexpr int64_t kRegisters = 1 << 16;

namespace {
/// What a tensor descriptor must say, for the code that Triton has made.
struct Descriptor {
  std::vector<int64_t> box;
  int64_t swizzle = 0;
};

bool fromJSON(const json::Value &value, Descriptor &out, json::Path path) {
  json::ObjectMapper mapper(value, path);
  return mapper && mapper.map("box", out.box) &&
         mapper.map("swizzle", out.swizzle);
}

/// What came of a candidate. Memory is in bytes, but tensor memory in columns.
struct Outcome {
  /// Triton's message, if it could not compile the source.
  std::string error;
  int64_t warps = 0, registers = 0, spilled = 0, shared = 0, tensorMemory = 0;
  std::vector<Descriptor> descriptors;
};

bool fromJSON(const json::Value &value, Outcome &out, json::Path path) {
  json::ObjectMapper mapper(value, path);
  if (!mapper || !mapper.mapOptional("error", out.error))
    return false;
  return !out.error.empty() || (mapper.map("warps", out.warps) &&
                                mapper.map("registers", out.registers) &&
                                mapper.map("spilled", out.spilled) &&
                                mapper.map("shared", out.shared) &&
                                mapper.map("tensor_memory", out.tensorMemory) &&
                                mapper.map("descriptors", out.descriptors));
}

struct Choice {
  const Candidate *candidate = nullptr;
  Outcome outcome;
  /// From the names of the plans that were tried to their flaws.
  json::Object flaws;
};

class Compiler {
public:
  Compiler(const Gpu &architecture, const ScratchFolder &folder)
      : architecture(architecture), folder(folder) {}

  llvm::Error runTriton(ArrayRef<Problem> problems) const;
  llvm::Expected<KernelImage> finish(const Problem &problem,
                                     StringRef dumpFolder) const;

private:
  std::string findFlaw(const Outcome &outcome) const;
  llvm::Expected<Choice> choose(const Problem &problem) const;
  int64_t countResidents(const Outcome &outcome) const;
  llvm::Expected<KernelImage> pack(const Problem &problem,
                                   const Choice &choice) const;
  llvm::Error dump(const Problem &problem, const Choice &choice,
                   const KernelImage &image, StringRef destination) const;

  const Gpu &architecture;
  const ScratchFolder &folder;
};
} // namespace

/// What Triton is told beside the source.
static json::Object describe(const KernelSignature &signature,
                             const Candidate &candidate) {
  const Plan &plan = candidate.plan;
  json::Array multiples;
  for (auto [index, buffer] : llvm::enumerate(signature.buffers)) {
    bool isAligned = signature.shapes.at(buffer).size() >= 2 &&
                     !llvm::is_contained(candidate.described, index);
    multiples.push_back(isAligned ? kAlignment : 1);
  }
  for (int64_t multiple : plan.multiples)
    multiples.push_back(multiple);
  if (!signature.speculative.empty())
    multiples.push_back(1);
  std::optional<int64_t> registers;
  if (plan.takesAllRegisters)
    registers = std::min<int64_t>(kRegisters / (32 * plan.warps), 255);
  return json::Object{{"source", candidate.source},
                      {"multiples", std::move(multiples)},
                      {"registers", registers},
                      {"warps", plan.warps},
                      {"stages", plan.stages}};
}

/// Leaves what Triton made of each candidate that it tried in the folder.
llvm::Error Compiler::runTriton(ArrayRef<Problem> problems) const {
  json::Object distinct;
  json::Array orders;
  for (const Problem &problem : problems) {
    json::Array order;
    for (const Candidate &candidate : problem.candidates) {
      distinct[candidate.entry] = describe(problem.signature, candidate);
      order.push_back(candidate.entry);
    }
    orders.push_back(std::move(order));
  }
  json::Value job = json::Object{{"capability", architecture.capability},
                                 {"shared", architecture.sharedLimit},
                                 {"kernels", std::move(distinct)},
                                 {"orders", std::move(orders)}};
  if (auto error = writeFile(folder / "kernels.json", subst("{0}", job)))
    return error;
  return runPython("fp8opt._triton_compile", folder.getPath());
}

std::string Compiler::findFlaw(const Outcome &outcome) const {
  if (!outcome.error.empty())
    return "does not compile: " + outcome.error;
  // Triton checks this only when it launches a kernel itself.
  if (outcome.shared > architecture.sharedLimit)
    return subst("needs {0} bytes of shared memory, but {1} has {2}",
                 outcome.shared, architecture.getName(),
                 architecture.sharedLimit);
  if (outcome.spilled)
    return subst("spills {0} bytes of registers", outcome.spilled);
  return "";
}

/// The first candidate with no flaw, or else the one that spills least.
llvm::Expected<Choice> Compiler::choose(const Problem &problem) const {
  Choice choice;
  std::string flaw;
  for (const Candidate &candidate : problem.candidates) {
    llvm::Expected<std::string> text =
        readFile(folder / (candidate.entry + ".json"));
    if (!text)
      return text.takeError();
    llvm::Expected<Outcome> outcome = json::parse<Outcome>(*text);
    if (!outcome)
      return outcome.takeError();
    if (outcome->error.empty() && outcome->shared <= architecture.sharedLimit &&
        (!choice.candidate || outcome->spilled < choice.outcome.spilled)) {
      choice.candidate = &candidate;
      choice.outcome = *outcome;
    }
    flaw = findFlaw(*outcome);
    if (flaw.empty())
      break;
    choice.flaws[candidate.plan.getName()] = flaw;
  }
  if (!choice.candidate)
    return makeError("the kernel {0} {1}; with fuse=off, kernels are smaller",
                     problem.candidates.back().entry, flaw);
  return choice;
}

/// How many programs run on a multiprocessor at once.
int64_t Compiler::countResidents(const Outcome &outcome) const {
  // CUDA adds 1 KiB of shared memory to each, and deals registers in eights.
  constexpr int64_t reserved = 1024, tensorMemory = 512, mostWarps = 48;
  int64_t registers = llvm::alignTo(outcome.registers, 8) * 32 * outcome.warps;
  int64_t count = std::min(
      {(architecture.sharedLimit + reserved) / (outcome.shared + reserved),
       kRegisters / std::max<int64_t>(registers, 1), mostWarps / outcome.warps,
       tensorMemory / std::max<int64_t>(outcome.tensorMemory, 1)});
  return std::max<int64_t>(count, 1);
}

llvm::Expected<KernelImage> Compiler::pack(const Problem &problem,
                                           const Choice &choice) const {
  const Candidate &candidate = *choice.candidate;
  const Outcome &outcome = choice.outcome;
  llvm::Expected<std::string> cubin =
      readFile(folder / (candidate.entry + ".cubin"));
  if (!cubin)
    return cubin.takeError();

  json::Object launch = candidate.launch;
  launch["warps"] = outcome.warps;
  launch["shared"] = outcome.shared;
  launch["alignment"] = kAlignment;
  launch["source"] = candidate.source;
  if (candidate.plan.isPersistent)
    launch["resident"] = countResidents(outcome);
  json::Array descriptors;
  for (auto [buffer, descriptor] :
       llvm::zip_equal(candidate.described, outcome.descriptors))
    descriptors.push_back(json::Object{{"buffer", buffer},
                                       {"box", descriptor.box},
                                       {"swizzle", descriptor.swizzle}});
  // A runtime that knows no descriptors must refuse the image.
  int version = descriptors.empty() ? 1 : 2;
  if (!descriptors.empty())
    launch["descriptors"] = std::move(descriptors);

  KernelSignature signature = problem.signature;
  for (auto [size, multiple] :
       llvm::zip_equal(signature.sizes, candidate.plan.multiples))
    size.multiple = multiple;
  return packImage(signature, architecture.getName(), candidate.entry,
                   std::move(launch), *cubin, version);
}

llvm::Error Compiler::dump(const Problem &problem, const Choice &choice,
                           const KernelImage &image,
                           StringRef destination) const {
  std::string problems = (destination + "/problems/").str();
  if (std::error_code error = llvm::sys::fs::create_directories(problems))
    return makeError("cannot make the dump-kernels folder '{0}': {1}",
                     destination, error.message());
  for (StringRef suffix : {".py", ".ttir", ".ptx", ".cubin"}) {
    std::string name = image.entry + suffix.str();
    llvm::Expected<std::string> content = readFile(folder / name);
    if (!content)
      return content.takeError();
    if (auto error = writeFile(destination + "/" + name, *content))
      return error;
  }
  json::Array sizes;
  for (const KernelSignature::Size &size : problem.signature.sizes)
    sizes.push_back(ShapedType::isDynamic(size.value) ? json::Value(nullptr)
                                                      : size.value);
  json::Value record = json::Object{{"target", architecture.getName()},
                                    {"sizes", std::move(sizes)},
                                    {"module", problem.module},
                                    {"plans", problem.plans},
                                    {"flaws", json::Object(choice.flaws)},
                                    {"plan", choice.candidate->plan.getName()},
                                    {"entry", image.entry},
                                    {"registers", choice.outcome.registers},
                                    {"shared", choice.outcome.shared},
                                    {"image", image.text}};
  return writeFile(problems + problem.key + ".json", subst("{0:2}\n", record));
}

static void warnOfShortfalls(const Problem &problem, const Choice &choice) {
  Location loc = problem.kernel->getLoc();
  const Candidate &candidate = *choice.candidate;
  if (choice.outcome.spilled)
    emitWarning(loc) << "the kernel " << candidate.entry << " spills "
                     << choice.outcome.spilled
                     << " bytes of registers, which slows it; sizes that are "
                        "multiples of 16, or fuse=off, need fewer";
  if (!problem.tuned.empty() && problem.tuned != candidate.plan.getName())
    emitWarning(loc)
        << "the tuned plan '" << problem.tuned << "' of kernel " << problem.key
        << " "
        << choice.flaws.getString(problem.tuned)
               .value_or("is not one of its plans")
        << ", so it is not used; run `python -m fp8opt.tune` again";
}

llvm::Expected<KernelImage> Compiler::finish(const Problem &problem,
                                             StringRef dumpFolder) const {
  llvm::Expected<Choice> choice = choose(problem);
  if (!choice)
    return choice.takeError();
  warnOfShortfalls(problem, *choice);
  llvm::Expected<KernelImage> image = pack(problem, *choice);
  if (image && !dumpFolder.empty())
    if (auto error = dump(problem, *choice, *image, dumpFolder))
      return error;
  return image;
}

static llvm::Expected<SmallVector<KernelImage>>
compile(ArrayRef<Problem> problems, const Gpu &architecture,
        StringRef dumpFolder) {
  llvm::Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();
  Compiler compiler(architecture, *folder);
  if (auto error = compiler.runTriton(problems))
    return error;
  SmallVector<KernelImage> images;
  for (const Problem &problem : problems)
    if (auto error = compiler.finish(problem, dumpFolder)
                         .moveInto(images.emplace_back()))
      return error;
  return images;
}

FailureOr<SmallVector<KernelImage>>
fp8::compileWithTriton(ArrayRef<KernelOp> kernels,
                       const ModuleOptions &options) {
  if (kernels.empty())
    return SmallVector<KernelImage>();
  // For failures that are no one kernel's fault.
  Location loc = kernels.front()->getParentOfType<ModuleOp>().getLoc();
  const Gpu &architecture = options.target->gpu;
  Tuning tuning;
  if (auto error = Tuning::get(options).moveInto(tuning))
    return emitError(loc) << llvm::toString(std::move(error));

  std::vector<Problem> problems;
  llvm::StringMap<size_t> known;
  SmallVector<size_t> indices;
  for (KernelOp kernel : kernels) {
    std::string module = Problem::isolate(kernel);
    auto [entry, isNew] = known.try_emplace(module, problems.size());
    indices.push_back(entry->second);
    if (!isNew)
      continue;
    FailureOr<Problem> problem =
        Problem::get(kernel, std::move(module), architecture, tuning,
                     options.overlap != true);
    if (failed(problem))
      return failure();
    problems.push_back(std::move(*problem));
  }
  auto images = compile(problems, architecture, options.dumpKernels);
  if (!images)
    return emitError(loc) << llvm::toString(images.takeError());
  if (options.checkDevice)
    if (auto error = verifyOnCard(problems, *images, *options.checkDevice))
      return emitError(loc) << llvm::toString(std::move(error));
  return SmallVector<KernelImage>(
      llvm::map_range(indices, [&](size_t index) { return (*images)[index]; }));
}
