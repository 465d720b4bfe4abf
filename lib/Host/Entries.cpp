#include "fp8/Host/Entries.h"
#include "fp8/Dialect/FP8/IR/FP8Ops.h"
#include "fp8/Host/Groups.h"
#include "fp8/Host/Names.h"

using namespace mlir;
using namespace mlir::fp8;

using Functions = SmallVector<func::FuncOp, 1>;

static Functions listMarked(ModuleOp module) {
  return llvm::filter_to_vector<1>(
      module.getOps<func::FuncOp>(),
      [](func::FuncOp function) { return function->hasAttr(kEntryAttr); });
}

/// `main` is the entry of a module that has it, even if it is private.
static Functions listPublic(ModuleOp module) {
  return llvm::filter_to_vector<1>(
      module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
        StringRef name = function.getName();
        bool isOurs = module->hasAttr(kPackingAttr) &&
                      (name == "pack" || name == "unpack");
        return name == "main" || (function.isPublic() && !isOurs);
      });
}

static std::string listNames(ArrayRef<func::FuncOp> functions) {
  auto names = llvm::map_to_vector(functions, [](func::FuncOp function) {
    return ("'" + function.getName() + "'").str();
  });
  return names.empty() ? "none" : llvm::join(names, ", ");
}

/// `root`, and the symbols that it uses, however indirectly.
static llvm::SetVector<Operation *> listReached(Operation *root,
                                                const SymbolTable &symbols) {
  llvm::SetVector<Operation *> reached;
  reached.insert(root);
  for (size_t i = 0; i < reached.size(); ++i)
    walkUsedSymbols(reached[i], [&](StringAttr name) {
      if (Operation *symbol = symbols.lookup(name))
        reached.insert(symbol);
    });
  return reached;
}

static bool holdsProduct(Operation *root, const Host &host) {
  return root
      ->walk([&](Operation *op) {
        return host.getContraction(op) ? WalkResult::interrupt()
                                       : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Empty if the choice needs no marks.
static Functions chooseEntries(ModuleOp module, const Host &host) {
  Functions candidates = listPublic(module), working;
  if (candidates.size() < 2)
    return {};
  SymbolTable symbols(module);
  DenseSet<Operation *> called;
  for (func::FuncOp function : candidates) {
    llvm::SetVector<Operation *> reached = listReached(function, symbols);
    called.insert_range(llvm::drop_begin(reached));
    if (function.getBody().hasOneBlock() &&
        llvm::any_of(reached,
                     [&](Operation *op) { return holdsProduct(op, host); }))
      working.push_back(function);
  }
  if (working.size() == 1 && working.front().getName() == "main")
    return {};
  llvm::erase_if(working, [&](func::FuncOp function) {
    return called.contains(function) && function.getName() != "main";
  });
  return working;
}

LogicalResult fp8::markEntries(ModuleOp module, const Host &host,
                               ArrayRef<StringRef> names) {
  Functions entries = listMarked(module);
  if (names.empty()) {
    if (entries.empty())
      entries = chooseEntries(module, host);
  } else {
    for (func::FuncOp function : std::exchange(entries, {}))
      function->removeAttr(kEntryAttr);
    Functions candidates = listPublic(module);
    for (StringRef name : names) {
      auto *found = llvm::find_if(candidates, [&](func::FuncOp function) {
        return function.getName() == name;
      });
      if (found == candidates.end())
        return emitError(module.getLoc())
               << "option 'entry' names '" << name
               << "', but the public functions are " << listNames(candidates);
      entries.push_back(*found);
    }
  }
  for (func::FuncOp entry : entries)
    entry->setAttr(kEntryAttr, UnitAttr::get(module.getContext()));
  return success();
}

Functions fp8::findEntries(ModuleOp module) {
  Functions entries = listMarked(module);
  if (entries.empty()) {
    auto main = module.lookupSymbol<func::FuncOp>("main");
    entries = main ? Functions{main} : listPublic(module);
    if (entries.size() != 1) {
      emitError(module.getLoc())
          << "expected a function named 'main' or exactly one public function, "
             "but the module has "
          << entries.size() << " public functions";
      return {};
    }
  }
  for (func::FuncOp entry : entries) {
    if (!entry.getBody().hasOneBlock()) {
      entry.emitError(
          "expected the entry function to have a body of one block");
      return {};
    }
  }
  return entries;
}

func::FuncOp fp8::findEntry(ModuleOp module) {
  Functions entries = findEntries(module);
  if (entries.size() > 1)
    emitError(entries[1].getLoc())
        << "this needs a single entry function, but the module has "
        << listNames(entries) << "; choose one with the option 'entry'";
  return entries.size() == 1 ? entries.front() : nullptr;
}

bool fp8::hasSeveralEntries(ModuleOp module) {
  return listMarked(module).size() > 1;
}

WalkResult fp8::walkOwnedOps(func::FuncOp entry,
                             function_ref<WalkResult(Operation *)> visit) {
  auto module = cast<ModuleOp>(entry->getParentOp());
  Functions entries = listMarked(module);
  SymbolTable symbols(module);
  DenseMap<Operation *, Operation *> owners;
  // A composite that counts as a product stands for those in its function.
  module.walk([&](Operation *op) {
    if (auto name = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
        name && isRaggedProduct(op))
      if (auto function = symbols.lookup<func::FuncOp>(name.getAttr());
          function && function != entry && function.isPrivate())
        owners[function] = nullptr;
  });
  if (entries.size() < 2)
    entries = {entry};
  for (func::FuncOp each : entries)
    owners[each] = each;
  for (func::FuncOp each : entries)
    for (Operation *used : listReached(each, symbols))
      owners.try_emplace(used, each);
  for (Operation &op : *module.getBody())
    if (owners.lookup_or(&op, entries.front()) == entry &&
        op.walk(visit).wasInterrupted())
      return WalkResult::interrupt();
  return WalkResult::advance();
}
