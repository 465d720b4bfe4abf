// The one table of FP8 formats.

#ifndef FP8_SUPPORT_FORMATS_H
#define FP8_SUPPORT_FORMATS_H

#include "mlir/IR/Types.h"
#include <optional>

namespace mlir::fp8 {

/// The index of a row. Only the rows that some code singles out have a name.
enum class Format : uint8_t { E4M3, E5M2 };

/// How bytes stand for values. lib/Dialect/FP8/IR/Codecs.cpp has the formulas.
enum class Codec {
  /// As in IEEE 754, the last exponent is for infinity and NaN.
  Ieee,
  /// There is no infinity, and the last code of each sign is NaN.
  Finite,
  /// There is no infinity and no -0, whose code is the one NaN.
  UnsignedZero,
  /// The mantissa gets shorter away from 1.
  HiF8,
};

/// The instructions that take a format. The CPU always uses its codec.
enum class Instructions {
  /// Hosts and GPUs convert it, and tensor cores multiply it.
  Native,
  /// None do, but its type is i8, so a GPU kernel can run its codec.
  Integer,
  /// None do, and Triton lacks its type, so it has no GPU kernels.
  None,
};

struct FormatInfo {
  bool isNative() const { return instructions == Instructions::Native; }

  /// In options, reports and state files.
  StringLiteral name;
  /// The element type of its codes.
  Type (*getType)(MLIRContext *);
  /// The largest finite value.
  float largest;
  Codec codec;
  /// The mantissa bits of the largest value, and the bias of the exponent.
  int mantissaBits, bias;
  Instructions instructions;
  /// The recipes that take it, separated by commas; empty for all.
  StringLiteral recipes;
  /// A second value for the option `format`, and the format that gradients then
  /// have. Inputs and weights have this one.
  StringLiteral hybrid = "", hybridGradients = "";
  /// What a scale maps amax to, in the forward pass and for gradients.
  float forwardTarget = largest, gradientTarget = largest;
};

const FormatInfo &getInfo(Format format);
inline StringRef stringifyFormat(Format format) { return getInfo(format).name; }
std::optional<Format> symbolizeFormat(StringRef name);
inline float getLargest(Format format) { return getInfo(format).largest; }
inline Type getCodeType(MLIRContext *context, Format format) {
  return getInfo(format).getType(context);
}

/// The format whose codes have the type `element`, if there is one.
std::optional<Format> findFormat(Type element);
/// The format of a code type, or of a tensor of codes. Any other is fatal.
Format getFormat(Type codes);
/// Whether the format of `codes` is Instructions::Native.
inline bool isNative(Type codes) {
  return getInfo(getFormat(codes)).isNative();
}

/// The values of the option `format`, as `a|b|c`.
StringRef getFormatChoices();
/// What one of them gives to gradients, or else to inputs and weights.
Format chooseFormat(StringRef choice, bool isGradient);

} // namespace mlir::fp8

#endif // FP8_SUPPORT_FORMATS_H
