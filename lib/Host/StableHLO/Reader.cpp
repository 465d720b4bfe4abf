// Reads StableHLO as JAX writes it.

#include "../Constants.h"
#include "StableHLO.h"
#include "fp8/Host/Globals.h"
#include "fp8/Host/Names.h"
#include "fp8/Host/Shapes.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::fp8;
using hlo::getName;

constexpr StringLiteral kFrontendAttributes = "mhlo.frontend_attributes";

namespace {
class Reader final : public Host {
  std::unique_ptr<HostBuilder> makeBuilder(Operation *before) const override {
    return std::make_unique<hlo::Builder>(before);
  }
  LogicalResult normalize(ModuleOp module) const override;
  OpKind getKind(Operation *op) const override;
  bool hasEffects(Operation *op) const override;
  std::optional<Contraction> getContraction(Operation *op) const override;
  std::optional<View> getView(Value value) const override;
  std::optional<Pointwise> getPointwise(Value value) const override {
    return hlo::readPointwise(value);
  }
  std::optional<Reduction> getReduction(Value value) const override {
    return hlo::readReduction(value);
  }
  std::optional<int64_t> getCountedAxis(Value value) const override {
    Operation *op = value.getDefiningOp();
    auto axis = llvm::is_contained({"iota", "dynamic_iota"}, getName(op))
                    ? op->getAttrOfType<IntegerAttr>("iota_dimension")
                    : nullptr;
    return axis && axis.getValue().ult(typeOf(value).getRank())
               ? std::optional(axis.getValue().getSExtValue())
               : std::nullopt;
  }
  Value getReshaped(Value value) const override;
  std::optional<EqualPart> getPart(Value value) const override;
  std::optional<int64_t> getFixedStart(Value value) const override;
  DenseElementsAttr getConstant(Value value) const override;
  Block &getLoopBody(Operation *loop) const override {
    return loop->getRegion(1).front();
  }
  std::optional<int64_t> getTripCount(Operation *loop) const override;
  std::optional<std::pair<Value, Value>>
  getStackedEntry(OpResult result) const override;
  Devices getDevices(ModuleOp module) const override;
  bool isPartitioned(Operation *op) const override;
  SmallVector<std::string> takeScopes(Operation *op) const override;
  FlatSymbolRefAttr getInlinable(Operation *op) const override;

  std::optional<int64_t> getInteger(Value value) const;
  /// `start + step * t` in iteration t of a loop.
  struct Progression {
    int64_t start, step;
  };
  std::optional<Progression> getProgression(Value value, Operation *loop,
                                            int depth = 8) const;
};
} // namespace

const Host &hlo::getHost() {
  static const Reader reader;
  return reader;
}

LogicalResult Reader::normalize(ModuleOp module) const {
  normalizeGlobals(module, *this);
  // torch-mlir writes constants as resources, which XLA refuses.
  module.walk([](Operation *op) {
    if (getName(op) == "constant" &&
        op->getAttrOfType<DenseResourceElementsAttr>("value"))
      if (DenseElementsAttr elements = readElements(op->getAttr("value")))
        op->setAttr("value", elements);
  });
  return takeNames(module);
}

OpKind Reader::getKind(Operation *op) const {
  StringRef fullName = op->getName().getStringRef();
  // One with no operands and no results names no mesh. JAX leaves such behind.
  if (fullName == hlo::kManualComputation)
    return op->getNumOperands() + op->getNumResults() > 0 ? OpKind::PerDevice
                                                          : OpKind::Other;
  static const llvm::StringSet<> elementwise = {"abs",
                                                "add",
                                                "and",
                                                "atan2",
                                                "bitcast_convert",
                                                "cbrt",
                                                "ceil",
                                                "clamp",
                                                "compare",
                                                "convert",
                                                "cosine",
                                                "divide",
                                                "exponential_minus_one",
                                                "floor",
                                                "is_finite",
                                                "log",
                                                "log_plus_one",
                                                "logistic",
                                                "maximum",
                                                "minimum",
                                                "multiply",
                                                "negate",
                                                "not",
                                                "or",
                                                "power",
                                                "reduce_precision",
                                                "remainder",
                                                "round_nearest_afz",
                                                "round_nearest_even",
                                                "rsqrt",
                                                "select",
                                                "sign",
                                                "sine",
                                                "sqrt",
                                                "subtract",
                                                "tan",
                                                "tanh",
                                                "xor"};
  if (elementwise.contains(getName(op)) ||
      llvm::is_contained({"chlo.square", "chlo.erf", "chlo.erfc"}, fullName))
    return OpKind::Elementwise;
  return llvm::StringSwitch<OpKind>(getName(op))
      .Case("exponential", OpKind::Exponential)
      .Cases({"broadcast_in_dim", "dynamic_broadcast_in_dim"},
             OpKind::Broadcast)
      .Case("reduce", OpKind::Reduce)
      .Cases({"gather", "dynamic_gather", "scatter"}, OpKind::Lookup)
      .Case("while", OpKind::Loop)
      .Cases({"case", "if"}, OpKind::Branch)
      .Case("optimization_barrier", OpKind::Barrier)
      .Default(OpKind::Other);
}

bool Reader::hasEffects(Operation *op) const {
  StringRef dialect = op->getName().getDialectNamespace();
  if (llvm::is_contained({"stablehlo", "chlo", "sdy"}, dialect))
    return hlo::hasEffects(op);
  return !isMemoryEffectFree(op);
}

std::optional<Contraction> Reader::getContraction(Operation *op) const {
  if (ExpansionOp::replaces(op))
    return std::nullopt;
  if (auto grouped = dyn_cast<GroupedOp>(op)) {
    Contraction dot{op, {}, {{0}, {0}}, grouped.getPrecise()};
    if (grouped.getRhs().getType().getRank() == 3)
      dot = {op, {{}, {0}}, {{1}, {1}}, grouped.getPrecise()};
    dot.groups = grouped.getGroups();
    return dot;
  }
  StringRef name = getName(op);
  if (name == "dot_general" || name == "dot")
    return hlo::readProduct(op);
  Contraction other{op};
  if (name == "convolution" || name == "dynamic_conv")
    other.unsupported = kConvolution;
  else if (name == "einsum")
    other.unsupported = "an einsum, and no dot_general";
  else if (hlo::isRaggedDot(op))
    other.unsupported = "a ragged product that cannot be grouped";
  else if (auto what = op->getAttrOfType<StringAttr>("fp8.product");
           what && !what.empty() && name == "custom_call")
    other.unsupported = what.getValue();
  else
    return std::nullopt;
  return other;
}

DenseElementsAttr Reader::getConstant(Value value) const {
  DenseElementsAttr constant;
  if (Operation *op = value.getDefiningOp(); getName(op) == "constant")
    constant = readElements(op->getAttr("value"));
  else
    matchPattern(value, m_Constant(&constant));
  return constant && constant.getType() == value.getType() ? constant : nullptr;
}

std::optional<int64_t> Reader::getInteger(Value value) const {
  auto constant = dyn_cast_if_present<DenseIntElementsAttr>(getConstant(value));
  if (!constant || !constant.isSplat())
    return std::nullopt;
  return constant.getSplatValue<APInt>().trySExtValue();
}

/// Whether `entry` has the shape of one entry of the first axis of `stack`.
static bool isEntryOf(Value entry, Value stack) {
  ArrayRef<int64_t> part = cast<ShapedType>(entry.getType()).getShape(),
                    whole = cast<ShapedType>(stack.getType()).getShape();
  return !part.empty() && part.front() == 1 &&
         part.drop_front() == whole.drop_front() &&
         !ShapedType::isDynamic(whole.front());
}

std::optional<int64_t> Reader::getFixedStart(Value value) const {
  Operation *op = value.getDefiningOp();
  StringRef name = getName(op);
  if (name != "slice" && name != "dynamic_slice")
    return std::nullopt;
  RankedTensorType part = typeOf(value), whole = typeOf(op->getOperand(0));
  if (!whole.hasStaticShape() || whole.getRank() == 0 ||
      part.getShape().drop_front() != whole.getShape().drop_front() ||
      llvm::any_of(hlo::getIntegers(op, "strides"),
                   [](int64_t stride) { return stride != 1; }))
    return std::nullopt;
  std::optional<int64_t> start =
      name == "slice" ? hlo::getIntegers(op, "start_indices").front()
                      : getInteger(op->getOperand(1));
  return start && *start >= 0 &&
                 *start <= whole.getDimSize(0) - part.getDimSize(0)
             ? start
             : std::nullopt;
}

std::optional<EqualPart> Reader::getPart(Value value) const {
  Operation *op = value.getDefiningOp();
  // PyTorch's rows may be symbolic, so its front names a part's first column.
  Axes starts = getName(op) == "slice" ? hlo::getIntegers(op, "start_indices")
                : getName(op) == "custom_call"
                    ? hlo::getIntegers(op, "torch.starts")
                    : Axes();
  if (starts.empty() || op->getNumOperands() == 0 ||
      llvm::any_of(hlo::getIntegers(op, "strides"),
                   [](int64_t stride) { return stride != 1; }))
    return std::nullopt;
  ArrayRef<int64_t> part = shapeOf(value), whole = shapeOf(op->getOperand(0));
  if (part.size() != whole.size() || part.size() != starts.size() ||
      part == whole)
    return std::nullopt;
  int64_t axis = llvm::mismatch(part, whole).first - part.begin(),
          length = part[axis], start = starts[axis];
  if (part.drop_front(axis + 1) != whole.drop_front(axis + 1) || length < 1 ||
      start < 0 || start >= whole[axis] || whole[axis] % length != 0 ||
      start % length != 0)
    return std::nullopt;
  return EqualPart{op->getOperand(0),
                   {axis, start / length, whole[axis] / length}};
}

static bool isFence(Operation *op) {
  auto target = op->getAttrOfType<StringAttr>("call_target_name");
  return llvm::is_contained({"stablehlo.reduce_precision",
                             "stablehlo.all_gather", "sdy.sharding_constraint",
                             "sdy.reshard"},
                            op->getName().getStringRef()) ||
         (target && target == "Sharding");
}

std::optional<View> Reader::getView(Value value) const {
  using Kind = View::Kind;
  Operation *op = value.getDefiningOp();
  auto to = dyn_cast<RankedTensorType>(value.getType());
  if (!op || !to || op->getNumOperands() == 0)
    return std::nullopt;
  StringRef name = getName(op);
  if (name == "optimization_barrier")
    return View{Kind::Barrier,
                op->getOperand(cast<OpResult>(value).getResultNumber())};

  Value source = op->getOperand(0);
  auto from = dyn_cast<RankedTensorType>(source.getType());
  if (!from || op->getNumResults() != 1)
    return std::nullopt;
  if (isFence(op) && from.getRank() == to.getRank())
    return View{Kind::Fence, source};
  if (name == "convert" && isa<FloatType>(from.getElementType()) &&
      isa<FloatType>(to.getElementType()))
    return View{Kind::Convert, source};
  if (name == "transpose")
    return View{Kind::Transpose, source, hlo::getIntegers(op, "permutation")};
  if (name == "dynamic_slice" && isEntryOf(value, source) &&
      !getInteger(op->getOperand(1)))
    return View{Kind::Index, source, {}, op->getOperand(1)};

  bool keepsOrder =
      name == "reshape" ||
      (name == "broadcast_in_dim" &&
       llvm::is_sorted(hlo::getIntegers(op, "broadcast_dimensions")));
  if (keepsOrder && from.hasStaticShape() && to.hasStaticShape() &&
      from.getNumElements() == to.getNumElements())
    return View{Kind::Reshape, source};
  return std::nullopt;
}

Value Reader::getReshaped(Value value) const {
  Operation *op = value.getDefiningOp();
  StringRef name = getName(op);
  if ((name == "reshape" || name == "dynamic_reshape") &&
      op->getNumOperands() > 0 &&
      isa<RankedTensorType>(op->getOperand(0).getType()))
    return op->getOperand(0);
  std::optional<View> view = getView(value);
  return view && view->kind == View::Kind::Reshape ? view->source : nullptr;
}

static bool isLessThan(Operation *op) {
  return getName(op) == "compare" && op->getNumOperands() == 2 &&
         StringRef(hlo::getText(op, "comparison_direction")).contains(" LT");
}

std::optional<Reader::Progression>
Reader::getProgression(Value value, Operation *loop, int depth) const {
  if (std::optional<int64_t> constant = getInteger(value))
    return llvm::isInt<40>(*constant) ? std::optional(Progression{*constant, 0})
                                      : std::nullopt;
  auto follow = [&](Value operand) {
    return depth > 0 ? getProgression(operand, loop, depth - 1) : std::nullopt;
  };

  if (auto argument = dyn_cast<BlockArgument>(value);
      argument && argument.getOwner()->getParentOp() == loop) {
    unsigned i = argument.getArgNumber();
    Value current = getLoopBody(loop).getArgument(i),
          next = getLoopBody(loop).back().getOperand(i);
    Operation *add = next.getDefiningOp();
    std::optional<Progression> start = follow(loop->getOperand(i)), step;
    if (next == current)
      return start;
    if (getName(add) == "add" && add->getNumOperands() == 2 &&
        add->getOperand(0) == current)
      step = follow(add->getOperand(1));
    return start && step && step->step == 0
               ? std::optional(Progression{start->start, step->start})
               : std::nullopt;
  }

  Operation *op = value.getDefiningOp();
  StringRef name = getName(op);
  if (name == "convert")
    return follow(op->getOperand(0));
  // JAX wraps a negative index around, which one that fills a stack never is.
  if (name == "select" && op->getNumOperands() == 3) {
    Operation *test = op->getOperand(0).getDefiningOp();
    if (isLessThan(test) && test->getOperand(0) == op->getOperand(2) &&
        getInteger(test->getOperand(1)) == 0)
      return follow(op->getOperand(2));
  }
  if ((name != "add" && name != "subtract") || op->getNumOperands() != 2)
    return std::nullopt;
  std::optional<Progression> a = follow(op->getOperand(0)),
                             b = follow(op->getOperand(1));
  int64_t sign = name == "add" ? 1 : -1;
  if (!a || !b)
    return std::nullopt;
  return Progression{a->start + sign * b->start, a->step + sign * b->step};
}

std::optional<int64_t> Reader::getTripCount(Operation *loop) const {
  Operation *compare =
      loop->getRegion(0).front().back().getOperand(0).getDefiningOp();
  if (!isLessThan(compare))
    return std::nullopt;
  auto counter = getProgression(compare->getOperand(0), loop),
       limit = getProgression(compare->getOperand(1), loop);
  if (!counter || !limit || counter->step <= 0 || limit->step != 0)
    return std::nullopt;
  return std::max<int64_t>(
      llvm::divideCeilSigned(limit->start - counter->start, counter->step), 0);
}

std::optional<std::pair<Value, Value>>
Reader::getStackedEntry(OpResult result) const {
  Block &body = getLoopBody(result.getOwner());
  Value stack = body.getArgument(result.getResultNumber());
  Operation *write =
      body.back().getOperand(result.getResultNumber()).getDefiningOp();
  if (getName(write) != "dynamic_update_slice" ||
      write->getOperand(0) != stack || !stack.hasOneUse() ||
      !isEntryOf(write->getOperand(1), stack))
    return std::nullopt;
  int64_t length = typeOf(stack).getDimSize(0);
  std::optional<Progression> index =
      getProgression(write->getOperand(2), result.getOwner());
  if (!index || getTripCount(result.getOwner()) != length ||
      std::abs(index->step) != 1 ||
      index->start != (index->step > 0 ? 0 : length - 1))
    return std::nullopt;
  return std::pair(write->getOperand(1), write->getOperand(2));
}

Operation *hlo::findMesh(Operation *manualComputation) {
  auto module = manualComputation->getParentOfType<ModuleOp>();
  std::string text = getText(manualComputation, "out_shardings") +
                     getText(manualComputation, "in_shardings");
  StringRef name = StringRef(text).split('@').second.split(',').first.trim();
  for (Operation &op : *module.getBody()) {
    auto symbol = op.getAttrOfType<StringAttr>("sym_name");
    if (op.getName().getStringRef() == "sdy.mesh" && symbol && symbol == name)
      return &op;
  }
  return nullptr;
}

static int64_t getCount(ModuleOp module, StringRef attribute) {
  auto count = module->getAttrOfType<IntegerAttr>(attribute);
  return count ? count.getValue().getSExtValue() : 1;
}

Devices Reader::getDevices(ModuleOp module) const {
  Devices devices{getCount(module, "mhlo.num_partitions"),
                  getCount(module, "mhlo.num_replicas"),
                  {}};
  for (Operation &op : *module.getBody())
    if (op.getName().getStringRef() == "sdy.mesh")
      for (auto &[name, size] : hlo::parseMeshAxes(hlo::getText(&op, "mesh")))
        if (!llvm::is_contained(devices.meshAxes, name))
          devices.meshAxes.push_back(name);
  return devices;
}

bool Reader::isPartitioned(Operation *op) const {
  int64_t left =
      getCount(op->getParentOfType<ModuleOp>(), "mhlo.num_partitions");
  for (op = op->getParentOp(); op && left > 1; op = op->getParentOp()) {
    if (getKind(op) != OpKind::PerDevice)
      continue;
    auto manual = hlo::parseMeshAxes(hlo::getText(op, "manual_axes"));
    for (auto &[name, size] :
         hlo::parseMeshAxes(hlo::getText(hlo::findMesh(op), "mesh")))
      if (size > 0 && llvm::is_contained(llvm::make_first_range(manual), name))
        left /= size;
  }
  return left > 1;
}

/// fp8opt.autocast sets the frontend attribute `fp8_scope_<depth>`.
SmallVector<std::string> Reader::takeScopes(Operation *op) const {
  auto attributes = op->getAttrOfType<DictionaryAttr>(kFrontendAttributes);
  if (!attributes)
    return {};
  std::map<unsigned, std::string> scopes;
  NamedAttrList others;
  for (NamedAttribute entry : attributes) {
    StringRef name = entry.getName();
    auto text = dyn_cast<StringAttr>(entry.getValue());
    unsigned depth;
    if (text && name.consume_front("fp8_scope_") &&
        !name.getAsInteger(10, depth))
      scopes[depth] = text.str();
    else
      others.push_back(entry);
  }
  if (others.empty())
    op->removeAttr(kFrontendAttributes);
  else
    op->setAttr(kFrontendAttributes, others.getDictionary(op->getContext()));
  return llvm::to_vector(llvm::make_second_range(scopes));
}

FlatSymbolRefAttr Reader::getInlinable(Operation *op) const {
  FlatSymbolRefAttr callee;
  if (auto call = dyn_cast<func::CallOp>(op); call && !call.getNoInline())
    callee = call.getCalleeAttr();
  // XLA has a kernel for the one whose operands are in FP8 already.
  else if (getName(op) == "composite" && !hlo::isRaggedDot(op) &&
           op->getAttr("name") !=
               StringAttr::get(op->getContext(), "xla.scaled_dot"))
    callee = op->getAttrOfType<FlatSymbolRefAttr>("decomposition");
  if (!callee || op->hasAttr("mhlo.sharding"))
    return nullptr;
  auto attributes = op->getAttrOfType<DictionaryAttr>(kFrontendAttributes);
  bool isPinned =
      attributes && llvm::any_of(attributes, [](NamedAttribute entry) {
        return entry.getName().strref().starts_with("_") ||
               entry.getName() == "inlineable";
      });
  return isPinned ? nullptr : callee;
}
