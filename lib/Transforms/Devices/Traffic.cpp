#include "Traffic.h"
#include "fp8/Dialect/FP8/IR/StoredReport.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;
namespace json = llvm::json;

constexpr StringLiteral kKey = "communication";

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

static json::Object describe(const Transfer &transfer) {
  constexpr StringLiteral kinds[] = {"all_gather", "all_reduce",
                                     "reduce_scatter", "all_to_all", "permute"};
  json::Object entry{{"kind", kinds[unsigned(transfer.kind)]},
                     {"tensor", transfer.tensor},
                     {"axes", json::Array(transfer.meshAxes)},
                     {"ranks", transfer.ranks},
                     {"runs", transfer.runs},
                     {"converted", transfer.isConverted},
                     {"bytes_before", transfer.bytesBefore},
                     {"bytes_after", transfer.bytesAfter}};
  if (!transfer.site.empty())
    entry["site"] = transfer.site;
  if (!transfer.reason.empty())
    entry["reason"] = transfer.reason;
  return entry;
}

static void addTransfer(json::Object &report, const Transfer &transfer) {
  if (!report.getObject(kKey) ||
      !report.getObject(kKey)->getArray("collectives"))
    report[kKey] = json::Object{{"collectives", json::Array()}};
  json::Object &traffic = *report.getObject(kKey);
  traffic.getArray("collectives")->push_back(describe(transfer));
  for (auto [key, bytes] : {std::pair("bytes_before", transfer.bytesBefore),
                            std::pair("bytes_after", transfer.bytesAfter)}) {
    int64_t total = llvm::SaturatingMultiplyAdd<uint64_t>(
        bytes.value_or(0), transfer.runs.value_or(1),
        traffic.getInteger(key).value_or(0));
    traffic[key] = total;
  }
}

bool fp8::hasTraffic(ModuleOp module) {
  std::optional<json::Object> report = readReport(module);
  return report && report->get(kKey);
}

void fp8::reportTraffic(ModuleOp module, ArrayRef<Transfer> transfers,
                        StringRef note) {
  if (transfers.empty() && note.empty())
    return;
  std::optional<json::Object> report = readReport(module);
  if (!report)
    return;
  for (const Transfer &transfer : transfers)
    addTransfer(*report, transfer);
  if (json::Array *notes = report->getArray("notes"); notes && !note.empty())
    notes->push_back(note);
  storeReport(module, std::move(*report));
}
