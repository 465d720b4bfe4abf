// %whole = stablehlo.all_gather %shard {fp8.transfer = <@s0, weight>}
// %codes = fp8.quantize %whole, %scale
//   ->
// %part = fp8.quantize %shard, %scale
// %codes = stablehlo.all_gather %part

#include "Link.h"
#include "fp8/Support/System.h"
#include "fp8/Transforms/Passes.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_NARROWCOLLECTIVES
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;
using Kind = Collective::Kind;

/// Whether the result has the operand's shape, but for the axis that it names.
static bool isConsistent(const Collective &collective) {
  Operation *op = collective.op;
  if (op->getNumOperands() != 1 || op->getNumResults() != 1)
    return false;
  Type small = op->getOperand(0).getType(), large = op->getResult(0).getType();
  if (collective.kind == Kind::AllReduce)
    return small == large;
  if (collective.kind == Kind::ReduceScatter)
    std::swap(small, large);
  auto type = dyn_cast<RankedTensorType>(small);
  if (!type || collective.axis < 0 || collective.axis >= type.getRank())
    return false;
  Axes shape(type.getShape());
  shape[collective.axis] *= collective.ranks;
  return type.clone(shape) == large;
}

static llvm::Expected<Value> narrow(Link &link, const Host &host,
                                    int64_t layerAxes) {
  const Collective &collective = link.original;
  if (collective.ranks == 1)
    return makeError("its group has one device");
  if (countBytes(collective).value_or(0) == 0)
    return makeError("it is empty, or has a symbolic size");
  if (!isConsistent(collective) ||
      !isa<Float32Type, BFloat16Type, Float16Type>(
          getElementTypeOrSelf(collective.op->getOperand(0))))
    return makeError("it does not send one tensor of f32, bf16 or f16");
  if (collective.kind == Kind::AllGather)
    return gatherAsCodes(link, host);
  return sumAsCodes(link, layerAxes);
}

namespace {
struct NarrowCollectives final
    : fp8::impl::WithOptions<
          fp8::impl::NarrowCollectivesBase<NarrowCollectives>> {
  using WithOptions::WithOptions;

  Transfer rewrite(const Collective &collective, const Host &host,
                   const SymbolTable &symbols) {
    Operation *op = collective.op;
    Transfer transfer(collective, host);
    bool isGather = collective.kind == Kind::AllGather;
    auto mark = dyn_cast_if_present<TransferAttr>(
        op->removeAttr(TransferAttr::kAttrName));
    SiteOp site =
        mark ? symbols.lookup<SiteOp>(mark.getSite().getAttr()) : nullptr;
    if (!site || (!isGather && !collective.isSum))
      return transfer;
    transfer.site = site.getBase();
    transfer.tensor = isGather ? "weight" : "gradient";
    if (isGather
            ? !options.paramGather.value_or(options.level == MSAMPLevel::O3)
            : options.level == MSAMPLevel::None) {
      transfer.reason =
          isGather ? "param-gather is off" : "msamp-level is not set";
      return transfer;
    }

    std::unique_ptr<HostBuilder> b = host.makeBuilder(op);
    Link link(collective, *Collectives::get(host), *b);
    llvm::Expected<Value> result = narrow(link, host, mark.getLayerAxes());
    if (!result) {
      transfer.reason = toString(result.takeError());
      return transfer;
    }
    op->getResult(0).replaceAllUsesWith(*result);
    op->erase();
    transfer.isConverted = true;
    transfer.bytesAfter = link.bytes;
    return transfer;
  }

  /// Empty unless param-gather was asked for in vain.
  std::string explainIdleGather(ArrayRef<Transfer> transfers) {
    if (options.paramGather != true)
      return "";
    std::string reason = "the graph has no all-gather of a weight; only "
                         "shard_map makes one explicit";
    for (const Transfer &transfer : llvm::reverse(transfers)) {
      if (transfer.tensor != "weight")
        continue;
      if (transfer.isConverted)
        return "";
      reason = "for '" + transfer.site + "', " + transfer.reason;
    }
    return "param-gather changes nothing: " + reason;
  }

  void runOnOperation() override {
    auto entries = getEntries();
    if (entries.empty())
      return;
    const Host &host = *getHost();
    SmallVector<Collective> found;
    if (const Collectives *collectives = Collectives::get(host))
      for (func::FuncOp entry : entries)
        entry.walk([&](Operation *op) {
          if (std::optional<Collective> collective = collectives->read(op))
            found.push_back(*collective);
        });
    // The output of target=dialect may come by again.
    if (!found.empty() && getOperation()->hasAttr(kReportAttr))
      return;

    // From the last, so that a cast moves above each of a chain of gathers.
    SymbolTable symbols(getOperation());
    SmallVector<Transfer> transfers;
    for (const Collective &collective : llvm::reverse(found))
      transfers.push_back(rewrite(collective, host, symbols));
    std::reverse(transfers.begin(), transfers.end());
    if (llvm::any_of(transfers, [](auto &each) { return each.isConverted; }))
      for (func::FuncOp entry : entries)
        removeDeadCode(entry, host);

    std::string note = explainIdleGather(transfers);
    if (!note.empty())
      emitWarning(entries.front().getLoc(), note);
    reportTraffic(getOperation(), transfers, note);
  }
};
} // namespace
