// func @main(%w: f32, %m: f32, %v: f32, ...) { Adam's update; return %w1, ... }
//   ->
// func @main(%w: f16, %w_inv, %m: f8E4M3FN, %m_inv, %v: bf16, %v_inv, ...) {
//   the same update on the widened values, then amax, scale and rounding
// }
// func @pack, func @unpack                 // between the two signatures

#include "Rounding.h"
#include "Signature.h"
#include "fp8/Analysis/Fragment.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_PACKOPTIMIZER
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

namespace {
/// What the options ask for.
struct Level {
  explicit Level(const ModuleOptions &options)
      : hasNarrowMoments(options.level != MSAMPLevel::O1),
        hasMaster(options.level == MSAMPLevel::O3), stage(options.zeroStage) {}

  bool hasNarrowMoments;
  /// Products read an E4M3 copy of the weight, which is then partitioned.
  bool hasMaster;
  /// From 1 moments are partitioned, from 2 gradients, and at 3 weights.
  int64_t stage;
};

class Packer {
public:
  Packer(func::FuncOp entry, const Host &host, const ModuleOptions &options,
         Partitioner partitioner);

  void add(const Parameter &parameter, const WeightUses &uses);
  /// Returns the report's `optimizer`.
  Attribute finish();

private:
  Packed plan(Carried carried, Form scaled, bool isNarrow, bool isPartitioned,
              int64_t layerAxes) const;
  void describe(const WeightUses &uses, ArrayRef<Packed> parts);
  void skipCasts(const Packed &packed, Value wide);
  void replaceUses(const Packed &packed);

  func::FuncOp entry;
  const Host &host;
  Level level;
  Partitioner partitioner;
  std::unique_ptr<HostBuilder> builder;
  HostBuilder &b;
  bool inKernels;
  /// Its tensor is the number of parameters so far.
  Seed seed = {};
  std::deque<Packed> tensors;
  SmallVector<Attribute> described;
  int64_t bytesBefore = 0, bytesAfter = 0;
};
} // namespace

Packer::Packer(func::FuncOp entry, const Host &host,
               const ModuleOptions &options, Partitioner partitioner)
    : entry(entry), host(host), level(options),
      partitioner(std::move(partitioner)),
      builder(host.makeBuilder(&entry.front().back())), b(*builder) {
  inKernels = options.target->hasKernels() && options.fuse &&
              !host.isPartitioned(&entry.front().back());
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&entry.front());
  seed.step = buildStepSeed(b, host, entry);
}

Packed Packer::plan(Carried carried, Form scaled, bool isNarrow,
                    bool isPartitioned, int64_t layerAxes) const {
  BlockArgument argument = carried.argument;
  Packed packed{carried,
                isNarrow ? scaled : Form{getElementTypeOrSelf(argument)},
                {typeOf(argument).getShape(), layerAxes}};
  packed.whole = partitioner.getWhole(argument);
  packed.part = isPartitioned ? partitioner.getPart(argument) : packed.whole;
  return packed;
}

static bool changesSignature(const Packed &packed) {
  return packed.form.isScaled ||
         (packed.part && packed.part->axes != packed.whole->axes);
}

void Packer::add(const Parameter &parameter, const WeightUses &uses) {
  // A second moment is a square, so it needs the range of bf16.
  Type e4m3 = b.getType<Float8E4M3FNType>();
  Form master{b.getF16Type(), true, true},
      first{e4m3, true, true, /*divisor=*/2},
      second{b.getBF16Type(), true, true}, codes{e4m3, true};
  ++seed.tensor;
  // A packed tree has the same arrays whatever keep-layers is.
  bool isWeight = uses.isCast || uses.isKept;
  bool hasMaster = isWeight && level.hasMaster;
  SmallVector<Packed, 4> parts{
      plan(parameter.weight, master, isWeight, hasMaster || level.stage == 3,
           uses.layerAxes),
      plan(parameter.first, first, level.hasNarrowMoments, level.stage >= 1,
           uses.layerAxes),
      plan(parameter.second, second, level.hasNarrowMoments, level.stage >= 1,
           uses.layerAxes)};
  parts.front().hasCopy = hasMaster;
  if (parameter.sum)
    parts.push_back(plan(*parameter.sum, codes, isWeight, level.stage >= 2,
                         uses.layerAxes));
  describe(uses, parts);
  if (llvm::none_of(parts, changesSignature))
    return;

  b.setLoc(parameter.weight.argument.getLoc());
  StoredValues stored;
  GradientPlacement gradient;
  if (!partitioner.axis.empty())
    gradient = {parts[0].whole,
                level.stage >= 2 ? parts[1].part : parts[0].whole};
  if (uses.isCast)
    roundGradient(b, host, parameter, uses.layerAxes, gradient, stored);
  for (Packed &packed : llvm::make_filter_range(parts, changesSignature)) {
    addArguments(packed);
    stored[packed.carried.argument] = packed.argument;
  }
  Operation *terminator = &entry.front().back();
  b.setInsertionPoint(terminator);
  Computation update = readUpdate(
      b, host, llvm::map_to_vector(parts, [](Packed &p) { return p.carried; }),
      stored);
  SmallVector<Stored> results = store(
      b, update, llvm::map_to_vector(parts, [](Packed &p) { return p.form; }),
      parts.front().layers, inKernels, seed);
  for (auto [packed, result] : llvm::zip_equal(parts, results)) {
    std::tie(packed.result, packed.resultCopy) =
        complete(b, packed, result, inKernels);
    // The old update must no longer count as a use of the weight.
    terminator->setOperand(packed.carried.result, packed.result.values);
    if (changesSignature(packed))
      tensors.push_back(packed);
  }
}

void Packer::describe(const WeightUses &uses, ArrayRef<Packed> parts) {
  constexpr StringLiteral names[] = {"weight", "first_moment", "second_moment",
                                     "gradient_sum"};
  Record parameter(b.getContext());
  parameter.set("name", getParameterName(parts.front().carried.argument))
      .set("converted", uses.isCast);
  for (auto [name, packed] : llvm::zip(names, parts)) {
    RankedTensorType type = typeOf(packed.carried.argument);
    int64_t whole =
                type.getNumElements() / partitioner.countShards(packed.whole),
            part = type.getNumElements() / partitioner.countShards(packed.part),
            scales = llvm::product_of(packed.layers.getLeading());
    bytesBefore += whole * type.getElementTypeBitWidth() / 8;
    bytesAfter += part * packed.form.element.getIntOrFloatBitWidth() / 8 +
                  packed.form.isScaled * scales * 4 +
                  packed.hasCopy * (whole + scales * 4);
    parameter.set(
        name, Record(b.getContext())
                  .set("argument", packed.carried.argument.getArgNumber())
                  .set("type", llvm::formatv("{0}", packed.form.element).str())
                  .set("scales", packed.form.isScaled * scales)
                  .set("partitioned", part < whole));
  }
  described.push_back(parameter);
}

/// A cast of the E4M3 copy with the rule that made it would change no value, so
/// it takes the copy's own codes. `wide` is a view of the dequantized copy.
void Packer::skipCasts(const Packed &packed, Value wide) {
  for (Operation *user : llvm::to_vector(wide.getUsers())) {
    if (user->getNumResults() != 1)
      continue;
    Value result = user->getResult(0);
    std::optional<View> view = host.getView(result);
    if (view &&
        (view->kind == View::Kind::Reshape ||
         (view->kind == View::Kind::Convert &&
          isa<BFloat16Type, Float32Type>(getElementTypeOrSelf(result)))))
      skipCasts(packed, result);
    auto cast = dyn_cast<QuantizeOp>(user);
    auto scale = cast ? cast.getScale().getDefiningOp<ScaleOp>() : nullptr;
    auto amax = scale ? scale.getInput().getDefiningOp<AmaxOp>() : nullptr;
    if (!amax || amax.getInput() != wide || !scale.getScale().hasOneUse() ||
        !scale.getPow2() || scale.getEpsilon() ||
        getFormat(cast.getType()) != Format::E4M3 ||
        !BlockShape::get(cast.getBlockAttr()).isPerTensor() ||
        typeOf(amax).getNumElements() !=
            typeOf(packed.argumentCopy.scaleInv).getNumElements())
      continue;
    b.setInsertionPoint(scale);
    cast.replaceAllUsesWith(
        b.reshape(packed.argumentCopy.values, cast.getType().getShape()));
    scale.getScaleInv().replaceAllUsesWith(
        b.reshape(packed.argumentCopy.scaleInv, typeOf(amax).getShape()));
  }
}

/// A use that leads only to FP8 products reads the E4M3 copy. Any other, such
/// as the lookup in a tied embedding, would gain nothing from its rounding.
void Packer::replaceUses(const Packed &packed) {
  BlockArgument argument = packed.carried.argument;
  b.setLoc(argument.getLoc());
  b.setInsertionPointToStart(&entry.front());
  if (packed.hasCopy) {
    SmallVector<OpOperand *> narrow;
    for (OpOperand &use : argument.getUses())
      if (WeightUses uses = WeightUses::find(host, argument, &use);
          uses.isCast && !uses.isReadWide)
        narrow.push_back(&use);
    Value copy = loadWhole(b, packed, packed.argumentCopy);
    for (OpOperand *use : narrow)
      use->set(copy);
    OpBuilder::InsertionGuard guard(b);
    skipCasts(packed, copy);
  }
  argument.replaceAllUsesWith(loadWhole(b, packed, packed.argument));
}

Attribute Packer::finish() {
  for (const Packed &packed : tensors)
    replaceUses(packed);
  if (!tensors.empty())
    replaceSignature(entry, host, tensors);
  removeDeadCode(entry, host);
  Record optimizer(b.getContext());
  partitioner.axis.empty() ? optimizer.set("data_axis", nullptr)
                           : optimizer.set("data_axis", partitioner.axis);
  return optimizer.set("parameters", described)
      .set("bytes_before", bytesBefore)
      .set("bytes_after", bytesAfter);
}

/// The arguments that the step returns with no gradient in them.
static DenseSet<uint64_t> findFrozen(func::FuncOp entry, const Host &host) {
  DenseSet<uint64_t> frozen;
  for (Value result : entry.front().back().getOperands())
    if (Lineage lineage(host, result);
        lineage.sources.empty() && lineage.arguments.size() == 1)
      frozen.insert(lineage.arguments.front().getArgNumber());
  return frozen;
}

/// Says where the level does less than it was asked to. `settled` has the
/// arguments that are stored narrow or frozen.
static void explainShortfalls(func::FuncOp entry, Findings &findings,
                              const DenseSet<uint64_t> &settled) {
  llvm::SetVector<StringRef> wide;
  bool isPartitioned = false;
  for (SiteOp site : entry->getParentRegion()->getOps<SiteOp>()) {
    std::optional<uint64_t> argument = site.getArgument();
    if (site.getConverted() && site.getTrained() &&
        !(argument && settled.contains(*argument)))
      wide.insert(site.getWeightName());
    isPartitioned |= site.getPartitioned();
  }
  if (isPartitioned)
    findings.addNote(
        "under automatic sharding, XLA sums gradients over devices "
        "before they are rounded. Inside shard_map, they would be "
        "sent as FP8");
  if (wide.empty())
    return;
  std::string note = llvm::formatv(
      "msamp-level does not narrow '{0}'{1}: it has a gradient, but the step "
      "does not return it as updated by Adam, element by element",
      wide.front(),
      wide.size() > 1 ? " and " + std::to_string(wide.size() - 1) + " more"
                      : "");
  emitWarning(entry.getLoc(), note);
  findings.addNote(note);
}

namespace {
struct PackOptimizer final
    : fp8::impl::WithOptions<fp8::impl::PackOptimizerBase<PackOptimizer>> {
  using WithOptions::WithOptions;

  LogicalResult checkModule(ModuleOp module, func::FuncOp entry) {
    if (options.reuseWeights)
      return emitError(entry.getLoc(),
                       "option 'reuse-weights' does not go with msamp-level in "
                       "a step that updates its weights itself");
    if (module->hasAttr(kStateLayoutAttr) || module->hasAttr(kPackingAttr))
      return emitError(entry.getLoc(),
                       "msamp-level cannot follow an earlier run of the "
                       "pipeline; give it to the first");
    if (module.lookupSymbol("pack") || module.lookupSymbol("unpack"))
      return emitError(entry.getLoc(),
                       "msamp-level adds functions named 'pack' and 'unpack', "
                       "but the module has such a symbol");
    return success();
  }

  LogicalResult pack(ModuleOp module, func::FuncOp entry) {
    Findings findings(module);
    const Host &host = *getHost();
    flattenUpdates(entry, host);
    FailureOr<SmallVector<Parameter>> parameters =
        findParameters(entry, host, options.given);
    if (failed(parameters))
      return failure();
    // The front runs the optimizer in a module of its own.
    if (parameters->empty() && module->hasAttr(kTrainingAttr))
      return success();
    if (parameters->empty() &&
        llvm::any_of(module.getOps<SiteOp>(),
                     [](SiteOp site) { return site.getTrained(); }))
      return emitError(
          entry.getLoc(),
          "msamp-level found no Adam or AdamW in the step. It must take the "
          "parameters and their moments as arguments, update each once, and "
          "return them. The update cannot be in a loop, in a branch that has "
          "a product or a loop, or under pmap, for which there is shard_map");
    if (parameters->empty()) {
      findings.addNote("the graph has no optimizer, so msamp-level only "
                       "chooses how its products are scaled");
      return success();
    }
    FailureOr<Partitioner> partitioner =
        Partitioner::get(entry, host, options, *parameters);
    if (failed(partitioner) || failed(checkModule(module, entry)))
      return failure();

    auto uses = llvm::map_to_vector(*parameters, [&](const Parameter &each) {
      return WeightUses::find(host, each.weight.argument);
    });
    Packer packer(entry, host, options, std::move(*partitioner));
    DenseSet<uint64_t> settled = findFrozen(entry, host);
    for (auto [parameter, use] : llvm::zip_equal(*parameters, uses)) {
      packer.add(parameter, use);
      if (use.isCast)
        settled.insert(parameter.weight.argument.getArgNumber());
    }
    explainShortfalls(entry, findings, settled);
    findings.set("optimizer", packer.finish());
    return success();
  }

  LogicalResult run(ModuleOp module) {
    func::FuncOp entry = getEntry();
    if (!entry)
      return failure();
    if (options.level == MSAMPLevel::None)
      return emitError(module.getLoc(), "fp8-pack-optimizer needs msamp-level");
    if (!isApplied(module))
      return emitError(module.getLoc(),
                       "the module has no report: run fp8-apply-recipe first");
    if (module->hasAttr(kPackingAttr))
      return checkModule(module, entry);
    return pack(module, entry);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
