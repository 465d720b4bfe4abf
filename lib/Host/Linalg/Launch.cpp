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

/// The body of a function that takes the inputs, and then the results' dynamic
/// sizes. Bufferization takes `to_buffer` for the place where a tensor is read,
/// so two of those must never meet in one function, where CSE would merge them.
static SmallVector<Value> buildCall(ImplicitLocOpBuilder &b,
                                    func::FuncOp function,
                                    func::FuncOp launcher) {
  function.setNoInline(true);
  TypeRange types = function.getResultTypes();
  size_t inputs = launcher.getNumArguments() - types.size();
  SmallVector<Value> buffers, results;
  for (Value input : function.getArguments().take_front(inputs))
    buffers.push_back(bufferization::ToBufferOp::create(
        b, getBufferType(input.getType()), input, /*read_only=*/true));
  ValueRange sizes = function.getArguments().drop_front(inputs);
  for (Type type : types) {
    MemRefType buffer = getBufferType(type);
    buffers.push_back(memref::AllocOp::create(
        b, buffer, sizes.take_front(buffer.getNumDynamicDims()),
        b.getI64IntegerAttr(64)));
    sizes = sizes.drop_front(buffer.getNumDynamicDims());
  }
  func::CallOp::create(b, launcher, buffers);
  for (auto [type, buffer] :
       llvm::zip_equal(types, ArrayRef(buffers).drop_front(inputs)))
    results.push_back(bufferization::ToTensorOp::create(
        b, type, buffer, /*restrict=*/true, /*writable=*/true));
  return results;
}

ValueRange lin::Builder::launch(LaunchOp op, ArrayRef<Sizes> resultSizes) {
  SmallVector<Type> buffers(op->getOperandTypes());
  llvm::append_range(buffers, op.getResultTypes());
  for (Type &type : buffers)
    type = getBufferType(type);
  func::FuncOp launcher = getLauncher(op, buffers);
  // A launch with static results comes in a function of its own.
  if (resultSizes.empty())
    return launched =
               buildCall(*this, op->getParentOfType<func::FuncOp>(), launcher);

  SmallVector<Value> operands(op.getInputs());
  for (auto [result, sizes] : llvm::zip_equal(op.getResults(), resultSizes))
    for (auto [known, size] : llvm::zip_equal(shapeOf(result), sizes))
      if (ShapedType::isDynamic(known))
        operands.push_back(
            getValueOrCreateConstantIndexOp(*this, getLoc(), toIndex(size)));
  auto module = op->getParentOfType<ModuleOp>();
  std::string name =
      ("fp8_sized_" + launcher.getName().drop_front(strlen("fp8_launch_")))
          .str();
  auto function = module.lookupSymbol<func::FuncOp>(name);
  if (!function) {
    ImplicitLocOpBuilder b(getUnknownLoc(), launcher.getOperation());
    function = func::FuncOp::create(
        b, name, getFunctionType(ValueRange(operands), op.getResultTypes()));
    function.setPrivate();
    b.setInsertionPointToStart(function.addEntryBlock());
    func::ReturnOp::create(b, buildCall(b, function, launcher));
  }
  return func::CallOp::create(*this, function, operands).getResults();
}
