#include "Traffic.h"
#include "fp8/Dialect/FP8/IR/Findings.h"

using namespace mlir;
using namespace mlir::fp8;

std::optional<int64_t> fp8::countBytes(const Collective &collective) {
  int64_t bytes = 0, ranks = collective.ranks;
  for (Value operand : collective.op->getOperands()) {
    Type element = typeOf(operand).getElementType();
    if (!typeOf(operand).hasStaticShape() || !element.isIntOrFloat())
      return std::nullopt;
    bytes += typeOf(operand).getNumElements() *
             llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
  }
  switch (collective.kind) {
  case Collective::Kind::AllGather:
    return bytes * (ranks - 1);
  case Collective::Kind::AllReduce:
    return 2 * bytes * (ranks - 1) / ranks;
  case Collective::Kind::Permute:
    return bytes;
  default:
    return bytes * (ranks - 1) / ranks;
  }
}

Transfer::Transfer(const Collective &collective, const Host &host)
    : kind(collective.kind), ranks(collective.ranks),
      meshAxes(collective.meshAxes), bytesBefore(countBytes(collective)),
      bytesAfter(bytesBefore) {
  for (Operation *op = collective.op->getParentOp();
       runs && !isa<func::FuncOp>(op); op = op->getParentOp()) {
    if (host.getKind(op) == OpKind::PerDevice)
      continue;
    auto trips =
        host.getKind(op) == OpKind::Loop ? host.getTripCount(op) : std::nullopt;
    if (!trips || llvm::MulOverflow(*runs, *trips, *runs))
      runs.reset();
  }
}

static Record describe(MLIRContext *context, const Transfer &transfer) {
  constexpr StringLiteral kinds[] = {"all_gather", "all_reduce",
                                     "reduce_scatter", "all_to_all", "permute"};
  Record entry(context);
  entry.set("kind", kinds[unsigned(transfer.kind)])
      .set("tensor", transfer.tensor)
      .set("axes", transfer.meshAxes)
      .set("ranks", transfer.ranks)
      .set("runs", transfer.runs)
      .set("converted", transfer.isConverted)
      .set("bytes_before", transfer.bytesBefore)
      .set("bytes_after", transfer.bytesAfter);
  if (!transfer.site.empty())
    entry.set("site", transfer.site);
  if (!transfer.reason.empty())
    entry.set("reason", transfer.reason);
  return entry;
}

void fp8::reportTraffic(ModuleOp module, ArrayRef<Transfer> transfers,
                        StringRef note) {
  Findings findings(module);
  for (const Transfer &transfer : transfers)
    findings.append(Findings::kTransfers,
                    describe(module.getContext(), transfer));
  if (!note.empty())
    findings.addNote(note);
}
