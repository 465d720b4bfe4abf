// ml_program.global private @up(dense<...>)
// %a = ml_program.global_load_const @up
// %b = ml_program.global_load_const @up
//   ->
// %a = arith.constant {fp8.name = "globals.up"} dense<...>
//
// Ops are matched by name, since IREE's have no dialect here.

#include "fp8/Host/Globals.h"
#include "fp8/Host/Names.h"

using namespace mlir;
using namespace mlir::fp8;

static bool isOneOf(Operation *op, ArrayRef<StringRef> names) {
  return op && llvm::is_contained(names, op->getName().getStringRef());
}

/// The op that names the global: `op`, or the one that gives it an address.
static Operation *getAccess(Operation *op) {
  if (op->getNumOperands() == 1 &&
      isOneOf(op, {"util.global.load.indirect", "bufferization.to_tensor"})) {
    Operation *address = op->getOperand(0).getDefiningOp();
    return isOneOf(address, {"util.global.address", "memref.get_global"})
               ? address
               : nullptr;
  }
  return op->getNumOperands() == 0 &&
                 isOneOf(op,
                         {"ml_program.global_load",
                          "ml_program.global_load_const", "util.global.load"})
             ? op
             : nullptr;
}

static FlatSymbolRefAttr getGlobal(Operation *access) {
  auto global = access->getAttrOfType<FlatSymbolRefAttr>("global");
  return global ? global : access->getAttrOfType<FlatSymbolRefAttr>("name");
}

FlatSymbolRefAttr fp8::getLoadedGlobal(Operation *op) {
  Operation *access = op && op->getNumResults() == 1 &&
                              isa<RankedTensorType>(op->getResultTypes()[0])
                          ? getAccess(op)
                          : nullptr;
  return access ? getGlobal(access) : nullptr;
}

bool fp8::isGlobalStore(Operation *op) {
  return isOneOf(op, {"ml_program.global_store", "util.global.store"});
}

static bool isMutable(Operation *global) {
  return isOneOf(global, {"memref.global"})
             ? !global->getAttr("constant")
             : bool(global->getAttr("is_mutable"));
}

/// Null if the global may change, or gets its value from outside the module.
static ElementsAttr getConstantValue(Operation *global, Type type) {
  // IREE folds what follows from its own constants, and may be told not to.
  if (isMutable(global) ||
      !isOneOf(global, {"ml_program.global", "memref.global"}))
    return nullptr;
  auto value = global->getAttrOfType<ElementsAttr>("value");
  value = value ? value : global->getAttrOfType<ElementsAttr>("initial_value");
  return value && value.getType() == type ? value : nullptr;
}

namespace {
class Loads {
public:
  Loads(func::FuncOp function, const SymbolTable &symbols, const Host &host,
        llvm::SetVector<Operation *> &folded)
      : function(function), symbols(symbols), host(host), folded(folded) {}

  void merge() {
    for (Operation &outer : llvm::make_early_inc_range(function.front())) {
      SmallVector<Operation *> loads;
      // In a loop, a store may come before a load that is written above it.
      outer.walk([&](Operation *op) {
        if (getLoadedGlobal(op))
          loads.push_back(op);
        else
          noteWrites(op);
      });
      for (Operation *load : loads)
        replace(load);
    }
  }

private:
  void noteWrites(Operation *op) {
    if (isGlobalStore(op))
      written.insert(getGlobal(op));
    else if (isa<CallOpInterface>(op) ||
             isOneOf(op, {"util.global.store.indirect",
                          "ml_program.global_store_graph"}))
      mayHaveWrittenAny = true;
  }

  void replace(Operation *load) {
    FlatSymbolRefAttr name = getLoadedGlobal(load);
    Operation *global = symbols.lookup(name.getAttr()),
              *access = getAccess(load);
    // Any op may write to a buffer.
    if (!global ||
        (isMutable(global) && (mayHaveWrittenAny || written.contains(name) ||
                               isOneOf(global, {"memref.global"}))))
      return;
    Operation *&first = firsts[{name, load->getResultTypes()[0]}];
    if (!first) {
      first = makeFirst(load, global);
      first->setDiscardableAttr(
          kNameAttr,
          StringAttr::get(load->getContext(), "globals." + name.getValue()));
    }
    load->replaceAllUsesWith(first);
    load->erase();
    if (access != load && access->use_empty())
      access->erase();
  }

  Operation *makeFirst(Operation *load, Operation *global) {
    std::unique_ptr<HostBuilder> b = host.makeBuilder(load);
    b->setInsertionPointToStart(&function.front());
    if (last)
      b->setInsertionPointAfter(last);
    Type type = load->getResultTypes()[0];
    if (ElementsAttr value = getConstantValue(global, type)) {
      folded.insert(global);
      return last = b->constant(value).getDefiningOp();
    }
    Operation *access = getAccess(load);
    Operation *address = access == load ? nullptr : b->clone(*access);
    last = b->clone(*load);
    if (address)
      last->setOperand(0, address->getResult(0));
    return last;
  }

  func::FuncOp function;
  const SymbolTable &symbols;
  const Host &host;
  llvm::SetVector<Operation *> &folded;
  DenseMap<std::pair<Attribute, Type>, Operation *> firsts;
  Operation *last = nullptr;
  DenseSet<Attribute> written;
  bool mayHaveWrittenAny = false;
};
} // namespace

void fp8::normalizeGlobals(ModuleOp module, const Host &host) {
  SymbolTable symbols(module);
  llvm::SetVector<Operation *> folded;
  for (auto function : module.getOps<func::FuncOp>())
    if (function.getBody().hasOneBlock())
      Loads(function, symbols, host, folded).merge();
  if (folded.empty())
    return;

  // The wide copy of a weight must not outlive its last use.
  DenseSet<Attribute> used;
  walkUsedSymbols(module, [&](StringAttr name) { used.insert(name); });
  for (Operation *global : folded)
    if (!used.contains(SymbolTable::getSymbolName(global)) &&
        SymbolTable::getSymbolVisibility(global) ==
            SymbolTable::Visibility::Private)
      symbols.erase(global);
}
