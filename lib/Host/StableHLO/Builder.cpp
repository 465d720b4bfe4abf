// Builds StableHLO ops on tensors.

#include "StableHLO.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;

static RankedTensorType typeWith(ArrayRef<Size> sizes, Type element) {
  return RankedTensorType::get(
      llvm::map_to_vector(sizes,
                          [](Size size) {
                            return isa<Value>(size)
                                       ? ShapedType::kDynamic
                                       : *getConstantIntValue(size);
                          }),
      element);
}

static bool isUnchanged(Value x, RankedTensorType type) {
  return x.getType() == type && type.hasStaticShape();
}

Operation *hlo::Builder::make(StringRef name, TypeRange results,
                              ValueRange operands,
                              ArrayRef<NamedAttribute> attributes,
                              unsigned regions) {
  OperationState state(getLoc(), ("stablehlo." + name).str(), operands, results,
                       attributes);
  while (state.regions.size() < regions)
    state.addRegion();
  return OpBuilder::create(state);
}

NamedAttribute hlo::Builder::parsed(StringRef name, const Twine &text) {
  return {name, parseAttribute(text.str(), getContext())};
}

Value hlo::Builder::getSize(Value tensor, int64_t axis) {
  return makeValue("get_dimension_size",
                   RankedTensorType::get({}, getI32Type()), tensor,
                   {{"dimension", getI64IntegerAttr(axis)}});
}

Value hlo::Builder::makeShape(ArrayRef<Size> sizes) {
  return concatenate(llvm::map_to_vector(sizes,
                                         [&](Size size) {
                                           return reshape(materialize(size),
                                                          ArrayRef<int64_t>{1});
                                         }),
                     0);
}

Value hlo::Builder::constant(ElementsAttr value) {
  return makeValue("constant", value.getType(), {}, {{"value", value}});
}

Value hlo::Builder::translate(Operation &op, ValueRange operands,
                              ArrayRef<Size> sizes) {
  Type element = op.getResult(0).getType(), type = typeWith(sizes, element);
  if (auto scalar = dyn_cast<arith::ConstantOp>(op))
    return broadcast(
        constant(DenseElementsAttr::get(RankedTensorType::get({}, element),
                                        Attribute(scalar.getValue()))),
        sizes);
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    StringRef predicate = stringifyCmpIPredicate(compare.getPredicate());
    assert(!predicate.starts_with("u") && "StableHLO's i32 is signed");
    return makeValue("compare", type, operands,
                     parsed("comparison_direction",
                            "#stablehlo<comparison_direction " +
                                predicate.take_back(2).upper() + ">"));
  }
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return makeValue("compare", type, operands,
                     parsed("comparison_direction",
                            "#stablehlo<comparison_direction " +
                                stringifyCmpFPredicate(compare.getPredicate())
                                    .take_back(2)
                                    .upper() +
                                ">"));
  StringRef own = op.getName().stripDialect();
  if (own == "erf" || own == "erfc")
    return OpBuilder::create(getLoc(), getStringAttr("chlo." + own), operands,
                             type)
        ->getResult(0);
  StringRef name =
      llvm::StringSwitch<StringRef>(own)
          .Cases({"addi", "addf"}, "add")
          .Cases({"subi", "subf"}, "subtract")
          .Cases({"muli", "mulf"}, "multiply")
          .Cases({"divsi", "divf"}, "divide")
          .Case("remsi", "remainder")
          .Case("andi", "and")
          .Case("ori", "or")
          .Case("xori", "xor")
          .Case("shli", "shift_left")
          .Case("shrui", "shift_right_logical")
          .Cases({"minsi", "minimumf"}, "minimum")
          .Cases({"maxsi", "maximumf"}, "maximum")
          .Case("negf", "negate")
          .Case("absf", "abs")
          .Case("exp", "exponential")
          .Case("expm1", "exponential_minus_one")
          .Case("log1p", "log_plus_one")
          .Cases({"log", "tanh", "sqrt", "rsqrt"}, own)
          .Case("uitofp", "convert")
          .Case("select", "select")
          .Case("bitcast", "bitcast_convert")
          .Cases({"extsi", "extui", "trunci", "extf", "truncf"}, "convert")
          .Default("");
  assert(!name.empty() && "formulas hold no other op");
  return makeValue(name, type, operands);
}

SmallVector<Value> hlo::Builder::map(ValueRange inputs, Formula::Body body) {
  Formula formula(getLoc(),
                  llvm::map_to_vector(
                      inputs, [](Value x) { return getElementTypeOrSelf(x); }),
                  body);
  Sizes sizes = getSizes(inputs.front());
  IRMapping tensors;
  tensors.map(formula.getBlock().getArguments(), inputs);
  auto lookUp = [&](Value scalar) { return tensors.lookup(scalar); };
  for (Operation &op : formula.getBlock())
    tensors.map(
        op.getResult(0),
        translate(op, llvm::map_to_vector(op.getOperands(), lookUp), sizes));
  return llvm::map_to_vector(formula.getResults(), lookUp);
}

Value hlo::Builder::convert(Value x, Type element) {
  if (getElementTypeOrSelf(x) == element)
    return x;
  return makeValue("convert", typeOf(x).clone(element), x);
}

Value hlo::Builder::reshape(Value x, ArrayRef<Size> sizes) {
  RankedTensorType type = typeWith(sizes, getElementTypeOrSelf(x));
  // One dynamic size follows from the others.
  if (x.getType() == type && type.getNumDynamicDims() <= 1)
    return x;
  if (type.hasStaticShape())
    return makeValue("reshape", type, x);
  return makeValue("dynamic_reshape", type, {x, makeShape(sizes)});
}

Value hlo::Builder::transpose(Value x, ArrayRef<int64_t> permutation) {
  if (isIdentityPermutation(permutation))
    return x;
  return makeValue(
      "transpose",
      typeOf(x).clone(applyPermutation(typeOf(x).getShape(), permutation)), x,
      integers("permutation", permutation));
}

Value hlo::Builder::broadcast(Value x, ArrayRef<Size> sizes) {
  RankedTensorType type = typeWith(sizes, getElementTypeOrSelf(x));
  if (x.getType() == type)
    return x;
  NamedAttribute axes = integers(
      "broadcast_dimensions", llvm::to_vector(llvm::seq(typeOf(x).getRank())));
  if (type.hasStaticShape())
    return makeValue("broadcast_in_dim", type, x, axes);
  return makeValue("dynamic_broadcast_in_dim", type, {x, makeShape(sizes)},
                   axes);
}

Value hlo::Builder::pad(Value x, ArrayRef<Size> sizes) {
  RankedTensorType type = typeWith(sizes, getElementTypeOrSelf(x));
  if (isUnchanged(x, type))
    return x;
  Value zero = zeros({}, type.getElementType());
  Axes none(sizes.size(), 0), high;
  if (!type.hasStaticShape()) {
    Value noPadding = makeShape(getSizes(none)), have = makeShape(getSizes(x));
    Value extra =
        makeValue("subtract", have.getType(), {makeShape(sizes), have});
    return makeValue("dynamic_pad", type,
                     {x, zero, noPadding, extra, noPadding});
  }
  for (auto [to, from] : llvm::zip_equal(type.getShape(), typeOf(x).getShape()))
    high.push_back(to - from);
  return makeValue("pad", type, {x, zero},
                   {integers("edge_padding_low", none),
                    integers("edge_padding_high", high),
                    integers("interior_padding", none)});
}

Value hlo::Builder::slice(Value x, ArrayRef<int64_t> starts,
                          ArrayRef<Size> sizes) {
  RankedTensorType type = typeWith(sizes, getElementTypeOrSelf(x));
  if (isUnchanged(x, type))
    return x;
  Axes strides(sizes.size(), 1), limits;
  if (!type.hasStaticShape()) {
    Value start = makeShape(getSizes(starts));
    Value limit = makeValue("add", start.getType(), {start, makeShape(sizes)});
    return makeValue("real_dynamic_slice", type,
                     {x, start, limit, makeShape(getSizes(strides))});
  }
  for (auto [start, size] : llvm::zip_equal(starts, type.getShape()))
    limits.push_back(start + size);
  return makeValue("slice", type, x,
                   {integers("start_indices", starts),
                    integers("limit_indices", limits),
                    integers("strides", strides)});
}

Value hlo::Builder::concatenate(ValueRange parts, int64_t axis) {
  if (parts.size() == 1)
    return parts.front();
  Axes shape(typeOf(parts.front()).getShape());
  for (Value part : parts.drop_front())
    shape[axis] += typeOf(part).getDimSize(axis);
  return makeValue("concatenate", typeOf(parts.front()).clone(shape), parts,
                   {{"dimension", getI64IntegerAttr(axis)}});
}

Value hlo::Builder::iota(ArrayRef<Size> sizes, int64_t axis) {
  RankedTensorType type = typeWith(sizes, getI32Type());
  NamedAttribute along{"iota_dimension", getI64IntegerAttr(axis)};
  return type.hasStaticShape()
             ? makeValue("iota", type, {}, along)
             : makeValue("dynamic_iota", type, makeShape(sizes), along);
}

/// `name = [1, 2], ` for all axes of `x` but the first; nothing for a vector.
static std::string listInnerAxes(StringRef name, Value x) {
  auto axes = llvm::to_vector(llvm::seq<int64_t>(1, typeOf(x).getRank()));
  return axes.empty()
             ? ""
             : llvm::formatv("{0} = [{1}], ", name, llvm::iterator_range(axes))
                   .str();
}

Value hlo::Builder::take(Value x, Value indices) {
  Axes shape(typeOf(x).getShape()), entry = shape;
  shape.front() = typeOf(indices).getDimSize(0);
  entry.front() = 1;
  NamedAttribute numbers =
      parsed("dimension_numbers",
             "#stablehlo.gather<" + listInnerAxes("offset_dims", x) +
                 "collapsed_slice_dims = [0], start_index_map = "
                 "[0], index_vector_dim = 1>");
  if (ShapedType::isStaticShape(entry))
    return makeValue("gather", typeOf(x).clone(shape), {x, indices},
                     {numbers, integers("slice_sizes", entry)});
  Sizes sizes = getSizes(x);
  sizes.front() = getIndexAttr(1);
  return makeValue("dynamic_gather", typeOf(x).clone(shape),
                   {x, indices, makeShape(sizes)}, numbers);
}

Value hlo::Builder::combineAt(ReduceKind kind, Value x, Value indices,
                              Size count) {
  Sizes sizes = getSizes(x);
  sizes.front() = count;
  Type element = getElementTypeOrSelf(x);
  Value start = broadcast(zeros({}, element), sizes);
  Operation *op = make(
      "scatter", start.getType(), {start, indices, x},
      parsed("scatter_dimension_numbers",
             "#stablehlo.scatter<" + listInnerAxes("update_window_dims", x) +
                 "inserted_window_dims = [0], scatter_dims_to_operand_dims = "
                 "[0], index_vector_dim = 1>"),
      /*regions=*/1);
  fillWith(op->getRegion(0), kind == ReduceKind::Sum ? "add" : "maximum",
           element);
  return op->getResult(0);
}

Value hlo::Builder::reduce(Value x, ArrayRef<int64_t> axes, StringRef name) {
  Axes shape;
  for (auto [axis, size] : llvm::enumerate(typeOf(x).getShape()))
    if (!llvm::is_contained(axes, int64_t(axis)))
      shape.push_back(size);
  Type element = getElementTypeOrSelf(x);
  Operation *op =
      make("reduce", typeOf(x).clone(shape), {x, zeros({}, element)},
           integers("dimensions", axes), /*regions=*/1);
  fillWith(op->getRegion(0), name, element);
  return op->getResult(0);
}

Value hlo::Builder::reduceMax(Value x, ArrayRef<int64_t> axes) {
  return reduce(x, axes, "maximum");
}

Operation *hlo::Builder::makeProduct(Value lhs, Value rhs,
                                     const Contraction &axes, Type element) {
  SmallVector<std::string> fields;
  auto addField = [&](StringRef name, const Axes &list) {
    if (!list.empty())
      fields.push_back(
          llvm::formatv("{0}_dimensions = [{1}]", name,
                        llvm::make_range(list.begin(), list.end())));
  };
  addField("lhs_batching", axes.batch[0]);
  addField("rhs_batching", axes.batch[1]);
  addField("lhs_contracting", axes.contracted[0]);
  addField("rhs_contracting", axes.contracted[1]);
  Contraction dot = axes;
  dot.op =
      make("dot_general", getNoneType(), {lhs, rhs},
           {parsed("dot_dimension_numbers",
                   "#stablehlo.dot<" + llvm::join(fields, ", ") + ">"),
            parsed("precision_config",
                   llvm::formatv(
                       "[#stablehlo<precision {0}>, #stablehlo<precision {0}>]",
                       axes.isPrecise ? "HIGHEST" : "DEFAULT"))});
  dot.op->getResult(0).setType(
      RankedTensorType::get(dot.getResultShape(), element));
  return dot.op;
}

Value hlo::Builder::matmul(Value lhs, Value rhs, bool isPrecise, Type element) {
  int64_t last = typeOf(lhs).getRank() - 1;
  Axes batch(last - 1, 0);
  return makeProduct(lhs, rhs,
                     {nullptr, {batch, batch}, {{last}, {last}}, isPrecise},
                     element)
      ->getResult(0);
}

ValueRange hlo::Builder::launch(LaunchOp op, ArrayRef<Sizes> resultSizes) {
  SmallVector<Value> operands(op.getInputs());
  SmallVector<NamedAttribute> attributes{
      {"call_target_name",
       getStringAttr(op.getTarget() == "cpu" ? "fp8_launch_cpu"
                                             : "fp8_launch_cuda")},
      {"api_version", getI32IntegerAttr(4)},
      {"backend_config", getDictionaryAttr({{"image", op.getImageAttr()}})}};

  if (!resultSizes.empty()) {
    Axes positions;
    for (const Sizes &sizes : resultSizes) {
      positions.push_back(operands.size());
      operands.push_back(sizes.empty() ? zeros(0, getI32Type())
                                       : makeShape(sizes));
    }
    attributes.emplace_back("indices_of_shape_operands",
                            getI64TensorAttr(positions));
  }

  if (auto pairs = op->getAttrOfType<DenseI64ArrayAttr>(kInPlaceAttr)) {
    SmallVector<std::string> aliases;
    for (int64_t i = 0; i + 1 < pairs.size(); i += 2)
      aliases.push_back(llvm::formatv(
          "#stablehlo.output_operand_alias<output_tuple_indices = [{0}], "
          "operand_index = {1}, operand_tuple_indices = []>",
          op.getNumResults() > 1 ? std::to_string(pairs[i]) : "",
          pairs[i + 1]));
    attributes.push_back(parsed("output_operand_aliases",
                                "[" + llvm::join(aliases, ", ") + "]"));
  }

  return callRowMajor(op.getResultTypes(), operands, attributes);
}

/// Without layouts, XLA may choose any.
ValueRange hlo::Builder::callRowMajor(TypeRange results, ValueRange operands,
                                      SmallVector<NamedAttribute> attributes) {
  auto getLayouts = [&](TypeRange types) {
    return getArrayAttr(llvm::map_to_vector(types, [&](Type type) -> Attribute {
      return getIndexTensorAttr(llvm::to_vector(
          llvm::reverse(llvm::seq(cast<ShapedType>(type).getRank()))));
    }));
  };
  attributes.emplace_back("operand_layouts", getLayouts(operands));
  attributes.emplace_back("result_layouts", getLayouts(results));
  return make("custom_call", results, operands, attributes)->getResults();
}

/// The position of entry `index` of the first axis.
static SmallVector<Value> getStarts(HostBuilder &b, Value stack, Value index) {
  SmallVector<Value> starts(typeOf(stack).getRank(),
                            b.zeros({}, getElementTypeOrSelf(index)));
  starts.front() = index;
  return starts;
}

Value hlo::Builder::readEntry(Value stack, Value index) {
  Axes shape(typeOf(stack).getShape());
  shape.front() = 1;
  SmallVector<Value> operands{stack};
  operands.append(getStarts(*this, stack, index));
  Value entry = makeValue("dynamic_slice", typeOf(stack).clone(shape), operands,
                          integers("slice_sizes", shape));
  return reshape(entry, ArrayRef(shape).drop_front());
}

Value hlo::Builder::writeEntry(Value stack, Value entry, Value index) {
  Axes shape(typeOf(stack).getShape());
  shape.front() = 1;
  SmallVector<Value> operands{stack, reshape(entry, shape)};
  operands.append(getStarts(*this, stack, index));
  return makeValue("dynamic_update_slice", stack.getType(), operands);
}
