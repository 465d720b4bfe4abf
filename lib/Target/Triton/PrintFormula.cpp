// Prints arith and math ops as Triton, one line for each.

#include "Writer.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::triton;

static std::string printConstant(TypedAttr constant) {
  Type type = constant.getType();
  if (auto integer = dyn_cast<IntegerAttr>(constant)) {
    const APInt &bits = integer.getValue();
    int64_t value = type.isInteger(1) ? bits.isOne() : bits.getSExtValue();
    if (!type.isInteger(32))
      return subst("tl.full((), {0}, {1})", value, spell(type));
    return subst(value < 0 ? "({0})" : value > 255 ? "{0:X}" : "{0}", value);
  }
  // Triton takes a subnormal literal for an f64, and -0.0 for 0.0.
  APFloat value = cast<FloatAttr>(constant).getValue();
  if (!type.isF32() || !(value.isNormal() || value.isPosZero())) {
    auto bits =
        IntegerType::get(type.getContext(), type.getIntOrFloatBitWidth());
    return bitcast(
        printConstant(IntegerAttr::get(bits, value.bitcastToAPInt())), type);
  }
  // Enough digits for Python's double to hold the f32 exactly.
  std::string digits;
  llvm::raw_string_ostream(digits)
      << llvm::format("%.17g", value.convertToDouble());
  if (digits.find_first_of(".e") == std::string::npos)
    digits += ".0";
  return value.isNegative() ? "(" + digits + ")" : digits;
}

static const char *getPattern(arith::CmpIPredicate predicate) {
  return llvm::StringSwitch<const char *>(stringifyEnum(predicate).take_back(2))
      .Case("eq", "{0} == {1}")
      .Case("ne", "{0} != {1}")
      .Case("lt", "{0} < {1}")
      .Case("le", "{0} <= {1}")
      .Case("gt", "{0} > {1}")
      .Case("ge", "{0} >= {1}");
}

/// In Triton, as in Python, only `!=` holds for NaN.
static const char *getPattern(arith::CmpFPredicate predicate) {
  return llvm::StringSwitch<const char *>(stringifyEnum(predicate))
      .Case("oeq", "{0} == {1}")
      .Case("olt", "{0} < {1}")
      .Case("ole", "{0} <= {1}")
      .Case("ogt", "{0} > {1}")
      .Case("oge", "{0} >= {1}")
      .Case("one", "({0} < {1}) | ({0} > {1})")
      .Case("ord", "({0} == {0}) & ({1} == {1})")
      .Case("une", "{0} != {1}")
      .Case("ult", "~({0} >= {1})")
      .Case("ule", "~({0} > {1})")
      .Case("ugt", "~({0} <= {1})")
      .Case("uge", "~({0} < {1})")
      .Case("ueq", "~(({0} < {1}) | ({0} > {1}))")
      .Case("uno", "({0} != {0}) | ({1} != {1})")
      .Case("false", "{0} < {0}")
      .Case("true", "~({0} < {0})");
}

/// The expression for `op`, with {0} to {2} for its operands and {3} for the
/// type of its result.
static const char *getPattern(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return getPattern(compare.getPredicate());
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return getPattern(compare.getPredicate());
  if (isa<arith::TruncIOp>(op) &&
      getElementTypeOrSelf(op->getResult(0)).isInteger(1))
    return "({0} & 1) != 0";
  return llvm::StringSwitch<const char *>(op->getName().stripDialect())
      .Cases({"addf", "addi"}, "{0} + {1}")
      .Cases({"subf", "subi"}, "{0} - {1}")
      .Cases({"mulf", "muli"}, "{0} * {1}")
      // `/` is an approximation.
      .Case("divf", "tl.div_rn({0}, {1})")
      .Cases({"remsi", "remui"}, "{0} % {1}")
      .Case("andi", "{0} & {1}")
      .Case("ori", "{0} | {1}")
      .Case("xori", "{0} ^ {1}")
      .Case("shli", "{0} << {1}")
      .Cases({"shrsi", "shrui"}, "{0} >> {1}")
      .Cases({"maxnumf", "maxsi", "maxui"}, "tl.maximum({0}, {1})")
      .Cases({"minnumf", "minsi", "minui"}, "tl.minimum({0}, {1})")
      .Case("maximumf", "tl.maximum({0}, {1}, tl.PropagateNan.ALL)")
      .Case("minimumf", "tl.minimum({0}, {1}, tl.PropagateNan.ALL)")
      // Triton's `-x` is `0 - x`, which is never -0.
      .Case("negf", "{0} * -1.0")
      .Case("absf", "tl.abs({0})")
      .Case("sqrt", "tl.sqrt_rn({0})")
      .Case("rsqrt", "tl.rsqrt({0})")
      .Case("log", "tl.log({0})")
      .Case("erf", "tl.erf({0})")
      .Case("select", "tl.where({0}, {1}, {2})")
      .Case("bitcast", "tl.cast({0}, {3}, bitcast=True)")
      .Cases({"extf", "truncf", "extsi", "extui", "trunci", "uitofp"},
             "tl.cast({0}, {3})")
      .Default(nullptr);
}

/// Triton keeps signedness in types, where arith keeps it in ops.
static bool readsUnsigned(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return stringifyEnum(compare.getPredicate()).starts_with("u");
  return isa<arith::RemUIOp, arith::ShRUIOp, arith::MaxUIOp, arith::MinUIOp,
             arith::ExtUIOp>(op) &&
         !getElementTypeOrSelf(op->getOperand(0)).isInteger(1);
}

/// Triton's own cast leaves each pair of codes in a 16-bit register. If a
/// kernel both packs such a pair and takes it apart, as for a transposed copy,
/// ptxas 12.8 and 12.9 may lose it. So only whole words of four codes leave the
/// cast.
static std::string printEncoding(StringRef values, Type type) {
  std::string convert = subst("cvt.rn.satfinite.{0}x2.f32",
                              isa<Float8E5M2Type>(type) ? "e5m2" : "e4m3");
  return subst("tl.inline_asm_elementwise(\"{{ .reg .b16 a, b; {0} a, $2, $1; "
               "{0} b, $4, $3; mov.b32 $0, {{a, b}; }\", \"=r,r,r,r,r\", "
               "[tl.cast({1}, tl.float32)], {2}, True, 4)",
               convert, values, spell(type));
}

static std::string printOp(Operation *op,
                           SmallVector<std::string, 3> operands) {
  const char *pattern = getPattern(op);
  if (!pattern)
    llvm::report_fatal_error("a formula holds an op with no Triton form: " +
                             op->getName().getStringRef());
  Type input = getElementTypeOrSelf(op->getOperand(0)),
       type = getElementTypeOrSelf(op->getResult(0));
  if (isa<arith::TruncFOp>(op) && type.getIntOrFloatBitWidth() == 8)
    return printEncoding(operands[0], type);
  bool isUnsigned = readsUnsigned(op);
  if (isUnsigned)
    for (std::string &operand : operands)
      operand = subst("tl.cast({0}, tl.uint{1})", operand,
                      input.getIntOrFloatBitWidth());
  operands.resize(3);
  std::string text =
      subst(pattern, operands[0], operands[1], operands[2], spell(type));
  if (isUnsigned && type == input)
    return subst("tl.cast({0}, {1})", text, spell(type));
  return text;
}

/// Whether `op` is 1 / x for a bf16 x, rounded to bf16, as in a sigmoid. Such a
/// quotient is never within 2^-17 of a tie, so 2 ulp of error change nothing.
static bool isNarrowReciprocal(Operation *op) {
  if (!isa<arith::DivFOp>(op))
    return false;
  auto isNarrow = [](Value value) {
    return getElementTypeOrSelf(value).isBF16();
  };
  auto one = op->getOperand(0).getDefiningOp<BroadcastOp>();
  auto divisor = op->getOperand(1).getDefiningOp<arith::ExtFOp>();
  return one && matchPattern(one.getInput(), m_OneFloat()) && divisor &&
         isNarrow(divisor.getIn()) &&
         llvm::all_of(op->getUsers(), [&](Operation *user) {
           return isa<arith::TruncFOp>(user) && isNarrow(user->getResult(0));
         });
}

Term Writer::compute(StringRef hint, Operation *op, ArrayRef<Term> operands) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  std::string value;
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    // As a tensor, or Python would compute with it in f64.
    value = printConstant(cast<DenseElementsAttr>(constant.getValue())
                              .getSplatValue<TypedAttr>());
    if (!StringRef(value).starts_with("tl."))
      value = subst("tl.full((), {0}, {1})", value, spell(type));
  } else if (isNarrowReciprocal(op)) {
    // The exact division branches for each element.
    value = "1.0 / " + operands[1].text;
  } else if (isa<math::ExpOp, math::ExpM1Op, math::Log1pOp, math::TanhOp,
                 math::ErfcOp>(op)) {
    StringRef name = op->getName().stripDialect();
    functions.insert(name);
    value = subst("{0}({1})", name, operands[0].text);
  } else {
    value = printOp(op, llvm::map_to_vector<3>(operands, [](const Term &term) {
                      return term.text;
                    }));
  }
  return {let(hint, value), type};
}

SmallVector<Term> Writer::apply(StringRef hint, ArrayRef<Term> inputs,
                                Formula::Body body) {
  auto types =
      llvm::map_to_vector(inputs, [](const Term &t) { return t.type; });
  Formula formula(loc, types, body);
  DenseMap<Value, std::string> texts;
  for (auto [argument, input] :
       llvm::zip_equal(formula.getBlock().getArguments(), inputs))
    texts[argument] = input.text;

  for (Operation &op : formula.getBlock()) {
    Value result = op.getResult(0);
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      texts[result] = printConstant(constant.getValue());
      continue;
    }
    auto operands = llvm::map_to_vector<3>(
        op.getOperands(), [&](Value operand) { return texts.at(operand); });
    bool isResult = llvm::is_contained(formula.getResults(), result);
    texts[result] = let(isResult ? hint : "t", printOp(&op, operands));
  }
  return llvm::map_to_vector(formula.getResults(), [&](Value result) {
    return Term{texts.at(result), result.getType()};
  });
}
