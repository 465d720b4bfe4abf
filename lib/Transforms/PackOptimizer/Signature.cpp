#include "Signature.h"
#include "fp8/Dialect/FP8/IR/Findings.h"
#include "fp8/Transforms/Passes.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::fp8;
using Values = SmallVector<Value>;

constexpr StringLiteral kArrayNames[] = {"values", "scale_inv", "codes",
                                         "codes_scale_inv"};

Values Packed::flatten(Stored stored, Stored copy) {
  Values arrays{stored.values, stored.scaleInv, copy.values, copy.scaleInv};
  llvm::erase(arrays, Value());
  return arrays;
}

static Stored addStored(Block &block, const Packed &packed, Form form) {
  auto add = [&](ArrayRef<int64_t> shape, Type element) -> Value {
    return block.addArgument(RankedTensorType::get(shape, element),
                             packed.carried.argument.getLoc());
  };
  Stored stored{add(packed.layers.shape, form.element)};
  if (form.isScaled)
    stored.scaleInv = add(packed.layers.getLeading(),
                          Float32Type::get(form.element.getContext()));
  return stored;
}

static Form getCopyForm(const Packed &packed) {
  return {Float8E4M3FNType::get(packed.form.element.getContext()), true};
}

static std::pair<Stored, Stored> addArrays(Block &block, const Packed &packed) {
  Stored stored = addStored(block, packed, packed.form);
  return {stored, packed.hasCopy ? addStored(block, packed, getCopyForm(packed))
                                 : Stored()};
}

void fp8::addArguments(Packed &packed) {
  std::tie(packed.argument, packed.argumentCopy) =
      addArrays(*packed.carried.argument.getOwner(), packed);
}

/// Of array `index` in the order of Packed::flatten.
static std::optional<Placement> getPlacement(const Packed &packed,
                                             size_t index) {
  std::optional<Placement> placement = index == 0 ? packed.part : packed.whole;
  if (placement && index % 2 == 1)
    placement->axes.assign(packed.layers.axes, {});
  return placement;
}

static Value place(HostBuilder &b, Value value,
                   const std::optional<Placement> &placement) {
  return placement ? placement->constrain(b, value) : value;
}

/// As integers, since XLA on the CPU widens narrow floats to move them.
static Value gather(HostBuilder &b, const Packed &packed, Value values) {
  if (!packed.part || packed.part->axes == packed.whole->axes)
    return values;
  Type element = getElementTypeOrSelf(values);
  Value bits =
      b.bitcast(values, b.getIntegerType(element.getIntOrFloatBitWidth()));
  return b.bitcast(place(b, place(b, bits, packed.part), packed.whole),
                   element);
}

std::pair<Stored, Stored> fp8::complete(HostBuilder &b, const Packed &packed,
                                        Stored stored, bool inKernels) {
  stored.values = place(b, stored.values, getPlacement(packed, 0));
  if (stored.scaleInv)
    stored.scaleInv = place(b, stored.scaleInv, getPlacement(packed, 1));
  if (!packed.hasCopy)
    return {stored, {}};
  Stored copy = store(b, Computation::getCopy(stored), getCopyForm(packed),
                      packed.layers, inKernels)
                    .front();
  return {stored,
          {place(b, gather(b, packed, copy.values), getPlacement(packed, 2)),
           place(b, copy.scaleInv, getPlacement(packed, 3))}};
}

Value fp8::loadWhole(HostBuilder &b, const Packed &packed, Stored stored) {
  if (getElementTypeOrSelf(stored.values) == packed.form.element)
    stored.values = gather(b, packed, stored.values);
  return b.convert(load(b, stored),
                   getElementTypeOrSelf(packed.carried.argument));
}

/// `build` adds the arguments for a tensor, and returns the results for it.
static void
addFunction(func::FuncOp entry, const Host &host, StringRef name,
            ArrayRef<Packed *> tensors,
            function_ref<Values(HostBuilder &, const Packed &)> build) {
  auto outer = OpBuilder::atBlockEnd(entry->getBlock());
  auto function = func::FuncOp::create(outer, entry.getLoc(), name,
                                       outer.getFunctionType({}, {}));
  outer.setInsertionPointToEnd(function.addEntryBlock());
  auto terminator = func::ReturnOp::create(outer, entry.getLoc());
  std::unique_ptr<HostBuilder> b = host.makeBuilder(terminator);
  Values results;
  for (const Packed *packed : tensors)
    results.append(build(*b, *packed));
  terminator->setOperands(results);
  function.setType(outer.getFunctionType(function.front().getArgumentTypes(),
                                         ValueRange(results).getTypes()));
}

static Values buildPack(HostBuilder &b, const Packed &packed) {
  Value original = packed.carried.argument;
  Value wide =
      place(b, b.getBlock()->addArgument(original.getType(), original.getLoc()),
            packed.part);
  auto [stored, copy] =
      complete(b, packed,
               store(b, Computation::getCopy({wide}), packed.form,
                     packed.layers, /*inKernels=*/false)
                   .front(),
               /*inKernels=*/false);
  return Packed::flatten(stored, copy);
}

static Values buildUnpack(HostBuilder &b, const Packed &packed) {
  return {place(b, loadWhole(b, packed, addArrays(*b.getBlock(), packed).first),
                packed.whole)};
}

static Attribute describe(MLIRContext *context, ArrayRef<Packed *> tensors) {
  SmallVector<Attribute> stored;
  for (const Packed *packed : tensors) {
    size_t count = Packed::flatten(packed->result, packed->resultCopy).size();
    stored.push_back(
        Record(context)
            .set("argument", packed->carried.argument.getArgNumber())
            .set("result", packed->carried.result)
            .set("arrays", ArrayRef(kArrayNames).take_front(count)));
  }
  return Record(context).set("version", 3).set("stored", stored);
}

namespace {
/// One side of the new signature.
struct Side {
  void add(Value value, const NamedAttrList &own) {
    values.push_back(value);
    attributes.push_back(own.getDictionary(value.getContext()));
  }

  Values values;
  SmallVector<DictionaryAttr> attributes;
};
} // namespace

/// The first array keeps the attributes of the tensor, and the others get
/// `shared`.
static NamedAttrList getAttributes(const Packed &packed, size_t index,
                                   DictionaryAttr original,
                                   const NamedAttrList &shared) {
  NamedAttrList attributes = index == 0 ? NamedAttrList(original) : shared;
  attributes.erase(kOptimizerAttr);
  if (std::optional<Placement> placement = getPlacement(packed, index))
    placement->attach(attributes, packed.form.element.getContext());
  return attributes;
}

/// `positions` gets the new index of each old result.
static Side listResults(func::FuncOp entry, ArrayRef<Packed *> byResult,
                        SmallVectorImpl<unsigned> &positions) {
  Side results;
  for (auto [i, packed] : llvm::enumerate(byResult)) {
    positions.push_back(results.values.size());
    DictionaryAttr original = entry.getResultAttrDict(i);
    if (!packed) {
      results.add(entry.front().back().getOperand(i), original);
      continue;
    }
    for (auto [index, array] :
         llvm::enumerate(Packed::flatten(packed->result, packed->resultCopy)))
      results.add(array, getAttributes(*packed, index, original, {}));
  }
  return results;
}

static Side listArguments(func::FuncOp entry, ArrayRef<Packed *> byArgument,
                          ArrayRef<Packed *> byResult,
                          ArrayRef<unsigned> positions) {
  MLIRContext *context = entry.getContext();
  Side arguments;
  for (auto [i, packed] : llvm::enumerate(byArgument)) {
    DictionaryAttr original = entry.getArgAttrDict(i);
    std::optional<unsigned> heir = getHeir(original);
    if (!packed) {
      NamedAttrList attributes(original);
      if (heir)
        setHeir(attributes, context,
                *heir < byResult.size() && !byResult[*heir]
                    ? std::optional(positions[*heir])
                    : std::nullopt);
      arguments.add(entry.getArgument(i), attributes);
      continue;
    }
    for (auto [index, array] : llvm::enumerate(
             Packed::flatten(packed->argument, packed->argumentCopy))) {
      NamedAttrList attributes =
          getAttributes(*packed, index, original, getDonation(original));
      if (heir)
        setHeir(attributes, context, positions[packed->carried.result] + index);
      arguments.add(array, attributes);
    }
  }
  return arguments;
}

void fp8::replaceSignature(func::FuncOp entry, const Host &host,
                           std::deque<Packed> &tensors) {
  SmallVector<Packed *> byArgument(entry.getNumArguments()),
      byResult(entry.getNumResults());
  for (Packed &packed : tensors)
    byArgument[packed.carried.argument.getArgNumber()] =
        byResult[packed.carried.result] = &packed;
  SmallVector<Packed *> ordered = llvm::filter_to_vector(
      byArgument, [](const Packed *packed) { return packed; });
  Builder b(entry);
  addFunction(entry, host, "pack", ordered, buildPack);
  addFunction(entry, host, "unpack", ordered, buildUnpack);
  entry->getParentOp()->setAttr(kPackingAttr,
                                describe(entry.getContext(), ordered));

  SmallVector<unsigned> positions;
  Side results = listResults(entry, byResult, positions),
       arguments = listArguments(entry, byArgument, byResult, positions);
  Block &block = entry.front();
  block.back().setOperands(results.values);
  unsigned count = block.getNumArguments();
  for (Value argument : arguments.values)
    argument.replaceAllUsesWith(
        block.addArgument(argument.getType(), argument.getLoc()));
  block.eraseArguments(0, count);
  entry.setFunctionType(b.getFunctionType(block.getArgumentTypes(),
                                          block.back().getOperandTypes()));
  entry.setAllArgAttrs(arguments.attributes);
  entry.setAllResultAttrs(results.attributes);
}
