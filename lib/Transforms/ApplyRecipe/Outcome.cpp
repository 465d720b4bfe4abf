#include "Outcome.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Groups.h"
#include "mlir/IR/Remarks.h"

using namespace mlir;
using namespace mlir::fp8;

/// In the form of a recipe file.
static Record describe(MLIRContext *context, const Options &options) {
  Record described(context);
  for (const auto &[name, text] : options) {
    switch (cantFail(findOption(name)).kind) {
    case OptionKind::Switch:
      described.set(name, options.getSwitch(name));
      break;
    case OptionKind::Integer:
      described.set(name, options.getInteger(name, 0));
      break;
    case OptionKind::Number:
      described.set(name, FloatAttr::get(Float64Type::get(context),
                                         APFloat(APFloat::IEEEdouble(), text)));
      break;
    case OptionKind::Choices:
    case OptionKind::List:
      described.set(name, options.getList(name));
      break;
    case OptionKind::Layers:
      // Their order counts, and a JSON object has none.
      described.set(name, llvm::map_to_vector(
                              options.getLayers(),
                              [&](const Options::Layer &layer) -> Attribute {
                                return Record(context).set(
                                    layer.pattern,
                                    describe(context, layer.options));
                              }));
      break;
    default:
      described.set(name, text);
    }
  }
  return described;
}

/// Batch, M, N and K, where the operands are [M, K] and [N, K].
static SmallVector<std::optional<int64_t>> getShape(const Contraction &dot) {
  SmallVector<std::optional<int64_t>> shape;
  for (int64_t size : {getSize(dot.getType(0), dot.batch[0]),
                       getSize(dot.getType(0), dot.getFree(0)),
                       getSize(dot.getType(1), dot.getFree(1)),
                       getSize(dot.getType(0), dot.contracted[0])})
    shape.push_back(ShapedType::isDynamic(size) ? std::nullopt
                                                : std::optional(size));
  return shape;
}

static SmallVector<Format, 2> getFormats(const Product &product,
                                         const Decision &decision) {
  SmallVector<Format, 2> formats;
  for (TensorRole role : product.tensors) {
    const TensorRecipe &tensor = decision.recipe->get(getGemm(product), role);
    if (role == TensorRole::Weight && decision.stored)
      formats.push_back(
          getFormat(decision.stored->op->getOperand(0).getType()));
    else if (!tensor.isWide || product.site->isAttention())
      formats.push_back(tensor.format);
  }
  return formats;
}

/// An entry of the report's `gemms`.
static Record describe(const Product &product, const Selection &selection,
                       const Host &host) {
  MLIRContext *context = product.dot.op->getContext();
  const Decision &decision = selection[product];
  Record gemm(context);
  product.site ? gemm.set("site", product.site->getName())
               : gemm.set("site", nullptr);
  gemm.set("role", stringifyRole(product.role))
      .set("recomputed", product.recomputed)
      .set("runs", product.runs)
      .set("converted", decision.isConverted());
  if (product.dot.unsupported.empty())
    gemm.set("shape", getShape(product.dot));
  if (product.dot.groups)
    gemm.set("groups", product.dot.getBatchSize());
  if (!product.slices.empty())
    gemm.set("slices", countSlices(product.slices));
  if (decision.recipe &&
      !llvm::equal(decision.recipe->resolved, selection.outermost->resolved))
    gemm.set("recipe", describe(context, decision.recipe->resolved));
  if (!decision.isConverted())
    return gemm.set("reason", decision.reason);

  const Recipe &recipe = *decision.recipe;
  SmallVector<Format, 2> formats = getFormats(product, decision);
  gemm.set("formats", llvm::map_range(formats, stringifyFormat))
      .set("split_accumulator", recipe.splitsAccumulator(getGemm(product)));
  if (std::optional<Gpu> gpu = selection.options.gpu;
      llvm::any_of(formats, [](Format f) { return !getInfo(f).isNative(); }) ||
      (gpu && recipe.isEmulatedOn(*gpu)))
    gemm.set("emulated", true);
  if (decision.stored)
    gemm.set("stored", true);
  if (!decision.keptSlices.empty())
    gemm.set("kept_slices", decision.keptSlices.set_bits());
  if (host.isPartitioned(product.dot.op))
    gemm.set("partitioned", true);
  return gemm;
}

/// The layers, or slices of them, whose forward product is in high precision.
static SmallVector<std::string> listWideLayers(const Sites &sites,
                                               const Selection &selection) {
  SmallVector<std::string> names;
  for (const Site &site : sites.sites) {
    if (site.products.empty() || site.isAttention())
      continue;
    const Decision &decision = selection[site.getFirst()];
    if (!decision.isConverted() &&
        (!decision.calibrates || decision.isKeptKind))
      names.push_back(site.getName());
    else
      for (unsigned slice : decision.keptSlices.set_bits())
        names.push_back(site.getName(slice));
  }
  return names;
}

static void beginReport(ModuleOp module, const Host &host,
                        const Entries &entries) {
  MLIRContext *context = module.getContext();
  module->setAttr(kFindingsAttr, DictionaryAttr::get(context));
  Findings findings(module);
  SmallVector<Attribute> gemms;
  llvm::SmallSetVector<StringRef, 2> emulated;
  bool isAmaxGlobal = false;
  SmallVector<std::string> ungrouped;
  SmallVector<std::string> wide;
  for (const auto &[function, sites, selection] : entries) {
    for (const Product &product : sites.products) {
      Record gemm = describe(product, selection, host);
      if (entries.size() > 1)
        gemm.set("entry", SymbolTable::getSymbolName(function).getValue());
      if (isRaggedProduct(product.dot.op))
        ungrouped.push_back(std::to_string(gemms.size()));
      gemms.push_back(gemm);
      if (const Decision &decision = selection[product];
          decision.isConverted()) {
        for (Format format : getFormats(product, decision))
          if (!getInfo(format).isNative())
            emulated.insert(stringifyFormat(format));
        isAmaxGlobal |= host.isPartitioned(product.dot.op);
      }
    }
    bool isFirst = wide.empty();
    for (std::string &name : listWideLayers(sites, selection))
      if (isFirst || !llvm::is_contained(wide, name))
        wide.push_back(std::move(name));
  }
  const Selection &selection = entries.front().selection;
  findings.set("gemms", toAttr(context, gemms));
  findings.set(
      "recipe",
      describe(context, selection.options.given.only(OptionGroup::Module)
                            .overriddenBy(selection.outermost->resolved)));
  if (!wide.empty())
    findings.set("wide", toAttr(context, wide));
  for (StringRef format : emulated)
    findings.addNote("the format " + format.str() +
                     " is emulated: it is stored in one byte, and widened "
                     "inside each product");
  if (!ungrouped.empty())
    findings.addNote("a ragged_dot is not grouped, so each expert may multiply "
                     "all tokens: see gemms " +
                     llvm::join(ungrouped, ", "));
  if (isAmaxGlobal)
    findings.addNote("under automatic sharding, each amax covers the whole "
                     "tensor, on all devices");
}

static void warnIfNothingConverted(const Entries &entries) {
  // The reasons of weights' products say more than those of the others.
  llvm::MapVector<StringRef, int64_t> reasons[2];
  for (const auto &[function, sites, selection] : entries) {
    for (const Product &product : sites.products) {
      const Decision &decision = selection[product];
      if (decision.isConverted() ||
          (decision.calibrates && !decision.isKeptKind))
        return;
      ++reasons[product.role >= Role::Activation][decision.reason];
    }
    if (function
            ->walk([](Operation *op) {
              return isa_and_present<FP8Dialect>(op->getDialect()) &&
                             !isa<ExpansionOp, SliceOp, GroupedOp>(op)
                         ? WalkResult::interrupt()
                         : WalkResult::advance();
            })
            .wasInterrupted())
      return;
  }
  auto counts = reasons[reasons[0].empty()].takeVector();
  llvm::sort(counts, [](auto a, auto b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  InFlightDiagnostic warning = emitWarning(entries.front().function->getLoc(),
                                           "nothing was converted to FP8: ");
  if (counts.empty())
    warning << "the graph has no matrix product";
  llvm::interleave(
      ArrayRef(counts).take_front(3),
      [&](auto count) {
        warning << "for " << count.second
                << (count.second == 1 ? " product, " : " products, ")
                << count.first;
      },
      [&] { warning << "; "; });
}

static void remarkOn(const Product &product, const Decision &decision) {
  Location loc = product.dot.op->getLoc();
  StringRef role = stringifyRole(product.role);
  std::string name = product.site ? product.site->getName() : role.str();
  auto about = remark::RemarkOpts::name(name).category("fp8").subCategory(role);
  if (decision.isConverted())
    remark::passed(loc, about) << "converted";
  else
    remark::missed(loc, about) << remark::reason("{0}", decision.reason);
}

static void recordOnSites(const Host &host, const Sites &sites,
                          const Selection &selection) {
  for (const Product &product : sites.products) {
    bool isConverted = selection[product].isConverted();
    remarkOn(product, selection[product]);
    if (product.role == Role::Fprop && isConverted)
      product.site->op.setConverted(true);
    if (product.role == Role::Wgrad && product.site) {
      product.site->op.setTrained(true);
      product.site->op.setPartitioned(isConverted &&
                                      host.isPartitioned(product.dot.op));
    }
  }
}

void fp8::recordOutcome(ModuleOp module, const Host &host,
                        const Entries &entries) {
  for (const EntrySites &entry : entries)
    recordOnSites(host, entry.sites, entry.selection);
  warnIfNothingConverted(entries);
  beginReport(module, host, entries);
}
