#include "fp8/Host/Names.h"
#include "fp8/Host/Globals.h"

using namespace mlir;
using namespace mlir::fp8;

static LogicalResult takeName(Value value, Attribute name) {
  if (auto text = dyn_cast_if_present<StringAttr>(name))
    value.setLoc(NameLoc::get(text));
  else if (name)
    return emitError(value.getLoc())
           << "expected '" << kNameAttr << "' to be a string, but got " << name;
  return success();
}

LogicalResult fp8::takeNames(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) -> WalkResult {
    if ((op->getNumOperands() == 0 && op->getNumResults() == 1) ||
        getLoadedGlobal(op))
      return takeName(op->getResult(0), op->getDiscardableAttr(kNameAttr));
    if (auto function = dyn_cast<func::FuncOp>(op))
      for (auto [i, argument] : llvm::enumerate(function.getArguments()))
        if (failed(takeName(argument, function.getArgAttr(i, kNameAttr))))
          return failure();
    return success();
  });
  return failure(result.wasInterrupted());
}

void fp8::walkUsedSymbols(Operation *root,
                          function_ref<void(StringAttr)> visit) {
  AttrTypeWalker walker;
  walker.addWalk([&](SymbolRefAttr name) { visit(name.getRootReference()); });
  root->walk([&](Operation *op) {
    walker.walk(op->getRawDictionaryAttrs());
    if (Attribute properties = op->getPropertiesAsAttribute())
      walker.walk(properties);
  });
}
