// Checks the body of a kernel, and finds the shapes of its values.

#include "fp8/Target/Backend.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Shape = KernelSignature::Shape;

namespace {
/// Fills in the sizes and shapes of a signature.
class ShapeFinder {
public:
  explicit ShapeFinder(KernelSignature &signature) : signature(signature) {}

  LogicalResult visitDomain(Block &body);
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
    if (known == shape)
      return success();
    return emitError(value.getLoc(),
                     "a value of a kernel is used with two different blocks");
  }

  LogicalResult assignScales(Value scales, Shape matrix,
                             DenseI64ArrayAttr block, bool swaps = false) {
    auto isRagged = [&](KernelSignature::Axis axis) {
      return signature.groups && axis.size == signature.raggedSize;
    };
    if (!block && llvm::none_of(matrix, isRagged))
      return assign(scales, {});
    // Groups along K are in their slots already.
    bool isAligned = signature.dot && signature.dot.hasGroupedDepth();
    for (auto [index, axis] : llvm::enumerate(matrix)) {
      axis.block = block ? block[index] : BlockShape::kWhole;
      axis.unit = isRagged(axis) && (axis.block == BlockShape::kWhole ||
                                     (axis.block > 1 && !isAligned));
    }
    if (swaps)
      std::swap(matrix.end()[-2], matrix.end()[-1]);
    return assign(scales, matrix);
  }

  LogicalResult addGroups(Value groups, unsigned ragged);

  LogicalResult assignByType(Value value);
  LogicalResult visitProduct(DotOp dot);
  LogicalResult visitArithmetic(Operation *op);
  LogicalResult visitDequantize(DequantizeOp op);
  LogicalResult visitReader(Operation *op);
  LogicalResult visitScale(ScaleOp op);
  LogicalResult visitTranspose(TransposeOp op);
  LogicalResult visitPad(PadOp op);

  KernelSignature &signature;
  /// The sizes of the domain in this module.
  ArrayRef<int64_t> extents;
};
} // namespace

static bool isOnlyYielded(Value value) {
  return llvm::all_of(value.getUsers(), llvm::IsaPred<YieldOp>);
}

static bool isNeededInRun(Value value) {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return !isa<YieldOp>(user) &&
           llvm::is_contained(getNeededOperands(user), value);
  });
}

LogicalResult ShapeFinder::addGroups(Value groups, unsigned ragged) {
  if (!groups)
    return success();
  if (!isa<BlockArgument>(groups))
    return emitError(groups.getLoc(), "a kernel's groups must be an argument");
  signature.groups = groups;
  signature.raggedSize = ragged;
  if (signature.domain.size() == 2)
    signature.groupsSize =
        addSizes("G", typeOf(groups).getShape()).front().size;
  signature.sizes[signature.groupsSize].least = 1;
  return assign(groups, {{signature.groupsSize, 1}});
}

LogicalResult ShapeFinder::assignByType(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  if (type && type.getRank() == 0)
    return assign(value, {});
  if (!type || !llvm::equal(type.getShape(), extents, [](int64_t a, int64_t b) {
        return a == 1 || a == b;
      }))
    return emitError(value.getLoc())
           << "a value of a kernel must have the rank 0, or along each axis "
              "the size of the kernel's matrices or 1, but got "
           << value.getType();
  Shape shape = signature.domain;
  for (auto [axis, size, extent] : llvm::zip(shape, type.getShape(), extents))
    axis.block = size == extent ? 1 : BlockShape::kWhole;
  return assign(value, shape);
}

/// Whether `value` is an argument, or one that the elementwise ops can make.
static bool isData(Value value) {
  return !isa_and_present<AmaxOp, ScaleOp, QuantizeOp, TransposeOp, PadOp>(
      value.getDefiningOp());
}

LogicalResult ShapeFinder::visitDequantize(DequantizeOp op) {
  if (!llvm::all_of(op->getOperands(), llvm::IsaPred<BlockArgument>) ||
      signature.groups || op.getType().getShape() != extents ||
      !BlockShape::get(op.getBlockAttr()).isPerTensor())
    return op.emitOpError("in a kernel must take arguments, with one scale for "
                          "a matrix of the kernel's shape");
  return success(succeeded(assign(op, signature.domain)) &&
                 succeeded(assign(op.getInput(), signature.domain)) &&
                 succeeded(assignScales(op.getScaleInv(), signature.domain,
                                        op.getBlockAttr())));
}

LogicalResult ShapeFinder::visitArithmetic(Operation *op) {
  if (auto dequantize = dyn_cast<DequantizeOp>(op))
    return visitDequantize(dequantize);
  Value result = op->getResult(0);
  for (Value operand : op->getOperands()) {
    if (!isData(operand))
      return op->emitOpError("in a kernel cannot use codes, scales or an amax");
    if (failed(assignByType(operand)))
      return failure();
  }
  if (failed(assignByType(result)))
    return failure();
  ArrayRef<int64_t> sizes = typeOf(result).getShape();
  if (llvm::any_of(result.getUsers(), llvm::IsaPred<YieldOp>) &&
      (sizes.empty() || sizes.drop_back() != extents.drop_back() ||
       getElementTypeOrSelf(result).isInteger(1)))
    return op->emitOpError("can be yielded only if it has an entry for each "
                           "row, and is no i1");
  return success();
}

LogicalResult ShapeFinder::visitReader(Operation *op) {
  Value matrix = op->getOperand(0), result = op->getResult(0);
  auto block = op->getAttrOfType<DenseI64ArrayAttr>("block");
  if (typeOf(matrix).getShape() != extents || !isData(matrix))
    return op->emitOpError("must read a matrix of its kernel's one shape");
  if (failed(assign(matrix, signature.domain)))
    return failure();
  if (auto quantize = dyn_cast<QuantizeOp>(op)) {
    if (!isa<BlockArgument>(quantize.getScale()) &&
        !quantize.getScale().getDefiningOp<ScaleOp>())
      return op->emitOpError("in a kernel must take its scale from an "
                             "argument or from fp8.scale");
    return success(
        succeeded(assign(result, signature.domain)) &&
        succeeded(assignScales(quantize.getScale(), signature.domain, block)));
  }
  if (isRowReduction(op)) {
    if (signature.dot)
      return op->emitOpError("needs whole rows, which a product never has");
  } else if (isNeededInRun(result) &&
             (isa<ReduceOp>(op) || !BlockShape::get(block).isLocal())) {
    return op->emitOpError("over a whole axis can only be yielded, since it "
                           "is complete only when the kernel ends");
  }
  return assignScales(result, signature.domain, block);
}

LogicalResult ShapeFinder::visitScale(ScaleOp op) {
  auto known = signature.shapes.find(op.getScale());
  if (known == signature.shapes.end())
    known = signature.shapes.find(op.getInput());
  if (known == signature.shapes.end())
    return op.emitOpError("in a kernel must serve an amax or a quantize");
  if (!isa<BlockArgument>(op.getInput()) &&
      !op.getInput().getDefiningOp<AmaxOp>())
    return op.emitOpError("in a kernel must take an argument or an amax");
  if (isSpeculative(op)) {
    auto amax = op.getAmax().getDefiningOp<AmaxOp>();
    if (!amax || amax.getBlock() || amax.getGroups() ||
        !isa<BlockArgument>(op.getInput()) ||
        llvm::none_of(amax->getUsers(), llvm::IsaPred<YieldOp>))
      return op.emitOpError("in a kernel can be overruled only by an argument, "
                            "or by a yielded amax of the whole matrix");
    signature.speculative.push_back(op);
  }
  Shape shape = known->second;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (failed(assign(value, shape)))
      return failure();
  return success();
}

LogicalResult ShapeFinder::visitTranspose(TransposeOp op) {
  Value input = op.getInput();
  auto scale = input.getDefiningOp<ScaleOp>();
  if (!(input.getDefiningOp<QuantizeOp>() ||
        (scale && input == scale.getScaleInv())) ||
      !llvm::all_of(op->getUsers(), llvm::IsaPred<YieldOp, PadOp>))
    return op.emitOpError("in a kernel must take the codes or inverse scales "
                          "that the kernel makes, and only be yielded");
  Shape shape = signature.shapes.at(input);
  if (op.getGroups())
    shape.front().unit = int64_t(*op.getSlot());
  std::swap(shape.end()[-2], shape.end()[-1]);
  return assign(op, shape);
}

LogicalResult ShapeFinder::visitPad(PadOp op) {
  if (!isa_and_present<QuantizeOp, TransposeOp>(
          op.getInput().getDefiningOp()) ||
      !isOnlyYielded(op) || signature.shapes.at(op.getInput()).back().unit)
    return op.emitOpError("in a kernel must take the codes that the kernel "
                          "makes, and only be yielded");
  return assign(op, signature.shapes.at(op.getInput()));
}

/// A task sees the rows of one group, so nothing may reach across them.
static LogicalResult verifyGroups(Block &body, Value groups) {
  for (Operation &op : body) {
    auto reduce = dyn_cast<ReduceOp>(op);
    bool needsThem =
        isa<AmaxOp, QuantizeOp, DequantizeOp>(op) ||
        (reduce && !isRowReduction(reduce)) ||
        (isa<TransposeOp>(op) && op.getOperand(0).getDefiningOp<QuantizeOp>());
    if (!isa<DotOp>(op) && getGroups(&op) != (needsThem ? groups : Value()))
      return op.emitOpError("must have the groups of its kernel's rows");
  }
  return success();
}

LogicalResult ShapeFinder::visitDomain(Block &body) {
  auto dots = body.getOps<DotOp>();
  auto reader = llvm::find_if(body, llvm::IsaPred<AmaxOp, QuantizeOp>);
  if (!dots.empty()) {
    if (!llvm::hasSingleElement(dots))
      return body.getParentOp()->emitOpError("expects at most one dot");
    if (failed(visitProduct(*dots.begin())))
      return failure();
  } else if (reader != body.end()) {
    signature.form = KernelSignature::Form::Cast;
    extents = typeOf(reader->getOperand(0)).getShape();
    signature.domain =
        addSizes(StringRef("BRC").take_back(extents.size()), extents);
    if (failed(addGroups(getGroups(&*reader), 0)))
      return failure();
  } else {
    return body.getParentOp()->emitOpError(
        "expects an amax, a quantize, a dot or an update_scale");
  }

  if (failed(verifyGroups(body, signature.domain.size() == 2 ? signature.groups
                                                             : Value())))
    return failure();
  for (Operation &op : body.without_terminator())
    if (isa<AmaxOp, QuantizeOp, ReduceOp>(op)
            ? failed(visitReader(&op))
            : !isa<DotOp, ScaleOp, TransposeOp, PadOp>(op) &&
                  failed(visitArithmetic(&op)))
      return failure();
  // The launch reads the sizes off an operand.
  if (!signature.dot && llvm::none_of(body.getArguments(), [&](Value argument) {
        return typeOf(argument).getShape() == extents;
      }))
    return body.getParentOp()->emitOpError(
        "expects an operand of its matrices' shape");
  for (auto scale : body.getOps<ScaleOp>())
    if (failed(visitScale(scale)))
      return failure();
  for (auto transpose : body.getOps<TransposeOp>())
    if (failed(visitTranspose(transpose)))
      return failure();
  for (auto pad : body.getOps<PadOp>())
    if (failed(visitPad(pad)))
      return failure();
  return success();
}

LogicalResult ShapeFinder::visitProduct(DotOp dot) {
  signature.form = KernelSignature::Form::Product;
  if (!llvm::all_of(dot->getOperands(), llvm::IsaPred<BlockArgument>))
    return dot.emitOpError("in a kernel must take the kernel's arguments");
  signature.dot = dot;
  extents = dot.getType().getShape();
  Shape result = addSizes(StringRef("BMN").take_back(extents.size()), extents);
  signature.domain = result;
  Shape lhs = result, rhs = result;
  lhs.back() = rhs.back() =
      addSizes("K", dot.getLhs().getType().getShape().back()).front();
  rhs.end()[-2] = result.back();
  if (failed(addGroups(dot.getGroups(),
                       dot.hasGroupedRows() ? 0 : lhs.back().size)))
    return failure();
  if (dot.hasGroupedRows())
    rhs.insert(rhs.begin(), {signature.groupsSize, 1});
  if (dot.hasGroupedDepth()) {
    lhs.erase(lhs.begin());
    rhs.erase(rhs.begin());
  }
  auto assignOperand = [&](Value codes, const Shape &shape, Value scales,
                           DenseI64ArrayAttr block) {
    return succeeded(assign(codes, shape)) &&
           succeeded(
               assignScales(scales, shape, block, dot.hasDepthFirst(block)));
  };
  return success(succeeded(assign(dot, result)) &&
                 assignOperand(dot.getLhs(), lhs, dot.getLhsScaleInv(),
                               dot.getLhsBlockAttr()) &&
                 assignOperand(dot.getRhs(), rhs, dot.getRhsScaleInv(),
                               dot.getRhsBlockAttr()));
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

/// A tile of a product reads only its own part of a whole matrix, and before it
/// writes that part, as does a cast that reduces and transposes nothing. Any
/// other input may be read again.
static LogicalResult verifyInPlace(KernelOp kernel, DotOp dot) {
  Attribute given = kernel->getAttr(kInPlaceAttr);
  auto pairs = dyn_cast_if_present<DenseI64ArrayAttr>(given);
  Block &body = *kernel.getBody();
  auto casts = body.getOps<QuantizeOp>();
  Operation *whole = dot;
  if (!dot && !casts.empty() &&
      llvm::none_of(body, llvm::IsaPred<AmaxOp, ReduceOp, TransposeOp>))
    whole = *casts.begin();
  bool isValid = !given || (pairs && whole && pairs.size() % 2 == 0);
  for (int64_t i = 0; pairs && isValid && i < pairs.size(); i += 2) {
    uint64_t result = pairs[i], operand = pairs[i + 1];
    isValid =
        result < kernel.getNumResults() && operand < kernel.getNumOperands() &&
        kernel.getResult(result).getType() ==
            kernel.getOperand(operand).getType() &&
        typeOf(kernel.getResult(result)).getShape() ==
            typeOf(whole->getResult(0)).getShape() &&
        (!dot ||
         !llvm::is_contained(dot.getOperands(), body.getArgument(operand)));
  }
  if (isValid)
    return success();
  return kernel.emitOpError("can work in place only as a product or an "
                            "elementwise cast, on a result and an operand that "
                            "have the shape of its matrices");
}

static LogicalResult verifyParts(KernelOp kernel,
                                 const KernelSignature &signature) {
  DotOp dot = signature.dot;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    KernelOp::Part part = signature.getPart(argument);
    const Shape &shape = signature.shapes.at(argument);
    bool isRhs = dot && argument == dot.getRhs();
    if (part.count > 1 &&
        (part.axis != int64_t(shape.size()) - 1 - isRhs ||
         (!isRhs && shape != signature.domain) || signature.domain.empty()))
      return kernel.emitOpError("can take only rows of a dot's rhs, or columns "
                                "of a matrix, as a part");
  }
  return success();
}

KernelOp::Part KernelSignature::getPart(Value buffer) const {
  auto argument = dyn_cast<BlockArgument>(buffer);
  return argument ? cast<KernelOp>(argument.getOwner()->getParentOp())
                        .getPart(argument.getArgNumber())
                  : KernelOp::Part();
}

int64_t KernelSignature::getDepthSlot() const {
  return getSlot(BlockShape::get(DotOp(dot).getLhsBlockAttr()).cols);
}

FailureOr<KernelSignature> KernelSignature::get(KernelOp kernel) {
  Block &body = *kernel.getBody();
  KernelSignature signature;
  llvm::append_range(signature.buffers, body.getArguments());
  llvm::append_range(signature.buffers, body.getTerminator()->getOperands());
  signature.numInputs = body.getNumArguments();

  bool isUpdate = !body.getOps<UpdateScaleOp>().empty();
  if (isUpdate && !llvm::hasSingleElement(body.without_terminator()))
    return kernel.emitOpError("expects an update_scale to be alone");
  ShapeFinder finder(signature);
  bool attends = llvm::any_of(
      body, [](Operation &op) { return Scores::get(&op).has_value(); });
  if (failed(isUpdate  ? finder.visitUpdate(cast<UpdateScaleOp>(body.front()))
             : attends ? readAttention(body, signature)
                       : finder.visitDomain(body)))
    return failure();
  if (!signature.speculative.empty() && kernel->hasAttr(kInPlaceAttr))
    return kernel.emitOpError("cannot work in place, since it may run twice");
  if (failed(verifyInPlace(kernel, signature.dot)))
    return failure();
  if (!isUpdate && !attends)
    signature.sweeps = planSweeps(body);

  DenseSet<Value> seen;
  for (Value buffer : signature.buffers)
    if (!signature.shapes.contains(buffer) || !seen.insert(buffer).second)
      return kernel.emitOpError("expects a body that uses every argument, and "
                                "yields values of its own, each once");
  if (failed(verifyParts(kernel, signature)))
    return failure();
  return signature;
}
