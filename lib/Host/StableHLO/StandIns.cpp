// Dialects that accept any op, type and attribute of their name, for tools
// that lack the real ones. Without them, MLIR takes an op with a region for a
// symbol table, and every op for one with side effects.

#include "StableHLO.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;
using namespace mlir::fp8;

bool hlo::hasEffects(Operation *op) {
  if (getName(op) == "custom_call") {
    auto flag = op->getAttrOfType<BoolAttr>("has_side_effect");
    return flag && flag.getValue();
  }
  static const llvm::StringSet<> names = {"composite", "infeed", "outfeed",
                                          "recv",      "rng",    "send"};
  return op->getNumResults() == 0 || names.contains(getName(op));
}

/// Whether two equal ops may become one.
static bool isMergeable(Operation *op) {
  StringRef name = hlo::getName(op);
  return !hlo::hasEffects(op) && name != "custom_call" &&
         name != "optimization_barrier" && !op->getAttr("channel_handle") &&
         (op->getNumRegions() == 0 || name == "reduce" ||
          name == "reduce_window");
}

namespace {
struct Effects : MemoryEffectOpInterface::FallbackModel<Effects> {
  void
  getEffects(Operation *op,
             SmallVectorImpl<MemoryEffects::EffectInstance> &effects) const {
    if (!isMergeable(op))
      effects.emplace_back(MemoryEffects::Write::get());
  }
};

class StandIn : public Dialect {
public:
  StandIn(StringRef name, MLIRContext *context, TypeID id)
      : Dialect(name, context, id) {
    allowUnknownOperations();
    allowUnknownTypes();
  }

  Attribute parseAttribute(DialectAsmParser &parser, Type type) const override {
    return OpaqueAttr::get(StringAttr::get(getContext(), getNamespace()),
                           parser.getFullSymbolSpec(),
                           type ? type : NoneType::get(getContext()));
  }

  void *getRegisteredInterfaceForOp(TypeID id, OperationName) override {
    return id == TypeID::get<MemoryEffectOpInterface>() ? &effects : nullptr;
  }

private:
  Effects effects;
};
} // namespace

void hlo::registerDialects(DialectRegistry &registry) {
  static constexpr StringLiteral names[] = {"stablehlo", "chlo", "sdy"};
  static SelfOwningTypeID ids[std::size(names)];
  for (size_t i = 0; i < std::size(names); ++i) {
    StringRef name = names[i];
    TypeID id = ids[i];
    if (registry.getDialectAllocator(name))
      continue;
    registry.insert(id, name, [name, id](MLIRContext *context) {
      return context->getOrLoadDialect(name, id, [&] {
        return std::make_unique<StandIn>(name, context, id);
      });
    });
  }
  // A pass cannot name the dialect as a dependency, since it may be either one.
  registry.addExtension(+[](MLIRContext *context, FP8Dialect *) {
    context->getOrLoadDialect("stablehlo");
  });
}
