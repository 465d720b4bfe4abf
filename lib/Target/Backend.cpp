#include "fp8/Target/Backend.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/Base64.h"

using namespace mlir;
using namespace mlir::fp8;
using Shape = KernelSignature::Shape;

namespace {
/// Fills in the sizes and shapes of a signature.
class ShapeFinder {
public:
  explicit ShapeFinder(KernelSignature &signature) : signature(signature) {}

  LogicalResult visitCast(Block &body);
  LogicalResult visitProduct(DotOp dot);
  LogicalResult visitUpdate(UpdateScaleOp update);

private:
  /// Adds a size for each of `names` and returns a dense shape of them.
  Shape addSizes(StringRef names, ArrayRef<int64_t> values) {
    Shape shape;
    for (auto [name, value] : llvm::zip_equal(names, values)) {
      shape.push_back({unsigned(signature.sizes.size()), 1});
      signature.sizes.push_back({name, value});
    }
    return shape;
  }

  LogicalResult assign(Value value, Shape shape) {
    signature.shapes.try_emplace(value, shape);
    const Shape &known = signature.shapes.at(value);
    if (llvm::equal(known, shape, [](auto a, auto b) {
          return a.size == b.size && a.block == b.block;
        }))
      return success();
    return emitError(value.getLoc(),
                     "a value of a kernel is used with two different blocks");
  }

  LogicalResult assignScales(Value scales, Shape matrix,
                             DenseI64ArrayAttr block) {
    if (!block)
      return assign(scales, {});
    for (auto [axis, extent] : llvm::zip_equal(matrix, block.asArrayRef()))
      axis.block = extent;
    return assign(scales, matrix);
  }

  LogicalResult visitReader(Operation *op, const Shape &matrix);
  LogicalResult visitScale(ScaleOp op);
  LogicalResult visitTranspose(TransposeOp op);

  KernelSignature &signature;
};
} // namespace

static bool isOnlyYielded(Value value) {
  return llvm::all_of(value.getUsers(), llvm::IsaPred<YieldOp>);
}

LogicalResult ShapeFinder::visitReader(Operation *op, const Shape &matrix) {
  if (auto quantize = dyn_cast<QuantizeOp>(op))
    return success(succeeded(assign(quantize, matrix)) &&
                   succeeded(assignScales(quantize.getScale(), matrix,
                                          quantize.getBlockAttr())));
  auto amax = cast<AmaxOp>(op);
  if (!BlockShape::get(amax.getBlockAttr()).isLocal() && !isOnlyYielded(amax))
    return amax.emitOpError("over a whole axis can only be yielded, since it "
                            "is complete only when the kernel ends");
  return assignScales(amax, matrix, amax.getBlockAttr());
}

LogicalResult ShapeFinder::visitScale(ScaleOp op) {
  auto known = signature.shapes.find(op.getScale());
  if (known == signature.shapes.end())
    known = signature.shapes.find(op.getInput());
  if (known == signature.shapes.end())
    return op.emitOpError("in a kernel must serve an amax or a quantize");
  Shape shape = known->second;
  for (Value value :
       {op->getOperand(0), Value(op.getScale()), Value(op.getScaleInv())})
    if (failed(assign(value, shape)))
      return failure();
  return success();
}

LogicalResult ShapeFinder::visitTranspose(TransposeOp op) {
  Value input = op.getInput();
  auto scale = input.getDefiningOp<ScaleOp>();
  if (!(input.getDefiningOp<QuantizeOp>() ||
        (scale && input == scale.getScaleInv())) ||
      !isOnlyYielded(op))
    return op.emitOpError("in a kernel must take the codes or inverse scales "
                          "that the kernel makes, and only be yielded");
  Shape shape = signature.shapes.at(input);
  std::swap(shape.end()[-2], shape.end()[-1]);
  return assign(op, shape);
}

LogicalResult ShapeFinder::visitCast(Block &body) {
  signature.form = KernelSignature::Form::Cast;
  Value input;
  Shape matrix;
  for (Operation &op : body) {
    if (!isa<AmaxOp, QuantizeOp>(op))
      continue;
    if (!input) {
      input = op.getOperand(0);
      ArrayRef<int64_t> sizes = cast<ShapedType>(input.getType()).getShape();
      matrix = addSizes(StringRef("BRC").take_back(sizes.size()), sizes);
      signature.shapes[input] = matrix;
    }
    if (op.getOperand(0) != input || !isa<BlockArgument>(input))
      return op.emitOpError("must read the one matrix that its kernel takes");
    if (failed(visitReader(&op, matrix)))
      return failure();
  }
  if (!input)
    return body.getParentOp()->emitOpError(
        "expects an amax, a quantize, a dot or an update_scale");
  for (auto scale : body.getOps<ScaleOp>())
    if (failed(visitScale(scale)))
      return failure();
  for (auto transpose : body.getOps<TransposeOp>())
    if (failed(visitTranspose(transpose)))
      return failure();
  return success();
}

LogicalResult ShapeFinder::visitProduct(DotOp dot) {
  signature.form = KernelSignature::Form::Product;
  ArrayRef<int64_t> sizes = dot.getType().getShape();
  Shape result = addSizes(StringRef("BMN").take_back(sizes.size()), sizes);
  Shape lhs = result, rhs = result;
  lhs.back() = rhs.back() =
      addSizes("K", dot.getLhs().getType().getShape().back()).front();
  rhs.end()[-2] = result.back();
  return success(succeeded(assign(dot, result)) &&
                 succeeded(assign(dot.getLhs(), lhs)) &&
                 succeeded(assign(dot.getRhs(), rhs)) &&
                 succeeded(assignScales(dot.getLhsScaleInv(), lhs,
                                        dot.getLhsBlockAttr())) &&
                 succeeded(assignScales(dot.getRhsScaleInv(), rhs,
                                        dot.getRhsBlockAttr())));
}

LogicalResult ShapeFinder::visitUpdate(UpdateScaleOp update) {
  signature.form = KernelSignature::Form::Update;
  Shape history = addSizes("SL", update.getHistory().getType().getShape());
  for (Value value :
       llvm::concat<Value>(update->getOperands(), update->getResults()))
    signature.shapes[value] = Shape(ArrayRef(history).take_front(
        cast<ShapedType>(value.getType()).getRank()));
  return success();
}

FailureOr<KernelSignature> KernelSignature::get(KernelOp kernel) {
  Block &body = *kernel.getBody();
  KernelSignature signature;
  llvm::append_range(signature.buffers, body.getArguments());
  llvm::append_range(signature.buffers, body.getTerminator()->getOperands());
  signature.numInputs = body.getNumArguments();

  bool isCast = llvm::none_of(body, llvm::IsaPred<DotOp, UpdateScaleOp>);
  if (!isCast && !llvm::hasSingleElement(body.without_terminator()))
    return kernel.emitOpError("expects a dot or an update_scale to be alone");
  ShapeFinder finder(signature);
  auto dot = dyn_cast<DotOp>(body.front());
  if (failed(isCast ? finder.visitCast(body)
             : dot  ? finder.visitProduct(dot)
                    : finder.visitUpdate(cast<UpdateScaleOp>(body.front()))))
    return failure();

  DenseSet<Value> seen;
  for (Value buffer : signature.buffers)
    if (!signature.shapes.contains(buffer) || !seen.insert(buffer).second)
      return kernel.emitOpError("expects a body that uses every argument, and "
                                "yields values of its own, each once");
  return signature;
}

KernelImage fp8::packImage(const KernelSignature &signature, StringRef target,
                           StringRef entry, llvm::json::Object launch,
                           StringRef binary) {
  using namespace llvm::json;
  Array sizes, buffers;
  for (const KernelSignature::Size &size : signature.sizes)
    sizes.push_back(Object{{"name", std::string(1, size.name)},
                           {"multiple", size.multiple}});
  for (mlir::Value buffer : signature.buffers) {
    Array shape;
    for (KernelSignature::Axis axis : signature.shapes.at(buffer))
      shape.push_back(Array{axis.size, axis.block});
    buffers.push_back(
        Object{{"type", llvm::formatv("{0}", getElementTypeOrSelf(buffer))},
               {"shape", std::move(shape)}});
  }
  llvm::json::Value image = Object{{"version", 1},
                                   {"target", target},
                                   {"entry", entry},
                                   {"sizes", std::move(sizes)},
                                   {"inputs", signature.numInputs},
                                   {"buffers", std::move(buffers)},
                                   {"launch", std::move(launch)},
                                   {"binary", llvm::encodeBase64(binary)}};
  return {entry.str(), llvm::formatv("{0}", image)};
}
