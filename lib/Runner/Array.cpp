#include "fp8/Runner/Array.h"
#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/Format.h"

using namespace mlir;
using namespace mlir::fp8::runner;
using llvm::APFloat;

static_assert(llvm::endianness::native == llvm::endianness::little,
              "elements are copied as they lie in memory");

/// NumPy saves ml_dtypes' floats as bytes of no type, so `f8` is any of them.
static constexpr ElementType kTypes[] = {
    {"f64", "f8", "F64", 8, APFloat::IEEEdouble},
    {"f32", "f4", "F32", 4, APFloat::IEEEsingle},
    {"f16", "f2", "F16", 2, APFloat::IEEEhalf},
    {"bf16", "V2", "BF16", 2, APFloat::BFloat},
    {"f8", "V1", "", 1, APFloat::Float8E4M3FN},
    {"f8E4M3FN", "V1", "F8_E4M3", 1, APFloat::Float8E4M3FN},
    {"f8E5M2", "V1", "F8_E5M2", 1, APFloat::Float8E5M2},
    {"f8E4M3FNUZ", "V1", "F8_E4M3FNUZ", 1, APFloat::Float8E4M3FNUZ},
    {"f8E5M2FNUZ", "V1", "F8_E5M2FNUZ", 1, APFloat::Float8E5M2FNUZ},
    {"f8E8M0FNU", "V1", "F8_E8M0", 1, APFloat::Float8E8M0FNU},
    {"i1", "b1", "BOOL", 1, nullptr},
    {"i8", "i1", "I8", 1, nullptr},
    {"i16", "i2", "I16", 2, nullptr},
    {"i32", "i4", "I32", 4, nullptr},
    {"i64", "i8", "I64", 8, nullptr},
    {"index", "i8", "I64", 8, nullptr},
    {"ui8", "u1", "U8", 1, nullptr},
    {"ui16", "u2", "U16", 2, nullptr},
    {"ui32", "u4", "U32", 4, nullptr},
    {"ui64", "u8", "U64", 8, nullptr},
};

const ElementType *fp8::runner::findType(StringLiteral ElementType::*column,
                                         StringRef name) {
  for (const ElementType &type : kTypes)
    if (!name.empty() && type.*column == name)
      return &type;
  return nullptr;
}

bool ElementType::fits(const ElementType &other) const {
  if (name == "f8")
    return other.numpy == numpy;
  // MLIR's integers have no sign.
  bool areIntegers = !getSemantics && !other.getSemantics && name != "i1" &&
                     other.name != "i1";
  return areIntegers ? size == other.size : name == other.name;
}

static APInt readBits(const ElementType &type, const char *element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, type.size);
  return APInt(8 * type.size, bits);
}

static bool isSigned(const ElementType &type) { return type.numpy[0] == 'i'; }

double ElementType::read(const char *element) const {
  APInt bits = readBits(*this, element);
  if (!getSemantics)
    return bits.roundToDouble(isSigned(*this));
  if (size == sizeof(float))
    return bits.bitsToFloat();
  return APFloat(getSemantics(), bits).convertToDouble();
}

void ElementType::write(double value, char *element) const {
  APFloat number(value);
  bool isInexact;
  number.convert(getSemantics(), APFloat::rmNearestTiesToEven, &isInexact);
  std::memcpy(element, number.bitcastToAPInt().getRawData(), size);
}

bool ElementType::parse(StringRef text, char *element) const {
  if (getSemantics) {
    double value;
    if (text.getAsDouble(value))
      return false;
    write(value, element);
    return std::isfinite(read(element)) == std::isfinite(value);
  }
  int64_t value;
  if (text.getAsInteger(10, value) ||
      !(isSigned(*this)
            ? llvm::isIntN(8 * size, value)
            : value >= 0 && llvm::isUIntN(name == "i1" ? 1 : 8 * size, value)))
    return false;
  std::memcpy(element, &value, size);
  return true;
}

void ElementType::print(raw_ostream &os, const char *element) const {
  if (getSemantics)
    os << llvm::format("%.*g", size == 8 ? 17 : 9, read(element));
  else
    readBits(*this, element).print(os, isSigned(*this));
}

std::string ArrayView::describe() const {
  std::string text;
  for (int64_t size : shape)
    text += (size < 0 ? "?" : std::to_string(size)) + "x";
  return text + type->name.str();
}

void ArrayView::print(raw_ostream &os, size_t limit) const {
  if (data.empty())
    return void(os << "[]");
  // The number of lists that start at element i.
  auto getDepth = [&](size_t i) {
    size_t depth = 0;
    for (; depth < shape.size() && i % shape.rbegin()[depth] == 0; ++depth)
      i /= shape.rbegin()[depth];
    return depth;
  };
  for (size_t i = 0; i < getNumElements(); ++i) {
    if (i == limit)
      return void(os << ", ...");
    os << (i ? ", " : "") << std::string(getDepth(i), '[');
    type->print(os, at(i));
    os << std::string(getDepth(i + 1), ']');
  }
}

std::optional<size_t> fp8::runner::countBytes(const ElementType &type,
                                              ArrayRef<int64_t> shape) {
  std::optional<int64_t> bytes = type.size;
  for (int64_t size : shape)
    if (size < 0 || !(bytes = llvm::checkedMul(*bytes, size ? size : 1)))
      return std::nullopt;
  if (*bytes > int64_t(1) << 62)
    return std::nullopt;
  return llvm::is_contained(shape, 0) ? 0 : *bytes;
}
