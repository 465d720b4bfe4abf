// The functions that Triton's language lacks. They use only what its
// interpreter has too, so the text that is tested is the text that is compiled.
// None branches. The polynomials were fitted for the least relative error.

#include "Writer.h"

using namespace mlir;
using namespace mlir::fp8;

namespace {
struct Function {
  StringLiteral name, callee, body;
};
} // namespace

/// Callers come before their callees.
static constexpr Function kFunctions[] = {
    {"erfc", "exp", R"(
    a = tl.minimum(tl.abs(x), 10.1, tl.PropagateNan.ALL)
    r = 1.0 / (a + 2.0)
    r = tl.fma(tl.fma(a + 2.0, -r, 1.0), r, r)
    q = (a - 2.0) * r
    p = tl.fma(q, -5.16844448e-05, -0.000534789579)
    p = tl.fma(p, q, -0.000721615274)
    p = tl.fma(p, q, 0.00304862834)
    p = tl.fma(p, q, 0.00643349998)
    p = tl.fma(p, q, -0.0215046424)
    p = tl.fma(p, q, -0.0364356153)
    p = tl.fma(p, q, 0.279471695)
    p = tl.fma(p, q, -0.687160969)
    p = tl.fma(p, q, 1.02158272) * r
    square = a * a
    tail = tl.fma(p, tl.fma(a, -a, square), p) * exp(-square)
    return tl.where(x < 0.0, 2.0 - tail, tail)
)"},
    {"expm1", "exp", R"(
    p = tl.fma(x, 1.0 / 39916800, 1.0 / 3628800)
    p = tl.fma(p, x, 1.0 / 362880)
    p = tl.fma(p, x, 1.0 / 40320)
    p = tl.fma(p, x, 1.0 / 5040)
    p = tl.fma(p, x, 1.0 / 720)
    p = tl.fma(p, x, 1.0 / 120)
    p = tl.fma(p, x, 1.0 / 24)
    p = tl.fma(p, x, 1.0 / 6)
    p = tl.fma(p, x, 0.5)
    return tl.where(tl.abs(x) < 1.0, tl.fma(p, x, 1.0) * x, exp(x) - 1.0)
)"},
    // tl.exp ignores the rounding of x / ln 2, which costs up to 64 ulp.
    {"exp", "", R"(
    x = tl.maximum(x, -105.0, tl.PropagateNan.ALL)
    x = tl.minimum(x, 89.0, tl.PropagateNan.ALL)
    t = x * 1.44269502
    rest = tl.fma(t, 1.90465421e-09, tl.fma(t, -0.693147182, x))
    return tl.exp2(t) * (1.0 + rest)
)"},
    // The quotient makes up for what the sum has lost.
    {"log1p", "", R"(
    u = x + 1.0
    lost = tl.where((u > 0.0) & (u < 1e30), (x - (u - 1.0)) / u, 0.0)
    return tl.where(u == 1.0, x, tl.log(u) + lost)
)"},
    {"tanh", "", R"(
    square = x * x
    p = tl.fma(square, -0.00609218935, 0.02099327)
    p = tl.fma(p, square, -0.0538498573)
    p = tl.fma(p, square, 0.133327603)
    p = tl.fma(p, square, -0.333333284)
    far = 1.0 - 2.0 / (tl.exp2(tl.abs(x) * 2.88539004) + 1.0)
    far = tl.where(x < 0.0, -far, far)
    return tl.where(square < 0.39, tl.fma(p, square, 1.0) * x, far)
)"}};

std::string triton::defineFunctions(std::set<StringRef> names) {
  std::string source;
  for (const Function &function : kFunctions) {
    if (!names.count(function.name))
      continue;
    names.insert(function.callee);
    source +=
        subst("@triton.jit\ndef {0}(x):{1}\n\n", function.name, function.body);
  }
  return source;
}
