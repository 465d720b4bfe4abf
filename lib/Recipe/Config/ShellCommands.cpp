#include "ShellCommands.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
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
void CommandReader::addWords(ArrayRef<Letter> letters, Command &command) {
  auto endsField = [](Letter c) { return llvm::isSpace(c.value) && !c.quoted; };
  auto endsWord = [](Letter c) {
    return llvm::isSpace(c.value) || StringRef("\"'\\;").contains(c.value);
  };
  for (ArrayRef<Letter> field : split(letters, endsField)) {
    Word whole = makeWord(field);
    StringRef text = StringRef(whole.text).ltrim();
    StringRef before = command.empty() ? "" : StringRef(command.back().text);
    bool isValue =
        text.starts_with('-')
            ? text.take_until(llvm::isSpace).contains('=') && !field[0].quoted
            : before.starts_with("--") && !before.contains('=');
    if (isValue && whole.doubt.empty() && text.contains(' ') &&
        !text.contains(".py"))
      addWord(field, command);
    else
      for (ArrayRef<Letter> piece : split(field, endsWord))
        addWord(piece, command);
  }
}

uint32_t CommandReader::addDoubtOf(unsigned line) {
  return addDoubt("it depends on line " + Twine(line) +
                  ", whose outcome the script alone does not decide");
}

bool CommandReader::consumeKeyword(StringRef keyword) {
  size_t start = at;
  // `)` and `;;` need no blank after them.
  if (consume(keyword) &&
      (StringRef(");").contains(keyword.front()) || atWordEnd()))
    return true;
  at = start;
  return false;
}

/// The text is not expanded, so flags in it are in doubt.
void CommandReader::skipHereDocument(const HereDocument &document) {
  Letters text;
  unsigned start = getLine() - 1;
  for (StringRef line; line.trim() != document.end && !getRest().empty();) {
    line = getRest().split('\n').first;
    llvm::append_range(text, readVerbatim(line.size() + 1));
  }
  if (document.variable.empty())
    return;
  llvm::SaveAndRestore doubt(reach.doubt, addDoubtOf(start));
  assign(document.variable, text, /*append=*/false);
}

bool CommandReader::consumeNewline() {
  if (!consume("\n"))
    return false;
  for (const HereDocument &document : std::exchange(hereDocuments, {}))
    skipHereDocument(document);
  return true;
}

void CommandReader::skipLines() {
  do
    skipBlanks();
  while (consumeNewline());
}

bool CommandReader::readAssignment() {
  StringRef name = takeName(getRest());
  StringRef rest = getRest().substr(name.size());
  bool append = rest.consume_front("+");
  if (name.empty() || !rest.starts_with('='))
    return false;
  at += name.size() + append + 1;
  size_t defaults = numDefaults;
  assign(name, consume("(") ? readArray() : readWord(), append);
  variables[name.str()].isDefault |= numDefaults != defaults;
  return true;
}

Letters CommandReader::readArray() {
  unsigned line = getLine();
  Letters value;
  for (skipLines(); !consume(")"); skipLines()) {
    if (atWordEnd()) {
      fail(line, "the ( is never closed");
      break;
    }
    value.push_back({' ', false, true, static_cast<uint32_t>(at), 0});
    llvm::append_range(value, readWord());
  }
  return value;
}

/// The text that `cat` or another tool is fed is skipped. A shell's is
/// script.
bool CommandReader::readRedirection(ArrayRef<Letters> words) {
  if (!getRest().starts_with('<') && !getRest().starts_with('>'))
    return false;
  StringRef op = getRest().take_while(
      [](char c) { return StringRef("<>&-").contains(c); });
  at += op.size();
  skipBlanks();
  std::string target = getText(readWord());
  bool isScript = llvm::any_of(words, [&](const Letters &word) {
    spend(1 + word.size());
    return llvm::is_contained({"bash", "sh", "sbatch", "ssh"}, getText(word));
  });
  bool isRead = !words.empty() && getText(words.front()) == "read";
  if (op.rtrim('-') == "<<" && isScript)
    fedShells.push_back({target, reach});
  else if (op.rtrim('-') == "<<")
    hereDocuments.push_back({target, isRead ? getText(words.back()) : ""});
  return true;
}

std::vector<Letters> CommandReader::readWords() {
  std::vector<Letters> words;
  std::string first;
  for (skipBlanks();; skipBlanks()) {
    StringRef rest = getRest();
    bool inTest = first == "[[" && getText(words.back()) != "]]";
    bool declares = llvm::is_contained(
        {"export", "local", "declare", "readonly", "typeset", "env"}, first);
    if (inTest && atWordEnd() && !rest.empty())
      words.push_back(readVerbatim(
          rest.starts_with("&&") || rest.starts_with("||") ? 2 : 1));
    else if (((words.empty() || declares) && readAssignment()) ||
             readRedirection(words))
      continue;
    else if (atWordEnd())
      return words;
    else
      words.push_back(readWord());
    if (words.size() == 1)
      first = getText(words.front());
    isPrinting = first == "echo" || first == "printf";
  }
}

void CommandReader::skipRedirections() {
  size_t start;
  do {
    skipBlanks();
    start = at;
    at += getRest().take_while(llvm::isDigit).size();
  } while (readRedirection({}));
  at = start;
}
