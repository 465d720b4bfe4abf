#include "fp8/Host/Library.h"
#include "StableHLO.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::fp8;

bool fp8::hasLibrary(const Host &host) { return &host == &hlo::getHost(); }

static Value make(OpBuilder &b, StringRef name, ValueRange operands,
                  Type element, ArrayRef<NamedAttribute> attributes) {
  auto type = RankedTensorType::get(
      {typeOf(operands[0]).getDimSize(0), typeOf(operands[1]).getDimSize(0)},
      element);
  OperationState state(static_cast<HostBuilder &>(b).getLoc(), name, operands,
                       type, attributes);
  return b.create(state)->getResult(0);
}

Value fp8::callXlaProduct(HostBuilder &b, Value lhs, Value rhs,
                          bool splitAccumulator, Type element) {
  // Without an algorithm, XLA may multiply in a kernel of its own, which never
  // splits the accumulator.
  std::string algorithm = llvm::formatv(
      "#stablehlo.dot_algorithm<lhs_precision_type = {0}, rhs_precision_type = "
      "{1}, accumulation_type = f32, lhs_component_count = 1, "
      "rhs_component_count = 1, num_primitive_operations = 1, "
      "allow_imprecise_accumulation = {2}>",
      getElementTypeOrSelf(lhs), getElementTypeOrSelf(rhs), !splitAccumulator);
  Value product = b.matmul(lhs, rhs, /*isPrecise=*/false, element);
  product.getDefiningOp()->setAttr("algorithm",
                                   parseAttribute(algorithm, b.getContext()));
  return product;
}

Value fp8::callXlaScaledProduct(HostBuilder &b, ValueRange operands,
                                func::FuncOp meaning) {
  Type element = getElementTypeOrSelf(meaning.getResultTypes().front());
  std::string settings =
      llvm::formatv("{{dimension_numbers = [[[1], [1]], [[], []]], "
                    "preferred_element_type = {0}}",
                    element);
  return make(
      b, "stablehlo.composite", operands, element,
      {{"name", b.getStringAttr("xla.scaled_dot")},
       {"decomposition", SymbolRefAttr::get(meaning)},
       {"composite_attributes", parseAttribute(settings, b.getContext())}});
}

Value fp8::callTorchProduct(HostBuilder &b, ValueRange operands,
                            ArrayRef<int64_t> transposed, bool splitAccumulator,
                            Type element) {
  return make(b, "stablehlo.custom_call", operands, element,
              {{"call_target_name", b.getStringAttr("scaled_mm")},
               {"torch.transposed", b.getDenseI64ArrayAttr(transposed)},
               {"torch.fast_accum", b.getI64IntegerAttr(!splitAccumulator)}});
}

Value fp8::callTorchGroupedProduct(HostBuilder &b, ValueRange operands,
                                   bool splitAccumulator, Type result) {
  Value product =
      make(b, "stablehlo.custom_call", operands, getElementTypeOrSelf(result),
           {{"call_target_name", b.getStringAttr("scaled_grouped_mm")},
            {"torch.fast_accum", b.getI64IntegerAttr(!splitAccumulator)}});
  product.setType(result);
  return product;
}
