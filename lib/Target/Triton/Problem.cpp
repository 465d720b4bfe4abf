#include "Problem.h"
#include "Writer.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SHA256.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

static std::string hash(StringRef text) {
  auto digest = llvm::SHA256::hash(llvm::arrayRefFromStringRef(text));
  return llvm::toHex(ArrayRef(digest).take_front(8), /*LowerCase=*/true);
}

/// Writes the kernel's body, and returns the name of its form.
static StringRef emit(Writer &writer, KernelOp kernel) {
  switch (writer.signature.form) {
  case KernelSignature::Form::Cast:
    emitCast(writer);
    return "cast";
  case KernelSignature::Form::Product:
    emitProduct(writer);
    return "product";
  case KernelSignature::Form::Update:
    emitUpdate(writer, cast<UpdateScaleOp>(kernel.getBody()->front()));
    return "update";
  case KernelSignature::Form::Attention:
    emitAttention(writer);
    return "attention";
  }
  llvm_unreachable("unknown form");
}

static Candidate print(const Problem &problem, const Plan &plan,
                       const Gpu &architecture) {
  Writer writer(problem.kernel, problem.signature, plan, architecture);
  StringRef form = emit(writer, problem.kernel);
  // The source states all that the cubin depends on, so its hash names it.
  std::string entry = subst("{0}_{1}", form, hash(writer.getSource("")));
  Candidate candidate{
      plan, entry, writer.getSource(entry), writer.getLaunch(), {}};
  for (unsigned buffer = 0; buffer < problem.signature.numInputs; ++buffer)
    if (!writer.getBox(buffer).empty())
      candidate.described.push_back(buffer);
  return candidate;
}

std::string Problem::isolate(KernelOp kernel) {
  OpBuilder b(kernel.getContext());
  Location loc = b.getUnknownLoc();
  OwningOpRef<func::FuncOp> function = func::FuncOp::create(
      loc, "main",
      b.getFunctionType(kernel.getOperandTypes(), kernel.getResultTypes()));
  b.setInsertionPointToStart(function->addEntryBlock());
  Operation *copy = b.clone(*kernel);
  copy->setOperands(function->getArguments());
  copy->walk([](Operation *op) {
    op->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  });
  if (Attribute pairs = kernel->getAttr(kInPlaceAttr))
    copy->setAttr(kInPlaceAttr, pairs);
  func::ReturnOp::create(b, loc, copy->getResults());

  // The command line's flags must not change a key.
  OpPrintingFlags flags;
  flags.enableDebugInfo(false).printGenericOpForm(false).useLocalScope();
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, flags.printNameLocAsPrefix(false).assumeVerified());
  return text + "\n";
}

FailureOr<Problem> Problem::get(KernelOp kernel, std::string module,
                                const Gpu &architecture, const Tuning &tuning,
                                bool mayPersist) {
  FailureOr<KernelSignature> signature = KernelSignature::get(kernel);
  if (failed(signature))
    return failure();
  FailureOr<SmallVector<Plan>> plans =
      listPlans(kernel, *signature, architecture, mayPersist);
  if (failed(plans))
    return failure();

  std::string key = hash(architecture.getName() + module +
                         (mayPersist || !signature->dot ? "" : "overlap"));
  Problem problem{kernel,
                  std::move(*signature),
                  std::move(module),
                  key,
                  {},
                  tuning.plans.lookup(key),
                  {}};
  for (const Plan &plan : *plans) {
    problem.plans.push_back(plan.getName());
    bool isTuned = problem.plans.back() == problem.tuned;
    std::vector<Candidate> &candidates = problem.candidates;
    if (isTuned || !plan.needsTuning)
      candidates.insert(isTuned ? candidates.begin() : candidates.end(),
                        print(problem, plan, architecture));
  }
  return problem;
}
