#include "ShellCommands.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SaveAndRestore.h"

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

bool config::isForLaunch(StringRef name) {
  return name.starts_with("NVTE_FP8");
}

bool config::isDeclaration(StringRef command) {
  return llvm::is_contained(
      {"export", "local", "declare", "readonly", "typeset"}, command);
}

bool CommandReader::readAssignment(Bindings &earlier) {
  StringRef name = takeName(getRest());
  StringRef rest = getRest().substr(name.size());
  bool append = rest.consume_front("+");
  if (name.empty() || !rest.starts_with('='))
    return false;
  at += name.size() + append + 1;
  size_t defaults = numDefaults;
  bool isArray = consume("(");
  assign(name, isArray ? readArray() : readWord(), append);
  if (reach.never)
    return true;
  earlier.push_back(history.back());
  Variable &variable = variables[name.str()];
  variable.isDefault = numDefaults != defaults;
  variable.isArray = isArray || (append && variable.isArray);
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
  size_t descriptor = getRest().take_while(llvm::isDigit).size();
  if (getRest().substr(descriptor, 1).find_first_of("<>") != 0)
    return false;
  at += descriptor;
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
    fedShells.push_back({target, reach, history.size()});
  else if (op.rtrim('-') == "<<")
    hereDocuments.push_back({target, isRead ? getText(words.back()) : ""});
  return true;
}

/// `tail` follows the command's last word, and ends on `line`.
static Cut findCut(StringRef tail, unsigned line) {
  auto describe = [&](StringRef cause, StringRef advice) {
    return llvm::formatv("its command ends on line {0}, {1}; {2}", line, cause,
                         advice)
        .str();
  };
  StringRef blanks = tail.split('#').first;
  if (blanks.contains("\\ ") || blanks.contains("\\\t"))
    return {describe("where a blank follows the backslash",
                     "end the line with the backslash"),
            line + 1};
  if (tail.contains('#'))
    return {describe("at a comment", "move the comment out of the command"),
            tail.rtrim().ends_with('\\') ? line + 1 : 0};
  return {describe("which has no backslash", "add one")};
}

CommandReader::Simple CommandReader::readSimple() {
  Simple simple;
  auto &[words, prefix, declared, cut] = simple;
  std::string first;
  while (true) {
    StringRef before = getRest();
    skipBlanks();
    StringRef rest = getRest();
    if (first == "[[" && getText(words.back()) != "]]" && atWordEnd() &&
        !rest.empty()) {
      words.push_back(readVerbatim(
          rest.starts_with("&&") || rest.starts_with("||") ? 2 : 1));
      continue;
    }
    if (((words.empty() || isDeclaration(first)) && readAssignment(declared)) ||
        readRedirection(words))
      continue;
    if (atWordEnd()) {
      cut = findCut(before.drop_back(rest.size()), getLine());
      return simple;
    }
    // The words are expanded as if the assignments before them were not made.
    for (; words.empty() && !declared.empty(); declared.pop_back()) {
      std::swap(variables[declared.back().first], declared.back().second);
      prefix.push_back(std::move(declared.back()));
    }
    words.push_back(readWord());
    if (words.size() == 1)
      first = getText(words.front());
    isPrinting = first == "echo" || first == "printf";
  }
}

WordReader::Bindings CommandReader::declare(Simple simple, bool isInFunction) {
  std::string command = getText(simple.words.front());
  std::string options;
  SmallVector<std::string> bare;
  for (std::string text :
       llvm::map_range(llvm::drop_begin(simple.words), getText))
    if (StringRef(text).starts_with('-'))
      options += text;
    else
      bare.push_back(text);
  auto has = [&](char option) { return llvm::is_contained(options, option); };
  bool isLocal =
      isInFunction && !has('g') && command != "export" && command != "readonly";
  for (const std::string &name : bare) {
    simple.declared.emplace_back(name, change(name));
    if (isLocal)
      assign(name, {}, /*append=*/false);
  }
  if (command == "export" || has('x'))
    for (const std::string &name : llvm::make_first_range(simple.declared)) {
      bool &isExported = variables[name].isExported;
      isExported = !has('n') && (isExported || !reach.doubt);
    }
  return isLocal ? std::move(simple.declared) : Bindings();
}

Command CommandReader::getEnvironment() {
  Command words;
  spend(variables.size());
  for (const auto &[name, variable] : variables) {
    if (!isForLaunch(name) || variable.value.empty())
      continue;
    addWord(variable.value, words);
    if (failure)
      break;
    Word &word = words.back();
    word.text = name + "=" + word.text;
    spend(word.text.size());
    if (!variable.isExported && word.doubt.empty())
      word.doubt = "it is set, but not exported before the launch; export it";
  }
  return words;
}

void CommandReader::skipRedirections() {
  do
    skipBlanks();
  while (readRedirection({}));
}
