// A kernel launch, as a call into libfp8rt. docs/formats.md describes it.

#include "Builder.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::fp8;

constexpr StringLiteral kRuntimeFunction = "fp8ModuleLaunch";

/// The first of `base`, `base_1` and so on that is free, or that `fits`.
static std::pair<std::string, Operation *>
findSymbol(ModuleOp module, const std::string &base,
           function_ref<bool(Operation *)> fits) {
  for (unsigned i = 0;; ++i) {
    std::string name = i ? base + "_" + std::to_string(i) : base;
    Operation *symbol = module.lookupSymbol(name);
    if (!symbol || fits(symbol))
      return {name, symbol};
  }
}

/// The global that holds the image, and the one that keeps it once it is
/// loaded.
static std::array<LLVM::GlobalOp, 2> getGlobals(ImplicitLocOpBuilder b,
                                                ModuleOp module, LaunchOp op) {
  auto [name, known] = findSymbol(
      module, ("fp8_image_" + op.getEntry()).str(), [&](Operation *symbol) {
        return isa<LLVM::GlobalOp>(symbol) &&
               cast<LLVM::GlobalOp>(symbol).getValueAttr() == op.getImageAttr();
      });
  std::string slotName = "fp8_kernel_" + name.substr(strlen("fp8_image_"));
  if (known)
    return {cast<LLVM::GlobalOp>(known),
            module.lookupSymbol<LLVM::GlobalOp>(slotName)};

  b.setInsertionPointToEnd(module.getBody());
  auto pointer = b.getType<LLVM::LLVMPointerType>();
  auto image = LLVM::GlobalOp::create(
      b, LLVM::LLVMArrayType::get(b.getI8Type(), op.getImage().size()),
      /*isConstant=*/true, LLVM::Linkage::Private, name, op.getImageAttr());
  auto slot =
      LLVM::GlobalOp::create(b, pointer, /*isConstant=*/false,
                             LLVM::Linkage::Private, slotName, Attribute());
  b.createBlock(&slot.getInitializerRegion());
  LLVM::ReturnOp::create(b, LLVM::ZeroOp::create(b, pointer).getResult());
  return {image, slot};
}

static Value getAddress(ImplicitLocOpBuilder &b, Value buffer) {
  return arith::IndexCastOp::create(
      b, b.getI64Type(),
      memref::ExtractAlignedPointerAsIndexOp::create(b, buffer));
}

/// A pointer to the address, the rank and the sizes of each buffer.
static Value buildTable(ImplicitLocOpBuilder &b, ValueRange buffers) {
  SmallVector<Value> entries;
  for (Value buffer : buffers) {
    int64_t rank = cast<MemRefType>(buffer.getType()).getRank();
    entries.append(
        {getAddress(b, buffer), arith::ConstantIntOp::create(b, rank, 64)});
    for (int64_t axis : llvm::seq(rank))
      entries.push_back(b.createOrFold<arith::IndexCastOp>(
          b.getI64Type(), b.createOrFold<memref::DimOp>(buffer, axis)));
  }
  Value table = memref::AllocaOp::create(
      b, MemRefType::get(entries.size(), b.getI64Type()));
  for (auto [i, entry] : llvm::enumerate(entries))
    memref::StoreOp::create(b, entry, table,
                            arith::ConstantIndexOp::create(b, i).getResult());
  return LLVM::IntToPtrOp::create(b, b.getType<LLVM::LLVMPointerType>(),
                                  getAddress(b, table));
}

/// Addresses hide a buffer's use from deallocation, so they are taken only in a
/// function that has the buffers as arguments, and that is never inlined.
func::FuncOp lin::Builder::getLauncher(LaunchOp op, TypeRange buffers) {
  auto module = op->getParentOfType<ModuleOp>();
  auto [image, slot] = getGlobals(*this, module, op);
  FunctionType type = getFunctionType(buffers, {});
  auto [name, known] =
      findSymbol(module, ("fp8_launch_" + op.getEntry()).str(),
                 [&, &image = image](Operation *symbol) {
                   auto function = dyn_cast<func::FuncOp>(symbol);
                   return function && function.getFunctionType() == type &&
                          !SymbolTable::symbolKnownUseEmpty(image, function);
                 });
  if (known)
    return cast<func::FuncOp>(known);

  auto b = ImplicitLocOpBuilder::atBlockEnd(getUnknownLoc(), module.getBody());
  auto launcher = func::FuncOp::create(b, name, type);
  launcher.setPrivate();
  launcher.setNoInline(true);
  b.setInsertionPointToStart(launcher.addEntryBlock());
  SmallVector<Value> arguments{
      LLVM::AddressOfOp::create(b, slot), LLVM::AddressOfOp::create(b, image),
      arith::ConstantIntOp::create(b, op.getImage().size(), 64),
      buildTable(b, launcher.getArguments()),
      arith::ConstantIntOp::create(b, buffers.size(), 64)};
  func::CallOp::create(b, kRuntimeFunction, TypeRange(), arguments);
  func::ReturnOp::create(b);

  if (!module.lookupSymbol(kRuntimeFunction)) {
    b.setInsertionPoint(image);
    func::FuncOp::create(b, kRuntimeFunction,
                         getFunctionType(ValueRange(arguments), {}))
        .setPrivate();
  }
  return launcher;
}

static MemRefType getBufferType(Type tensor) {
  auto type = cast<RankedTensorType>(tensor);
  return MemRefType::get(type.getShape(), type.getElementType());
}

ValueRange lin::Builder::launch(LaunchOp op, ArrayRef<Sizes> resultSizes) {
  SmallVector<Value> buffers, results;
  for (Value input : op.getInputs())
    buffers.push_back(bufferization::ToBufferOp::create(
        *this, getBufferType(input.getType()), input, /*read_only=*/true));
  for (auto [i, type] : llvm::enumerate(op.getResultTypes())) {
    MemRefType buffer = getBufferType(type);
    SmallVector<Value> sizes;
    for (int64_t axis : llvm::seq(buffer.getRank()))
      if (buffer.isDynamicDim(axis))
        sizes.push_back(getValueOrCreateConstantIndexOp(
            *this, getLoc(), toIndex(resultSizes[i][axis])));
    buffers.push_back(
        memref::AllocOp::create(*this, buffer, sizes, getI64IntegerAttr(64)));
  }
  func::CallOp::create(*this, getLauncher(op, ValueRange(buffers)), buffers);
  for (auto [type, buffer] :
       llvm::zip(op.getResultTypes(),
                 ArrayRef(buffers).take_back(op.getNumResults())))
    results.push_back(bufferization::ToTensorOp::create(
        *this, type, buffer, /*restrict=*/true, /*writable=*/true));
  launched = std::move(results);
  return launched;
}
