// %y = call @layer(%x, %w) {fp8.recipe = #r}    // or a composite of @layer
//   ->
// %y = stablehlo.dot_general %x, %w {fp8.recipe = #r}

#include "fp8/Host/Names.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::fp8 {
#define GEN_PASS_DEF_INLINECALLS
#include "fp8/Transforms/Passes.h.inc"
} // namespace mlir::fp8

using namespace mlir;
using namespace mlir::fp8;

// A model of 1000 unrolled layers has about a million ops. Calls that each make
// two more would reach any number.
constexpr uint64_t kMaxOps = 20'000'000;
constexpr size_t kMaxDepth = 500;

namespace {
/// MLIR's inliner needs an interface that a stand-in dialect's ops lack.
class Inliner {
public:
  Inliner(ModuleOp module, const Host &host) : host(host), symbols(module) {}

  struct Extent {
    uint64_t ops = 0;
    /// The calls and regions around its innermost op.
    size_t depth = 0;
    bool hasProduct = false;
  };

  /// What `function`, which is called at `depth`, will have once its calls are
  /// inlined. Fails if that is past a limit.
  FailureOr<Extent> measure(func::FuncOp function, size_t depth = 0) {
    if (auto known = extents.find(function); known != extents.end())
      return known->second;
    if (!open.insert(function).second)
      return emitError(function.getLoc())
             << "expected calls never to recur, but '" << function.getName()
             << "' does not end";
    Extent extent;
    if (failed(add(function, depth, extent)))
      return failure();
    open.erase(function);
    extent.depth -= depth;
    return extents[function] = extent;
  }

  void inlineAllIn(Operation *root) {
    SmallVector<Operation *> calls;
    root->walk([&](Operation *op) {
      // A later compiler may have a kernel for a composite, so most stay.
      if (func::FuncOp callee = getCallee(op);
          callee && (isa<func::CallOp>(op) || extents.at(callee).hasProduct))
        calls.push_back(op);
    });
    for (Operation *call : calls)
      inlineCall(call);
  }

  void eraseUnusedFunctions() {
    auto functions =
        llvm::to_vector(symbols.getOp()->getRegion(0).getOps<func::FuncOp>());
    llvm::SetVector<Operation *> used;
    for (Operation &op : symbols.getOp()->getRegion(0).getOps())
      if (auto function = dyn_cast<func::FuncOp>(op);
          !function || !function.isPrivate() || function.getName() == "main")
        used.insert(&op);
    for (size_t i = 0; i < used.size(); ++i)
      walkUsedSymbols(used[i], [&](StringAttr name) {
        if (Operation *symbol = symbols.lookup(name))
          used.insert(symbol);
      });
    for (func::FuncOp function : functions)
      if (!used.contains(function))
        symbols.erase(function);
  }

private:
  LogicalResult add(Operation *op, size_t depth, Extent &total) {
    FailureOr<Extent> own = Extent{1, 0, host.getContraction(op).has_value()};
    if (func::FuncOp callee = getCallee(op); callee && depth <= kMaxDepth)
      own = measure(callee, depth);
    if (failed(own))
      return failure();
    total.hasProduct |= own->hasProduct;
    if ((total.ops += own->ops) > kMaxOps)
      return emitError(op->getLoc())
             << "expected at most " << kMaxOps << " ops once calls are inlined";
    if ((total.depth = std::max(total.depth, depth + own->depth)) > kMaxDepth)
      return emitError(op->getLoc())
             << "expected calls and regions to nest at most " << kMaxDepth
             << " deep";
    for (Region &region : op->getRegions())
      for (Operation &inner : region.getOps())
        if (failed(add(&inner, depth + 1, total)))
          return failure();
    return success();
  }

  func::FuncOp getCallee(Operation *op) {
    FlatSymbolRefAttr name = host.getInlinable(op);
    auto callee = name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
    // Nothing has verified a composite.
    return callee && callee.getBody().hasOneBlock() &&
                   llvm::equal(op->getOperandTypes(),
                               callee.getArgumentTypes()) &&
                   llvm::equal(op->getResultTypes(), callee.getResultTypes()) &&
                   isa<func::ReturnOp>(callee.front().back())
               ? callee
               : nullptr;
  }

  void inlineCall(Operation *call) {
    func::FuncOp callee = getCallee(call);
    Options scope;
    for (Operation *op : {call, callee.getOperation()})
      if (auto recipe = op->getAttrOfType<RecipeAttr>(RecipeAttr::kAttrName))
        scope = scope.overriddenBy(recipe.getOptions());

    IRMapping mapping;
    mapping.map(callee.getArguments(), call->getOperands());
    // With symbolic shapes, JAX wraps the function that has the names.
    for (auto [inner, outer] :
         llvm::zip_equal(callee.getArguments(), call->getOperands()))
      if (isa<BlockArgument>(outer) && isa<func::FuncOp>(call->getParentOp()) &&
          callee.getName().starts_with("_wrapped_jax_export_main") &&
          isa<NameLoc>(inner.getLoc()))
        outer.setLoc(inner.getLoc());

    OpBuilder b(call);
    SmallVector<Operation *> copies;
    for (Operation &op : callee.front().without_terminator()) {
      Operation *copy = copies.emplace_back(b.clone(op, mapping));
      if (!isa<UnknownLoc>(call->getLoc()))
        copy->walk([&](Operation *inner) {
          inner->setLoc(CallSiteLoc::get(inner->getLoc(), call->getLoc()));
        });
      if (takesRecipe(&op, host))
        inheritRecipe(copy, scope);
    }
    call->replaceAllUsesWith(llvm::map_to_vector(
        callee.front().back().getOperands(),
        [&](Value value) { return mapping.lookup(value); }));
    call->erase();
    for (Operation *copy : copies)
      inlineAllIn(copy);
  }

  const Host &host;
  SymbolTable symbols;
  DenseMap<Operation *, Extent> extents;
  DenseSet<Operation *> open;
};

struct InlineCalls final
    : fp8::impl::WithHost<fp8::impl::InlineCallsBase<InlineCalls>> {
  void runOnOperation() override {
    const Host *host = getHost();
    if (!host || failed(markEntries(getOperation(), *host)))
      return signalPassFailure();
    Inliner inliner(getOperation(), *host);
    for (func::FuncOp entry : getEntries()) {
      if (failed(inliner.measure(entry)))
        return signalPassFailure();
      inliner.inlineAllIn(entry);
    }
    inliner.eraseUnusedFunctions();
  }
};
} // namespace
