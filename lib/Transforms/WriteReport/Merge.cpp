#include "Merge.h"
#include "fp8/Dialect/FP8/IR/Findings.h"

using namespace mlir;
using namespace mlir::fp8;
namespace json = llvm::json;

json::Array &fp8::getList(json::Object &object, StringRef key) {
  if (!object.getArray(key))
    object[key] = json::Array();
  return *object.getArray(key);
}

static void addLowering(json::Object &report, json::Object lowering) {
  json::Array &gemms = getList(report, "gemms");
  auto index = size_t(lowering.getInteger("gemm").value_or(-1));
  lowering.erase("gemm");
  if (json::Object *gemm =
          index < gemms.size() ? gemms[index].getAsObject() : nullptr)
    for (auto &[field, value] : lowering)
      (*gemm)[field] = std::move(value);
}

static void addTransfer(json::Object &report, json::Object transfer) {
  if (!report.getObject("communication"))
    report["communication"] = json::Object();
  json::Object &traffic = *report.getObject("communication");
  for (StringRef key : {"bytes_before", "bytes_after"}) {
    auto total = int64_t(llvm::SaturatingMultiplyAdd<uint64_t>(
        transfer.getInteger(key).value_or(0),
        transfer.getInteger("runs").value_or(1),
        traffic.getInteger(key).value_or(0)));
    traffic[key] = total;
  }
  getList(traffic, "collectives").push_back(std::move(transfer));
}

void fp8::mergeFindings(json::Object &report, DictionaryAttr findings) {
  json::Object parts = std::move(*toJSON(findings).getAsObject());
  auto take = [&](StringRef key) {
    json::Array items = std::move(getList(parts, key));
    parts.erase(key);
    return items;
  };
  json::Array notes = take(Findings::kNotes),
              lowerings = take(Findings::kLowerings),
              transfers = take(Findings::kTransfers);
  for (auto &[name, part] : parts)
    report[name] = std::move(part);
  report["version"] = 1;
  json::Array &all = getList(report, "notes");
  all.insert(all.end(), notes.begin(), notes.end());
  for (json::Value &lowering : lowerings)
    if (json::Object *fields = lowering.getAsObject())
      addLowering(report, std::move(*fields));
  for (json::Value &transfer : transfers)
    if (json::Object *fields = transfer.getAsObject())
      addTransfer(report, std::move(*fields));
}
