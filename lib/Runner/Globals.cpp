// A module's variables and constants.

#include "Lower.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/DialectResourceBlobManager.h"

using namespace mlir;
using namespace mlir::fp8;

/// A load takes a copy, which a later store cannot change.
static void lowerAccess(IRRewriter &b, Operation *op, memref::GlobalOp global) {
  b.setInsertionPoint(op);
  Location loc = op->getLoc();
  MemRefType type = global.getType();
  Value buffer = memref::GetGlobalOp::create(b, loc, type, global.getSymName());
  if (auto store = dyn_cast<ml_program::GlobalStoreOp>(op)) {
    Value value = bufferization::ToBufferOp::create(
        b, loc, type, store.getValue(), /*read_only=*/true);
    b.replaceOpWithNewOp<memref::CopyOp>(op, value, buffer);
    return;
  }
  Value copy = memref::AllocOp::create(b, loc, type);
  memref::CopyOp::create(b, loc, buffer, copy);
  b.replaceOpWithNewOp<bufferization::ToTensorOp>(
      op, op->getResult(0).getType(), copy, /*restrict=*/true,
      /*writable=*/true);
}

LogicalResult runner::lowerVariables(ModuleOp module) {
  IRRewriter b(module.getContext());
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  for (auto variable :
       llvm::make_early_inc_range(module.getOps<ml_program::GlobalOp>())) {
    auto type = dyn_cast<RankedTensorType>(variable.getType());
    auto value = dyn_cast_or_null<ElementsAttr>(variable.getValueAttr());
    if (!type || !value || value.getType() != type)
      return variable.emitError()
             << "expected '" << variable.getSymName()
             << "' to have an initial value of its own tensor type";
    b.setInsertionPoint(variable);
    auto global = memref::GlobalOp::create(
        b, variable.getLoc(), variable.getSymName(), b.getStringAttr("private"),
        MemRefType::get(type.getShape(), type.getElementType()), value,
        /*constant=*/false, /*alignment=*/nullptr);
    for (Operation *op : users.getUsers(variable)) {
      if (!isa<ml_program::GlobalLoadOp, ml_program::GlobalLoadConstOp,
               ml_program::GlobalStoreOp>(op))
        return op->emitOpError(
            "cannot be run; use global_load or global_store");
      b.setInsertionPoint(op);
      if (variable.getIsMutable())
        lowerAccess(b, op, global);
      else
        b.replaceOpWithNewOp<arith::ConstantOp>(op, value);
    }
    if (!variable.getIsMutable())
      global.erase();
    variable.erase();
  }
  return success();
}

LogicalResult runner::takeConstants(Lowered &lowered) {
  for (auto global : lowered.module->getOps<memref::GlobalOp>()) {
    ElementsAttr value = global.getConstantInitValue();
    if (!value || !value.getElementType().isIntOrFloat())
      continue;
    ArrayRef<char> bytes;
    size_t width = value.getElementType().getIntOrFloatBitWidth();
    size_t size = llvm::PowerOf2Ceil(llvm::divideCeil(width, 8));
    if (auto resource = dyn_cast<DenseResourceElementsAttr>(value)) {
      bytes = resource.getData();
      if (bytes.size() != size * value.getNumElements())
        return emitError(global.getLoc())
               << "the resource '" << resource.getRawHandle().getKey()
               << "' has " << bytes.size() << " bytes, and its type needs "
               << size * value.getNumElements()
               << "; export the module with its weights";
    } else if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(value);
               dense && !dense.isSplat() && width == 8 * size) {
      bytes = dense.getRawData();
    }
    if (bytes.empty())
      continue;
    lowered.constants.emplace_back(global.getSymName(), bytes);
    global.removeInitialValueAttr();
    global.removeAlignmentAttr();
    global.setPublic();
  }
  return success();
}
