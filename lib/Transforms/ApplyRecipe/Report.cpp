#include "Report.h"
#include "Cost.h"
#include "mlir/IR/Remarks.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::fp8;
namespace json = llvm::json;

static std::string asText(StringRef text) {
  return json::isUTF8(text) ? text.str() : json::fixUTF8(text);
}

/// In the form of a recipe file.
static json::Object describe(const Options &options) {
  json::Object described;
  for (const auto &[name, text] : options) {
    json::Value value = asText(text);
    switch (cantFail(findOption(name)).kind) {
    case OptionKind::Switch:
      value = options.getSwitch(name);
      break;
    case OptionKind::Integer:
      value = options.getInteger(name, 0);
      break;
    case OptionKind::Number:
      value = APFloat(APFloat::IEEEdouble(), text).convertToDouble();
      break;
    case OptionKind::Choices:
    case OptionKind::List:
      value = json::Array(llvm::map_to_vector(options.getList(name), asText));
      break;
    default:
      break;
    }
    described[std::string(name)] = std::move(value);
  }
  return described;
}

/// Batch, M, N and K, where the operands are [M, K] and [N, K].
static json::Array describeShape(const Contraction &dot) {
  json::Array shape;
  for (int64_t size : {getSize(dot.getType(0), dot.batch[0]),
                       getSize(dot.getType(0), dot.getFree(0)),
                       getSize(dot.getType(1), dot.getFree(1)),
                       getSize(dot.getType(0), dot.contracted[0])})
    shape.push_back(ShapedType::isDynamic(size) ? json::Value(nullptr) : size);
  return shape;
}

static void describeConversion(json::Object &gemm, const Product &product,
                               const Decision &decision) {
  json::Array formats;
  for (TensorRole role : product.tensors) {
    Format format = (*decision.recipe)[role].format;
    formats.push_back(stringifyFormat(format));
    // No target has instructions for it: it is widened inside the product.
    if (format == Format::HiF8)
      gemm["emulated"] = true;
  }
  gemm["formats"] = std::move(formats);
  gemm["split_accumulator"] =
      decision.recipe->splitsAccumulator(getGemm(product));
  if (!decision.keptSlices.empty())
    gemm["kept_slices"] = json::Array(decision.keptSlices.set_bits());
}

/// The layers, or slices of them, whose forward product is in high precision.
static json::Array listWideLayers(const Sites &sites,
                                  const Selection &selection) {
  json::Array names;
  for (const Site &site : sites.sites) {
    if (site.products.empty() || site.isAttention)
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

std::string fp8::buildReport(const Sites &sites, const Selection &selection,
                             const Host &host, const Options &options) {
  json::Array gemms, notes;
  bool hasHiF8 = false, isAmaxGlobal = false;
  for (const Product &product : sites.products) {
    const Decision &decision = selection[product];
    json::Object gemm{
        {"site", product.site ? json::Value(product.site->getName()) : nullptr},
        {"role", stringifyRole(product.role)},
        {"recomputed", product.recomputed},
        {"runs", product.runs},
        {"converted", decision.isConverted()}};
    if (product.dot.unsupported.empty())
      gemm["shape"] = describeShape(product.dot);
    if (!product.slices.empty())
      gemm["slices"] = countSlices(product.slices);
    if (decision.recipe &&
        decision.recipe->resolved.str() != selection.outermost->resolved.str())
      gemm["recipe"] = describe(decision.recipe->resolved);
    if (!decision.isConverted()) {
      gemm["reason"] = decision.reason;
    } else {
      describeConversion(gemm, product, decision);
      hasHiF8 |= gemm.get("emulated") != nullptr;
      if (std::optional<Gpu> gpu = Gpu::get(options);
          gpu && isEmulated(*decision.recipe, *gpu))
        gemm["emulated"] = true;
      if (host.isPartitioned(product.dot.op))
        gemm["partitioned"] = isAmaxGlobal = true;
    }
    gemms.push_back(std::move(gemm));
  }
  if (hasHiF8)
    notes.push_back("HiF8 is emulated: it is stored in one byte, and widened "
                    "inside each product");
  if (isAmaxGlobal)
    notes.push_back("under automatic sharding, each amax covers the whole "
                    "tensor, on all devices");
  Options all = options.only(OptionGroup::Module)
                    .overriddenBy(selection.outermost->resolved);
  json::Object report{{"version", 1},
                      {"recipe", describe(all)},
                      {"gemms", std::move(gemms)},
                      {"notes", std::move(notes)}};
  if (json::Array wide = listWideLayers(sites, selection); !wide.empty())
    report["wide"] = std::move(wide);
  return llvm::formatv("{0}", json::Value(std::move(report)));
}

static void warnIfNothingConverted(const Sites &sites,
                                   const Selection &selection,
                                   func::FuncOp entry) {
  // The reasons of weights' products say more than those of the others.
  llvm::MapVector<StringRef, int64_t> reasons[2];
  for (const Product &product : sites.products) {
    const Decision &decision = selection[product];
    if (decision.isConverted() || (decision.calibrates && !decision.isKeptKind))
      return;
    ++reasons[product.role >= Role::Activation][decision.reason];
  }
  if (entry
          .walk([](Operation *op) {
            return isa_and_present<FP8Dialect>(op->getDialect())
                       ? WalkResult::interrupt()
                       : WalkResult::advance();
          })
          .wasInterrupted())
    return;
  auto counts = reasons[reasons[0].empty()].takeVector();
  llvm::sort(counts, [](auto a, auto b) {
    return std::tie(b.second, a.first) < std::tie(a.second, b.first);
  });
  InFlightDiagnostic warning =
      emitWarning(entry.getLoc(), "nothing was converted to FP8: ");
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

LogicalResult fp8::diagnose(const Sites &sites, const Selection &selection,
                            func::FuncOp entry, const Options &options) {
  bool isRefused = false;
  for (const Product &product : sites.products) {
    const Decision &decision = selection[product];
    Location loc = product.dot.op->getLoc();
    StringRef role = stringifyRole(product.role);
    std::string name = product.site ? product.site->getName() : role.str();
    auto about =
        remark::RemarkOpts::name(name).category("fp8").subCategory(role);
    if (decision.isConverted()) {
      remark::passed(loc, about) << "converted";
      continue;
    }
    remark::missed(loc, about) << remark::reason("{0}", decision.reason);
    if (options.getSwitch("strict") && product.site && !decision.isWanted) {
      emitError(loc) << "strict is on, but the " << role << " of '" << name
                     << "' stays in high precision: " << decision.reason
                     << ". Name it in exclude to allow that";
      isRefused = true;
    }
  }
  if (!isRefused)
    warnIfNothingConverted(sites, selection, entry);
  return failure(isRefused);
}
