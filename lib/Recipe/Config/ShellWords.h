// The words of a shell script: quotes, variables and what cannot be known.

#ifndef FP8_RECIPE_CONFIG_SHELLWORDS_H
#define FP8_RECIPE_CONFIG_SHELLWORDS_H

#include "Shell.h"
#include <map>

namespace mlir::fp8::config {

/// One character of expanded text, which remembers where it came from.
struct Letter {
  char value;
  bool quoted;
  /// Set on the blank between an array's items, which quotes do not join.
  bool endsItem;
  /// Its offset in the script.
  uint32_t origin;
  /// 0 if it is certain; otherwise see WordReader::addDoubt.
  uint32_t doubt;
};

using Letters = std::vector<Letter>;

std::string getText(ArrayRef<Letter> letters);
bool isCertain(ArrayRef<Letter> letters);

/// How much a command ends: nothing, its function, or its shell.
enum class Ending { None, Return, Exit };

/// Whether the script gets to a place.
struct Reach {
  bool never = false;
  /// Set if it never does because an earlier command ends it.
  Ending ending = Ending::None;
  /// Non-zero if that depends on something unknown.
  uint32_t doubt = 0;
};

/// A cursor in a script, and the script's variables. After the first failure
/// the cursor stays at the end.
class WordReader {
public:
  explicit WordReader(StringRef text) : text(text), lines(text) {}

  StringRef getRest() const { return text.substr(failure ? text.size() : at); }
  bool consume(StringRef prefix);
  /// Skips blanks, continued lines and a comment, but not the end of a line.
  void skipBlanks();
  bool atWordEnd() const;
  /// Reads and expands one word.
  Letters readWord();
  /// Takes `size` characters as they stand.
  Letters readVerbatim(size_t size);

  void assign(StringRef name, Letters value, bool append);
  /// A number that stands for `reason` in letters.
  uint32_t addDoubt(const Twine &reason);
  unsigned getLine() const { return lines.getLine(at); }
  Word makeWord(ArrayRef<Letter> letters) const;
  void addWord(ArrayRef<Letter> letters, Command &command);

  void fail(unsigned line, const Twine &message);
  /// Counts work, so that no script can ask for an endless amount.
  void spend(size_t letters);
  /// Counts one more level of recursion for as long as it lives.
  struct Nested {
    explicit Nested(WordReader &reader);
    ~Nested() { --reader.depth; }
    WordReader &reader;
  };

  struct Variable {
    Letters value;
    /// False if every assignment to it is in a branch that is not taken.
    bool isSet = false;
    bool isUsed = false;
    /// Its value is a default, which the caller may have meant to replace.
    bool isDefault = false;
    bool isArray = false, isExported = false;
  };
  using Bindings = std::vector<std::pair<std::string, Variable>>;

  /// Gives a variable to change, and puts what it was in `history`.
  Variable &change(StringRef name);
  /// Undoes the changes after the first `kept`.
  void rollBack(size_t kept);

  size_t at = 0;
  Reach reach;
  /// How often a default has stood in for an argument or an outer variable.
  size_t numDefaults = 0;
  /// Printing a variable is no use of it.
  bool isPrinting = false;
  std::map<std::string, Variable, std::less<>> variables;
  Bindings history;
  std::optional<std::pair<unsigned, std::string>> failure;

private:
  void readPart(Letters &word, bool quoted);
  void readQuoted(Letters &word);
  void readSubstitution(Letters &word, char open, char close);
  void readBraces(Letters &word, bool quoted);
  void expand(Letters &word, StringRef name, size_t start, bool quoted,
              bool takesAllItems = false);
  void addUnknown(Letters &word, StringRef shown, size_t start,
                  const Twine &reason);

  StringRef text;
  LineIndex lines;
  std::vector<std::string> doubts;
  size_t spent = 0, numWords = 0;
  unsigned depth = 0;
};

/// The name of a variable that `text` starts with; may be empty.
StringRef takeName(StringRef text);

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SHELLWORDS_H
