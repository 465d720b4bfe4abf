#include "Rows.h"
#include "fp8/Host/Shapes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fp8;

static std::optional<double> toNumber(Attribute element) {
  if (auto real = dyn_cast<FloatAttr>(element))
    return real.getValueAsDouble();
  auto integer = dyn_cast<IntegerAttr>(element);
  if (!integer)
    return std::nullopt;
  return integer.getValue().roundToDouble(!integer.getType().isInteger(1));
}

std::optional<double> fp8::getSplat(const Host &host, Value value) {
  DenseElementsAttr constant = host.getConstant(value);
  return constant && constant.isSplat()
             ? toNumber(constant.getSplatValue<Attribute>())
             : std::nullopt;
}

/// In f64, and with no rounding; nothing for an op that no softmax holds.
static std::optional<double> compute(Operation &op, ArrayRef<double> in) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return toNumber(constant.getValue());
  double a = in.empty() ? 0 : in.front(), c = in.size() > 1 ? in[1] : 0;
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return arith::applyCmpPredicate(compare.getPredicate(), APFloat(a),
                                    APFloat(c));
  return llvm::StringSwitch<std::optional<double>>(op.getName().stripDialect())
      .Cases({"extf", "truncf", "uitofp", "sitofp", "extui", "extsi"}, a)
      .Case("addf", a + c)
      .Case("subf", a - c)
      .Case("mulf", a * c)
      .Case("divf", a / c)
      .Case("negf", -a)
      .Case("exp", std::exp(a))
      .Case("log", std::log(a))
      .Case("sqrt", std::sqrt(a))
      .Case("rsqrt", 1 / std::sqrt(a))
      .Case("powf", std::pow(a, c))
      .Cases({"maximumf", "maxnumf"}, std::max(a, c))
      .Case("select", a != 0       ? c
                      : in.empty() ? 0
                                   : in.back())
      .Case("andi", a != 0 && c != 0)
      .Case("ori", a != 0 || c != 0)
      .Case("xori", (a != 0) != (c != 0))
      .Default(std::nullopt);
}

static double roundTo(Type type, double value) {
  auto real = dyn_cast<FloatType>(type);
  return real ? FloatAttr::get(real, value).getValueAsDouble() : value;
}

static std::optional<double> compute(Formula &formula, ArrayRef<double> in,
                                     bool rounds = false) {
  llvm::SmallDenseMap<Value, double> values;
  for (auto [argument, value] :
       llvm::zip_equal(formula.getBlock().getArguments(), in))
    values[argument] = value;
  for (Operation &op : formula.getBlock()) {
    bool isBitwise = isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op);
    std::optional<double> result =
        compute(op, llvm::map_to_vector(op.getOperands(), [&](Value operand) {
                  return values.lookup(operand);
                }));
    if (!result || (isBitwise && !op.getResult(0).getType().isInteger(1)))
      return std::nullopt;
    Value own = op.getResult(0);
    values[own] = rounds ? roundTo(own.getType(), *result) : *result;
  }
  return values.lookup(formula.getResults().front());
}

static bool isTruth(Value value) {
  return getElementTypeOrSelf(value).isInteger(1);
}

static bool canRun(const Pointwise &map) {
  return compute(*map.formula, SmallVector<double>(map.inputs.size(), 1))
      .has_value();
}

/// Whether `value` is computed from constants alone, and from masks unless
/// nothing is opened.
bool RowProgram::canOpen(Value value, Operation *user, int left) const {
  value = findSource(host, {value, getOwnLayout(value)}, user).value;
  if (getSplat(host, value))
    return true;
  if (isTruth(value))
    return opens != Opens::Nothing;
  std::optional<Pointwise> map = left ? host.getPointwise(value) : std::nullopt;
  return map && canRun(*map) && llvm::all_of(map->inputs, [&](auto &input) {
           return canOpen(input.value, user, left - 1);
         });
}

/// A maximum only guards against minus infinity, and a comparison only finds
/// that or a row's largest score.
bool RowProgram::isSmooth(const Node &node) const {
  auto isFloor = [&](size_t input) {
    const Node *source = &nodes[input];
    while (source->kind == Node::Map && source->inputs.size() == 1 &&
           source->formula->getBlock().empty())
      source = &nodes[source->inputs[0]];
    return source->kind == Node::Constant && source->constant <= -1e30;
  };
  return llvm::all_of(node.formula->getBlock(), [&](Operation &op) {
    if (auto compare = dyn_cast<arith::CmpFOp>(op))
      return llvm::is_contained(
          {arith::CmpFPredicate::OEQ, arith::CmpFPredicate::UNE},
          compare.getPredicate());
    return !isa<arith::MaximumFOp, arith::MaxNumFOp>(op) ||
           llvm::any_of(node.inputs, isFloor);
  });
}

std::optional<RowProgram::Node> RowProgram::readMap(const Placed &place,
                                                    Operation *user) {
  std::optional<Pointwise> map = host.getPointwise(place.value);
  if (!map || !canRun(*map))
    return std::nullopt;
  Node node{Node::Map};
  for (const Pointwise::Input &input : map->inputs) {
    std::optional<size_t> step = add(placeInput(input, place.layout), user);
    if (!step)
      return std::nullopt;
    node.inputs.push_back(*step);
  }
  node.formula = std::move(map->formula);
  if (reached.contains(place.value) && !isSmooth(node))
    return std::nullopt;
  return node;
}

/// It must combine the keys, and nothing else.
std::optional<RowProgram::Node> RowProgram::readReduction(const Placed &place,
                                                          Operation *user) {
  std::optional<Reduction> reduction = host.getReduction(place.value);
  if (!reduction)
    return std::nullopt;
  ArrayRef<int64_t> shape = shapeOf(reduction->source);
  Placed source{reduction->source, place.layout};
  bool keepsAxes = shape.size() == place.layout.size();
  Pieces keys = softmax.keys;
  for (int64_t axis : reduction->axes) {
    if (!keepsAxes)
      source.layout.insert(source.layout.begin() + axis, Pieces());
    if (shape[axis] != 1 && (keys.empty() || shape[axis] != keys[0].size))
      return std::nullopt;
    if (shape[axis] != 1)
      source.layout[axis] = std::exchange(keys, {});
  }
  std::optional<size_t> step = keys.empty() ? add(source, user) : std::nullopt;
  if (!step)
    return std::nullopt;
  return Node{reduction->kind == ReduceKind::Sum ? Node::Sum : Node::Max,
              {*step}};
}

std::optional<RowProgram::Node> RowProgram::read(const Placed &place,
                                                 Operation *user) {
  Value value = place.value;
  if (value.getDefiningOp() == softmax.scores->dot.op)
    return place.layout == getOwnLayout(value)
               ? std::optional(Node{Node::Scores})
               : std::nullopt;
  if (value == spreads) {
    if (spreadsLayout.value_or(place.layout) != place.layout)
      return std::nullopt;
    spreadsLayout = place.layout;
    return Node{Node::Spreads};
  }
  if (reached.contains(value)) {
    std::optional<Node> node = readMap(place, user);
    return node ? std::move(node) : readReduction(place, user);
  }
  if (std::optional<double> constant = getSplat(host, value))
    return Node{Node::Constant, {}, *constant};

  std::optional<Pointwise> map = host.getPointwise(value);
  bool onlyRepeats = map && map->formula->getBlock().empty();
  if (onlyRepeats ||
      (map && canRun(*map) && (opens == Opens::Masks || !isTruth(value)) &&
       llvm::all_of(map->inputs, [&](const Pointwise::Input &input) {
         return canOpen(input.value, user);
       })))
    return readMap(place, user);
  if (!isTruth(value) && !isa<FloatType>(getElementTypeOrSelf(value)))
    return std::nullopt;
  SmallVector<Placed> &list = isTruth(value) ? masks : biases;
  list.push_back(place);
  return Node{isTruth(value) ? Node::Mask : Node::Bias, {list.size() - 1}};
}

std::optional<size_t> RowProgram::add(Placed place, Operation *user) {
  std::optional<size_t> step = addSource(place, user);
  if (!step || !reached.contains(place.value))
    return step;
  // A source is found through conversions, yet one may round a score away.
  for (const Step &each : findPath(host, place.value, user)) {
    if (!each.is(View::Kind::Convert) ||
        typeOf(each.result).getElementTypeBitWidth() >= 32)
      continue;
    nodes.push_back(
        {Node::Round, {*step}, 0, nullptr, getElementTypeOrSelf(each.result)});
    step = nodes.size() - 1;
  }
  return step;
}

std::optional<size_t> RowProgram::addSource(Placed place, Operation *user) {
  // Far above any softmax. They bound the time and the stack.
  constexpr size_t kMaxNodes = 512;
  constexpr int kMaxDepth = 128;
  place = findSource(host, place, user);
  for (Pieces &pieces : place.layout)
    pieces = mergePieces(pieces);
  for (auto &[layout, step] : known.lookup(place.value))
    if (layout == place.layout)
      return step;
  llvm::SaveAndRestore outer(depth, depth + 1);
  std::optional<Node> node = nodes.size() < kMaxNodes && depth < kMaxDepth
                                 ? read(place, user)
                                 : std::nullopt;
  if (!node)
    return std::nullopt;
  nodes.push_back(std::move(*node));
  known[place.value].emplace_back(place.layout, nodes.size() - 1);
  return nodes.size() - 1;
}

Row RowProgram::run(size_t step, const Inputs &inputs) const {
  SmallVector<Row> rows;
  for (const Node &node : ArrayRef(nodes).take_front(step + 1)) {
    Row row;
    switch (node.kind) {
    case Node::Scores:
    case Node::Spreads:
      row = node.kind == Node::Scores ? inputs.scores : inputs.spreads;
      break;
    case Node::Mask:
    case Node::Bias:
      row = (node.kind == Node::Mask ? inputs.masks
                                     : inputs.biases)[node.inputs[0]];
      break;
    case Node::Constant:
      row.fill(node.constant);
      break;
    case Node::Sum:
      row.fill(llvm::sum_of(rows[node.inputs[0]]));
      break;
    case Node::Max:
      row.fill(*llvm::max_element(rows[node.inputs[0]]));
      break;
    case Node::Round:
      for (auto [each, exact] : llvm::zip_equal(row, rows[node.inputs[0]]))
        each = inputs.rounds ? roundTo(node.type, exact) : exact;
      break;
    case Node::Map:
      for (size_t key : llvm::seq(row.size()))
        row[key] = *compute(
            *node.formula,
            llvm::map_to_vector(node.inputs,
                                [&](size_t input) { return rows[input][key]; }),
            inputs.rounds);
    }
    rows.push_back(row);
  }
  return rows.back();
}
