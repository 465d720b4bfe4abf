// Follows a script's control flow as far as its own text decides it. A branch
// on anything else is followed too, and what it assigns is marked as in doubt.

#include "ShellConditions.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

/// Splits where `isBreak` holds, and leaves no empty piece.
static SmallVector<ArrayRef<Letter>> split(ArrayRef<Letter> letters,
                                           function_ref<bool(Letter)> isBreak) {
  SmallVector<ArrayRef<Letter>> pieces;
  while (!(letters = letters.drop_while(isBreak)).empty()) {
    pieces.push_back(letters.take_until(isBreak));
    letters = letters.drop_front(pieces.back().size());
  }
  return pieces;
}

/// Quoted text is split too, as `eval` or `bash -c` would split it, unless it
/// is free text given to a flag.
static void addWords(WordReader &reader, ArrayRef<Letter> letters,
                     Command &command) {
  auto endsField = [](Letter c) { return llvm::isSpace(c.value) && !c.quoted; };
  auto endsWord = [](Letter c) {
    return llvm::isSpace(c.value) || StringRef("\"'\\;").contains(c.value);
  };
  for (ArrayRef<Letter> field : split(letters, endsField)) {
    Word whole = reader.makeWord(field);
    StringRef text = StringRef(whole.text).ltrim();
    StringRef before = command.empty() ? "" : StringRef(command.back().text);
    bool isValue =
        text.starts_with('-')
            ? text.take_until(llvm::isSpace).contains('=') && !field[0].quoted
            : before.starts_with("--") && !before.contains('=');
    if (isValue && whole.doubt.empty() && text.contains(' ') &&
        !text.contains(".py"))
      reader.addWord(field, command);
    else
      for (ArrayRef<Letter> piece : split(field, endsWord))
        reader.addWord(piece, command);
  }
}

namespace {
class Interpreter {
public:
  explicit Interpreter(StringRef text) : reader(text) {}

  Expected<Script> run() {
    runList({});
    SmallVector<const Letters *> unused;
    for (const auto &[name, variable] : reader.variables) {
      script.variables[name] = reader.makeWord(variable.value);
      if (!variable.isUsed && !variable.value.empty())
        unused.push_back(&variable.value);
    }
    llvm::sort(unused, [](const Letters *a, const Letters *b) {
      return a->back().origin < b->back().origin;
    });
    for (const Letters *value : unused) {
      Command words;
      addWords(reader, *value, words);
      llvm::append_range(script.unused, words);
    }
    if (reader.failure)
      return errorAt(reader.failure->first, "cannot read the script here: {0}",
                     reader.failure->second);
    return std::move(script);
  }

private:
  bool consumeKeyword(StringRef keyword) {
    size_t start = reader.at;
    // `)` and `;;` need no blank after them.
    if (reader.consume(keyword) &&
        (StringRef(");").contains(keyword.front()) || reader.atWordEnd()))
      return true;
    reader.at = start;
    return false;
  }

  struct HereDocument {
    std::string end;
    /// The variable that `read` puts the text in, if any.
    std::string variable;
  };

  /// The text is not expanded, so flags in it are in doubt.
  void skipHereDocument(const HereDocument &document) {
    Letters text;
    unsigned start = reader.getLine() - 1;
    for (StringRef line;
         line.trim() != document.end && !reader.getRest().empty();) {
      line = reader.getRest().split('\n').first;
      llvm::append_range(text, reader.readVerbatim(line.size() + 1));
    }
    if (!document.variable.empty())
      when(std::nullopt, start,
           [&] { reader.assign(document.variable, text, /*append=*/false); });
  }

  bool consumeNewline() {
    if (!reader.consume("\n"))
      return false;
    for (const HereDocument &document : std::exchange(hereDocuments, {}))
      skipHereDocument(document);
    return true;
  }

  void skipLines() {
    do
      reader.skipBlanks();
    while (consumeNewline());
  }

  /// Runs `body` in a place that is reached if `outcome` holds.
  void when(Outcome outcome, unsigned line, function_ref<void()> body) {
    Reach outer = reader.reach;
    reader.reach.never |= outcome == false;
    if (!outcome)
      reader.reach.doubt =
          reader.addDoubt("it depends on line " + Twine(line) +
                          ", whose outcome the script alone does not decide");
    body();
    reader.reach = outer;
  }

  /// Runs commands up to one of `ends`, which it takes and returns.
  StringRef runList(ArrayRef<StringRef> ends) {
    WordReader::Nested nested(reader);
    unsigned line = reader.getLine();
    for (skipLines(); !reader.getRest().empty(); skipLines()) {
      for (StringRef end : ends)
        if (consumeKeyword(end))
          return end;
      size_t start = reader.at;
      Outcome outcome = runChain();
      if (reader.at == start)
        ++reader.at;
      else
        last = outcome;
    }
    if (!ends.empty())
      reader.fail(line, "'" + ends.front() + "' is missing for this block");
    return "";
  }

  /// Commands joined by `&&`, `||` and `|`.
  Outcome runChain() {
    unsigned line = reader.getLine();
    Outcome outcome = runCommand();
    while (true) {
      reader.skipBlanks();
      bool isAnd = reader.consume("&&"), isOr = !isAnd && reader.consume("||");
      if (!isAnd && !isOr && !reader.consume("|"))
        return outcome;
      skipLines();
      Outcome next, reached = isOr ? invert(outcome) : outcome;
      when(isAnd || isOr ? reached : true, line, [&] { next = runCommand(); });
      outcome = isAnd  ? both(outcome, next)
                : isOr ? either(outcome, next)
                       : next;
    }
  }

  Outcome runCommand() {
    WordReader::Nested nested(reader);
    reader.skipBlanks();
    if (consumeKeyword("!"))
      return invert(runCommand());
    if (consumeKeyword("if"))
      runIf();
    else if (consumeKeyword("case"))
      runCase();
    else if (consumeKeyword("for") || consumeKeyword("while") ||
             consumeKeyword("until"))
      runLoop();
    else if (consumeKeyword("{"))
      runList({"}"});
    else if (reader.consume("("))
      runList({")"});
    else if (!defineFunction())
      return runSimple();
    return std::nullopt;
  }

  void runIf() {
    unsigned line = reader.getLine();
    Outcome taken = false;
    StringRef next = "elif";
    while (next == "elif") {
      when(invert(taken), line, [&] { runList({"then"}); });
      Outcome holds = last;
      when(both(invert(taken), holds), line,
           [&] { next = runList({"fi", "elif", "else"}); });
      taken = either(taken, holds);
    }
    if (next == "else")
      when(invert(taken), line, [&] { runList({"fi"}); });
  }

  void runCase() {
    unsigned line = reader.getLine();
    reader.skipBlanks();
    Letters subject = reader.readWord();
    skipLines();
    consumeKeyword("in");
    Outcome taken = false;
    for (StringRef next = ";;"; next == ";;";) {
      skipLines();
      if (consumeKeyword("esac"))
        return;
      reader.consume("(");
      Outcome holds = false;
      do {
        reader.skipBlanks();
        holds = either(holds, matchGlob(subject, reader.readWord()));
        reader.skipBlanks();
      } while (reader.consume("|"));
      reader.consume(")");
      when(both(invert(taken), holds), line,
           [&] { next = runList({"esac", ";;"}); });
      taken = either(taken, holds);
    }
  }

  /// The body runs once, in doubt, with the loop's variable unknown.
  void runLoop() {
    unsigned line = reader.getLine();
    reader.skipBlanks();
    StringRef name = takeName(reader.getRest());
    when(false, line, [&] { runList({"do"}); });
    if (!reader.reach.never)
      reader.variables.erase(name.str());
    when(std::nullopt, line, [&] { runList({"done"}); });
  }

  bool defineFunction() {
    size_t start = reader.at;
    bool hasKeyword = consumeKeyword("function");
    reader.skipBlanks();
    StringRef name = takeName(reader.getRest());
    reader.at += name.size();
    reader.skipBlanks();
    if (name.empty() || !(reader.consume("()") || hasKeyword)) {
      reader.at = start;
      return false;
    }
    skipLines();
    functions[name] = reader.at;
    when(false, 0, [&] { runCommand(); });
    return true;
  }

  /// Its arguments are unknown inside it, so they count as a command too.
  void callFunction(size_t body) {
    reader.spend(1024);
    size_t back = std::exchange(reader.at, body);
    runCommand();
    reader.spend(std::exchange(reader.at, back) - body);
  }

  bool readAssignment() {
    StringRef name = takeName(reader.getRest());
    StringRef rest = reader.getRest().substr(name.size());
    bool append = rest.consume_front("+");
    if (name.empty() || !rest.starts_with('='))
      return false;
    reader.at += name.size() + append + 1;
    reader.assign(name, reader.consume("(") ? readArray() : reader.readWord(),
                  append);
    return true;
  }

  Letters readArray() {
    unsigned line = reader.getLine();
    Letters value;
    for (skipLines(); !reader.consume(")"); skipLines()) {
      if (reader.atWordEnd()) {
        reader.fail(line, "the ( is never closed");
        break;
      }
      value.push_back({' ', false, true, static_cast<uint32_t>(reader.at), 0});
      llvm::append_range(value, reader.readWord());
    }
    return value;
  }

  /// The text that `cat` or another tool is fed is skipped. A shell's is
  /// script.
  bool readRedirection(ArrayRef<Letters> words) {
    if (!reader.getRest().starts_with('<') &&
        !reader.getRest().starts_with('>'))
      return false;
    StringRef op = reader.getRest().take_while(
        [](char c) { return StringRef("<>&-").contains(c); });
    reader.at += op.size();
    reader.skipBlanks();
    std::string target = getText(reader.readWord());
    bool isScript = llvm::any_of(words, [&](const Letters &word) {
      reader.spend(1 + word.size());
      return llvm::is_contained({"bash", "sh", "sbatch", "ssh"}, getText(word));
    });
    bool isRead = !words.empty() && getText(words.front()) == "read";
    if (op.rtrim('-') == "<<" && !isScript)
      hereDocuments.push_back({target, isRead ? getText(words.back()) : ""});
    return true;
  }

  std::vector<Letters> readWords() {
    std::vector<Letters> words;
    std::string first;
    for (reader.skipBlanks();; reader.skipBlanks()) {
      StringRef rest = reader.getRest();
      bool inTest = first == "[[" && getText(words.back()) != "]]";
      bool declares = llvm::is_contained(
          {"export", "local", "declare", "readonly", "typeset", "env"}, first);
      if (inTest && reader.atWordEnd() && !rest.empty())
        words.push_back(reader.readVerbatim(
            rest.starts_with("&&") || rest.starts_with("||") ? 2 : 1));
      else if (((words.empty() || declares) && readAssignment()) ||
               readRedirection(words))
        continue;
      else if (reader.atWordEnd())
        return words;
      else
        words.push_back(reader.readWord());
      if (words.size() == 1)
        first = getText(words.front());
      reader.isPrinting = first == "echo" || first == "printf";
    }
  }

  Outcome runSimple() {
    std::vector<Letters> words = readWords();
    if (std::exchange(reader.isPrinting, false) || words.empty() ||
        reader.reach.never)
      return true;
    std::string name = isCertain(words[0]) ? getText(words[0]) : "";
    if (name == "true" || name == ":" || name == "false")
      return name != "false";
    if (name == "[" || name == "[[" || name == "test")
      return evaluateTest(ArrayRef(words).drop_front());
    if (name == "unset") {
      for (const Letters &word : llvm::drop_begin(words))
        reader.assign(getText(word), {}, /*append=*/false);
      return true;
    }
    addCommand(words);
    if (auto function = functions.find(name); function != functions.end())
      callFunction(function->second);
    return std::nullopt;
  }

  /// A line that starts with a flag goes on from the last command: a list has
  /// no backslashes, and a commented-out line breaks a continued one.
  void addCommand(ArrayRef<Letters> words) {
    Command command;
    for (const Letters &word : words)
      addWords(reader, word, command);
    if (command.empty())
      return;
    auto isFlag = [](const Word &word) { return word.text.front() == '-'; };
    if (script.commands.empty() ||
        !(isFlag(command.front()) || isFlag(script.commands.back().front())))
      script.commands.emplace_back();
    llvm::append_range(script.commands.back(), command);
  }

  WordReader reader;
  Script script;
  Outcome last;
  llvm::StringMap<size_t> functions;
  /// Those whose text starts on the next line.
  std::vector<HereDocument> hereDocuments;
};
} // namespace

Expected<Script> Script::parse(StringRef text) {
  return Interpreter(text).run();
}

Expected<Script> Script::fromList(const Node &list) {
  Command command;
  for (const Entry &item : list.entries) {
    SmallVector<StringRef> words;
    llvm::SplitString(item.value->text, words);
    if (command.size() + words.size() > maxItems)
      return errorAt(item.line, "the list has more than {0} words", maxItems);
    for (StringRef word : words)
      command.push_back({word.str(), item.line});
  }
  return Script{{command}, {}, {}};
}
