#include "ShellConditions.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/GlobPattern.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

Outcome config::matchGlob(const Letters &subject, const Letters &pattern) {
  std::string glob;
  for (const Letter &letter : pattern)
    glob += std::string(letter.quoted, '\\') + letter.value;
  if (glob == "*")
    return true;
  // A match takes the product of the two lengths, and a `case` repeats it.
  constexpr size_t maxSubject = 256;
  if (subject.size() > maxSubject || !isCertain(subject) || !isCertain(pattern))
    return std::nullopt;
  auto matcher = expectedToOptional(llvm::GlobPattern::create(glob));
  return matcher ? Outcome(matcher->match(getText(subject))) : std::nullopt;
}

static Outcome compare(const Letters &left, StringRef op,
                       const Letters &right) {
  if (op == "=" || op == "==")
    return matchGlob(left, right);
  if (op == "!=")
    return invert(matchGlob(left, right));
  int64_t a, b;
  if (!isCertain(left) || !isCertain(right) ||
      !llvm::to_integer(getText(left), a) ||
      !llvm::to_integer(getText(right), b))
    return std::nullopt;
  return llvm::StringSwitch<Outcome>(op)
      .Case("-eq", a == b)
      .Case("-ne", a != b)
      .Case("-lt", a < b)
      .Case("-le", a <= b)
      .Case("-gt", a > b)
      .Case("-ge", a >= b)
      .Default(std::nullopt);
}

/// One comparison of `test`, `[` or `[[`.
static Outcome evaluateTerm(ArrayRef<Letters> words) {
  bool negated = !words.empty() && getText(words.front()) == "!";
  words = words.drop_front(negated);
  std::string op = words.size() > 1 ? getText(words[words.size() - 2]) : "-n";
  Outcome outcome;
  if (words.size() == 3)
    outcome = compare(words[0], op, words[2]);
  else if (!words.empty() && words.size() < 3 && isCertain(words.back()) &&
           (op == "-n" || op == "-z"))
    outcome = words.back().empty() == (op == "-z");
  return negated ? invert(outcome) : outcome;
}

Outcome config::evaluateTest(ArrayRef<Letters> words) {
  Outcome any = false, all = true;
  while (!words.empty()) {
    ArrayRef<Letters> term = words.take_until([](const Letters &word) {
      return llvm::is_contained({"&&", "-a", "||", "-o", "]", "]]"},
                                getText(word));
    });
    all = both(all, evaluateTerm(term));
    words = words.drop_front(term.size());
    if (words.empty() ||
        !llvm::is_contained({"&&", "-a"}, getText(words.front())))
      any = either(any, std::exchange(all, true));
    words = words.drop_front(!words.empty());
  }
  return any;
}
