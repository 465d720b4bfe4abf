// What lies between the products of an attention, if one fused op can do it.

#ifndef FP8_ANALYSIS_ATTENTIONFORM_H
#define FP8_ANALYSIS_ATTENTIONFORM_H

#include "fp8/Analysis/Sites.h"

namespace mlir::fp8 {

/// For each axis of a value, the pieces of the scores' axes that it runs along.
using ScoreLayout = SmallVector<Pieces>;
/// The axis of a piece that runs along a head's features.
constexpr int64_t kFeatures = -1;

struct Placed {
  Value value;
  ScoreLayout layout;
};

/// One computation of the probabilities, from one product of Q and K.
struct Softmax {
  struct Mask {
    Placed place;
    /// The value with which it lets a query see a key.
    bool shows;
  };
  struct Bias {
    Placed place;
    float factor;
  };

  const Product *scores;
  Placed q, k;
  /// The axes of the scores: those that keys have too, the others that tell
  /// heads apart, and one each for queries and keys.
  Pieces shared = {}, grouped = {}, queries = {}, keys = {};
  float factor = 1;
  std::optional<int64_t> firstKey = {}, lastKey = {};
  SmallVector<Mask, 1> masks = {};
  SmallVector<Bias, 1> biases = {};
  /// Some query may see no key, and then gets the mean of all values.
  bool averagesHidden = false;
  /// The 16-bit type in which it adds biases that may be low enough to swallow
  /// the scores there; or null.
  FloatType swallowsIn = {};
};

struct AttentionForm {
  /// A product of a matrix of scores and `operand`.
  struct Use {
    const Product *product = nullptr;
    Placed operand, result;
  };
  struct Forward {
    Softmax softmax;
    /// Without a product, it only serves the backward pass.
    Use mix;
  };
  struct Backward {
    size_t forward;
    /// Any of the uses may lack its product.
    Use dq, dk, dv;
    Placed grad, v;
    /// The first of its products, and all of them.
    SmallVector<const Product *, 4> products;
    /// How values get here from a forward loop, if they must.
    SmallVector<Step, 0> crossing;
    /// Nothing can get here, so it repeats the forward pass from its operands.
    bool repeats = false;
  };

  /// The error says what no fused op can take.
  static llvm::Expected<AttentionForm> find(const Site &site, const Host &host);

  SmallVector<Forward, 1> forwards;
  std::optional<Backward> backward;
};

/// From here down, neighbouring values of `type` are 8 or more apart.
inline float getSwallowingLevel(FloatType type) {
  return -std::ldexp(4.0f, type.getFPMantissaWidth());
}

/// Joins neighbours, so that equal axes have equal pieces.
Pieces mergePieces(ArrayRef<Piece> pieces);
inline bool operator==(Piece a, Piece b) {
  return a.axis == b.axis && a.stride == b.stride && a.size == b.size;
}

} // namespace mlir::fp8

#endif // FP8_ANALYSIS_ATTENTIONFORM_H
