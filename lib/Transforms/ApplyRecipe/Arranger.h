// Moves attention's tensors between the model's axes and those of the fused op.

#ifndef FP8_LIB_TRANSFORMS_APPLYRECIPE_ARRANGER_H
#define FP8_LIB_TRANSFORMS_APPLYRECIPE_ARRANGER_H

#include "fp8/Analysis/AttentionForm.h"

namespace mlir::fp8 {

class Arranger {
public:
  /// It reads dynamic sizes off `q` and `k`.
  Arranger(HostBuilder &b, const Softmax &softmax, const Placed &q,
           const Placed &k);

  /// As [H, T, features], and as [N, S, features].
  Value toQueries(const Placed &place) {
    return arrange(place, getLayout(place, false));
  }
  Value toKeys(const Placed &place) {
    return arrange(place, getLayout(place, true));
  }
  /// The reverse of either, in the layout and the type of `result`.
  Value restore(Value x, const Placed &result, bool isOfKeys);

  struct Bias {
    Value value;
    int64_t repeat = 1;
  };
  /// The biases, and the masks that tell keys apart, as one operand; or null.
  Bias buildBias(const Host &host);
  /// `x`, of [H, T, any], with zeros for the queries that the other masks hide.
  Value hideQueries(Value x, const Host &host);
  /// [N, 1, E] as [H, 1, E], and the sums of [H, 1, E] as [N, 1, E].
  Value repeatForGroup(Value x);
  Value sumOverGroup(Value x);

private:
  ScoreLayout getLayout(const Placed &place, bool isOfKeys) const;
  Size getSize(ArrayRef<Piece> pieces);
  /// Repeats the value along the pieces that it lacks.
  Value arrange(const Placed &place, const ScoreLayout &wanted);

  HostBuilder &b;
  const Softmax &softmax;
  Pieces heads;
  DenseMap<int64_t, Size> dynamicSizes;
};

} // namespace mlir::fp8

#endif // FP8_LIB_TRANSFORMS_APPLYRECIPE_ARRANGER_H
