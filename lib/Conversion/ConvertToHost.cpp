// %codes = fp8.launch "cast_1f"(%x, %scale)
// %amax = fp8.amax %y
//   ->
// %codes = call @fp8_cast_1f(%x, %scale)   // which calls the runtime
// %amax = the host's own abs and maximum

#include "Libraries.h"
#include "Portable.h"
#include "fp8/Conversion/Passes.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Host/Names.h"
#include "fp8/Support/Json.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_CONVERTTOHOST
#include "fp8/Conversion/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

/// Of an axis of an image; null if it needs a size that is not `known`.
static Size findLength(HostBuilder &b, ArrayRef<int64_t> axis,
                       const DenseMap<int64_t, Size> &known) {
  Size size = known.lookup(axis[0]);
  if (!size)
    return nullptr;
  if (axis.size() == 2)
    return axis[1] ? b.divideCeil(size, axis[1]) : b.getIndexAttr(1);
  Size given = known.lookup(axis[3]);
  std::optional<int64_t> groups =
      given ? getConstantIntValue(given) : std::nullopt;
  if (!groups)
    return nullptr;
  return b.multiply({axis[1] ? b.divideAndAdd(size, axis[1], *groups + 1)
                             : b.getIndexAttr(*groups + 1),
                     b.getIndexAttr(axis[2])});
}

/// The sizes of the results of a launch, or none if they are all static. The
/// image says how each follows from the operands.
static FailureOr<SmallVector<Sizes>> getResultSizes(HostBuilder &b,
                                                    LaunchOp op) {
  SmallVector<Sizes> results;
  if (llvm::all_of(op.getResultTypes(), [](Type type) {
        return cast<ShapedType>(type).hasStaticShape();
      }))
    return results;

  auto image = llvm::expectedToOptional(parseJSON(op.getImage()));
  const llvm::json::Object *fields = image ? image->getAsObject() : nullptr;
  const llvm::json::Array *buffers =
      fields ? fields->getArray("buffers") : nullptr;
  if (!buffers || buffers->size() != op->getNumOperands() + op.getNumResults())
    return failure();
  DenseMap<int64_t, Size> known;
  for (auto [index, buffer] : llvm::enumerate(*buffers)) {
    std::vector<std::vector<int64_t>> shape;
    llvm::json::Path::Root root;
    llvm::json::ObjectMapper mapper(buffer, root);
    if (!mapper || !mapper.map("shape", shape) ||
        llvm::any_of(shape, [](auto &axis) {
          return (axis.size() != 2 && axis.size() != 4) || axis[1] < 0;
        }))
      return failure();
    if (index < op->getNumOperands()) {
      std::vector<int64_t> parts{0, 1};
      if (!mapper.mapOptional("parts", parts) || parts.size() != 2 ||
          parts[1] < 1)
        return failure();
      Sizes sizes = b.getSizes(op->getOperand(index));
      for (int64_t i : llvm::seq<int64_t>(std::min(shape.size(), sizes.size())))
        if (shape[i].size() == 2 && shape[i][1] == 1)
          known.try_emplace(
              shape[i][0],
              b.divideCeil(sizes[i], i == parts[0] ? parts[1] : 1));
      continue;
    }
    Sizes &sizes = results.emplace_back();
    for (const std::vector<int64_t> &axis : shape) {
      if (!sizes.emplace_back(findLength(b, axis, known)))
        return failure();
    }
    int64_t pad = buffer.getAsObject()->getInteger("pad").value_or(1);
    if (pad > 1 && !sizes.empty())
      sizes.back() =
          b.multiply({b.divideCeil(sizes.back(), pad), b.getIndexAttr(pad)});
  }
  return results;
}

namespace {
class Converter {
public:
  Converter(ModuleOp module, const Host &host, const ModuleOptions &options)
      : host(host), symbols(module), findings(module), gpu(options.gpu),
        isTorch(options.library == "torch") {}

  LogicalResult convert(Operation *op) {
    if (isa<SiteOp>(op)) {
      symbols.erase(op);
      return success();
    }
    if (isa<SliceOp, ExpansionOp, GroupedOp>(op))
      return op->emitOpError("is still unread: run fp8-apply-recipe first");
    if (isa<ReadScaleOp, RecordAmaxOp>(op))
      return op->emitOpError("has no state yet: run fp8-thread-state first");
    if (isa<ObserveOp>(op))
      return op->emitOpError("has no result yet: run fp8-record-stats first");
    if (isa<KernelOp, YieldOp>(op))
      return op->emitOpError("has no code yet: run fp8-compile-kernels first");

    std::unique_ptr<HostBuilder> b = host.makeBuilder(op);
    if (gpu && !gpu->hasFp8())
      b->emulateCasts();
    if (auto launch = dyn_cast<LaunchOp>(op)) {
      FailureOr<SmallVector<Sizes>> sizes = getResultSizes(*b, launch);
      if (failed(sizes))
        return op->emitOpError("has an image that does not fit its operands");
      // Shapes are refined one caller at a time, so those calls stay apart.
      op->replaceAllUsesWith(sizes->empty() ? callLauncher(*b, launch)
                                            : b->launch(launch, *sizes));
    } else if (isa<arith::ConstantOp>(op)) {
      op->getResult(0).replaceAllUsesWith(
          b->constant(host.getConstant(op->getResult(0))));
    } else {
      op->replaceAllUsesWith(buildPortable(*b, op, chooseProducts(op)));
    }
    op->erase();
    return success();
  }

private:
  /// Also tells the report of a product that a GPU runs with no FP8.
  Products chooseProducts(Operation *op) {
    auto dot = dyn_cast<DotOp>(op);
    if (!gpu || !dot || dot.hasWideLhs())
      return Products::Exact;
    if (!isTorch && !dot.getGroups() && hasLibraryFormats(dot, *gpu) &&
        BlockShape::get(dot.getLhsBlockAttr()).cols == BlockShape::kWhole)
      return Products::Exact;
    while (std::optional<int64_t> gemm = takeGemmMark(dot))
      findings.setOfGemm(gemm, "emulated", true);
    return Products::Narrow;
  }

  /// An image is large, so the module holds it once for each list of types.
  ValueRange callLauncher(HostBuilder &b, LaunchOp op) {
    FunctionType type =
        b.getFunctionType(op.getOperandTypes(), op.getResultTypes());
    func::FuncOp &launcher = launchers[{op->getAttrDictionary(), type}];
    if (!launcher) {
      launcher = func::FuncOp::create(b.getUnknownLoc(),
                                      ("fp8_" + op.getEntry()).str(), type);
      launcher.setPrivate();
      symbols.insert(launcher);
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToStart(launcher.addEntryBlock());
      auto inner = cast<LaunchOp>(b.clone(*op));
      inner->setOperands(launcher.getArguments());
      func::ReturnOp::create(b, b.launch(inner, {}));
      inner.erase();
    }
    return func::CallOp::create(b, launcher, op.getInputs()).getResults();
  }

  const Host &host;
  SymbolTable symbols;
  Findings findings;
  std::optional<Gpu> gpu;
  bool isTorch;
  DenseMap<std::pair<Attribute, Type>, func::FuncOp> launchers;
};

struct ConvertToHost final
    : fp8::impl::WithOptions<fp8::impl::ConvertToHostBase<ConvertToHost>> {
  using WithOptions::WithOptions;

  void runOnOperation() override {
    const Host *host = getHost();
    if (!host)
      return;
    SmallVector<Operation *> ops;
    getOperation().walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (StringRef mark :
           {RecipeAttr::kAttrName, UseAttr::kAttrName, TransferAttr::kAttrName,
            kGradientsAttr, kSelectionAttr})
        op->removeDiscardableAttr(mark);
      if (isa_and_present<FP8Dialect>(op->getDialect()) ||
          (isa<arith::ConstantOp>(op) && !op->hasAttr(kNameAttr) &&
           isa<RankedTensorType>(op->getResultTypes()[0]) &&
           isa<DenseElementsAttr>(cast<arith::ConstantOp>(op).getValue())))
        ops.push_back(op);
    });
    Converter converter(getOperation(), *host, options);
    for (Operation *op : ops)
      if (failed(converter.convert(op)))
        return signalPassFailure();
    // A builder may make a broadcast or a size, and then find a way around it.
    getOperation().walk<WalkOrder::PostOrder, ReverseIterator>(
        [](Operation *op) {
          takeGemmMark(op);
          if (isOpTriviallyDead(op))
            op->erase();
        });
  }
};
} // namespace
