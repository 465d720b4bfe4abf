#include "ShellWords.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

/// A script that appends to one variable a thousand times needs half of this.
static constexpr size_t maxLetters = 1 << 24;

std::string config::getText(ArrayRef<Letter> letters) {
  std::string text;
  for (const Letter &letter : letters)
    text += letter.value;
  return text;
}

bool config::isCertain(ArrayRef<Letter> letters) {
  return llvm::none_of(letters, [](Letter letter) { return letter.doubt; });
}

StringRef config::takeName(StringRef text) {
  return text.take_while([](char c) { return llvm::isAlnum(c) || c == '_'; });
}

WordReader::Nested::Nested(WordReader &reader) : reader(reader) {
  if (++reader.depth > files::kMaxNesting)
    reader.fail(reader.getLine(), Twine("it is ") + files::kTooDeep);
}

void WordReader::fail(unsigned line, const Twine &message) {
  if (!failure)
    failure = {line, message.str()};
}

void WordReader::spend(size_t letters) {
  if ((spent += letters) > maxLetters)
    fail(getLine(), "it expands to too much text");
}

void WordReader::addWord(ArrayRef<Letter> letters, Command &command) {
  if (++numWords > maxItems)
    return fail(getLine(), "it has more than " + Twine(maxItems) + " words");
  command.push_back(makeWord(letters));
}

uint32_t WordReader::addDoubt(const Twine &reason) {
  // It may quote a name of any length, and each word gets a copy.
  doubts.push_back(reason.str().substr(0, 256));
  spend(doubts.back().size());
  return doubts.size();
}

Word WordReader::makeWord(ArrayRef<Letter> letters) const {
  Word word{getText(letters),
            lines.getLine(letters.empty() ? at : letters.front().origin)};
  letters = letters.drop_until([](Letter letter) { return letter.doubt; });
  if (!letters.empty())
    word.doubt = doubts[letters.front().doubt - 1];
  return word;
}

bool WordReader::consume(StringRef prefix) {
  bool found = getRest().starts_with(prefix);
  at += found ? prefix.size() : 0;
  return found;
}

/// A backslash that was meant to continue its line, but only quotes a blank.
static bool startsWithSlip(StringRef rest) {
  if (!rest.consume_front("\\ ") && !rest.consume_front("\\\t"))
    return false;
  return rest.ltrim(" \t").take_front().find_first_of("\n#") == 0;
}

void WordReader::skipBlanks() {
  while (true) {
    StringRef rest = getRest();
    if (startsWithSlip(rest))
      ++at;
    else if (rest.starts_with('#'))
      at += std::min(rest.find('\n'), rest.size());
    else if (!consume("\\\n") && !consume(" ") && !consume("\t"))
      return;
  }
}

bool WordReader::atWordEnd() const {
  return getRest().empty() || startsWithSlip(getRest()) ||
         StringRef(" \t\n;&|()<>").contains(getRest().front());
}

Letters WordReader::readVerbatim(size_t size) {
  Letters letters;
  for (char c : getRest().take_front(size))
    letters.push_back({c, false, false, static_cast<uint32_t>(at++), 0});
  spend(letters.size());
  return letters;
}

Letters WordReader::readWord() {
  Letters word;
  while (!atWordEnd())
    readPart(word, /*quoted=*/false);
  return word;
}

void WordReader::readPart(Letters &word, bool quoted) {
  size_t start = at;
  StringRef rest = getRest();
  if (consume("\\\n"))
    return;
  if (!quoted && (rest.front() == '"' || rest.front() == '\''))
    return readQuoted(word);
  if (rest.starts_with("$("))
    return readSubstitution(word, '(', ')');
  if (rest.starts_with('`'))
    return readSubstitution(word, '`', '`');
  if (rest.starts_with("${"))
    return readBraces(word, quoted);
  if (rest.starts_with('$') && rest.size() > 1) {
    StringRef name = StringRef("@*#?!$").contains(rest[1])
                         ? rest.substr(1, 1)
                         : takeName(rest.substr(1));
    if (!name.empty()) {
      at += name.size() + 1;
      return expand(word, name, start, quoted);
    }
  }
  bool escaped = consume("\\");
  for (Letter letter : readVerbatim(1)) {
    letter.quoted = quoted || escaped;
    word.push_back(letter);
  }
}

/// People comment out lines inside a long quoted string too. A launch gets
/// those as arguments, unless they pass through `eval` or another shell.
void WordReader::readQuoted(Letters &word) {
  unsigned line = getLine();
  StringRef quote = getRest().take_front();
  consume(quote);
  uint32_t comment = 0;
  while (!consume(quote)) {
    if (getRest().empty())
      return fail(line, "the quote " + quote + " is never closed");
    if (text[at] == '\n')
      comment = 0;
    else if (!comment && text[at] == '#' && llvm::isSpace(text[at - 1]))
      comment = addDoubt("the # on line " + Twine(getLine()) +
                         " is inside quotes, so it need not start a comment; "
                         "remove the comment");
    size_t size = word.size();
    if (quote == "\"") {
      readPart(word, /*quoted=*/true);
    } else {
      llvm::append_range(word, readVerbatim(1));
      word.back().quoted = true;
    }
    for (Letter &letter : llvm::drop_begin(word, size))
      letter.doubt = comment ? comment : letter.doubt;
  }
}

/// The text stays, in doubt, so that a flag inside it is not overlooked.
void WordReader::readSubstitution(Letters &word, char open, char close) {
  unsigned line = getLine();
  size_t start = at;
  consume("$");
  StringRef rest = getRest();
  size_t size = 1;
  for (int level = 1; level > 0; ++size) {
    if (size >= rest.size())
      return fail(line, "the " + Twine(open) + " is never closed");
    char c = rest[size];
    if (c == '\\')
      ++size;
    else if (open == '(' && (c == '"' || c == '\''))
      size = std::min(rest.find(c, size + 1), rest.size());
    else
      level += c == close ? -1 : c == open;
  }
  Letters inside = readVerbatim(size);
  // `# text` in backquotes is the way to comment inside a continued line.
  if (rest.substr(1).ltrim().starts_with('#'))
    return;
  addUnknown(word, "$", start, "it is the output of a command");
  uint32_t doubt = word.back().doubt;
  for (Letter letter : inside)
    word.push_back({letter.value, true, false, letter.origin, doubt});
}

void WordReader::readBraces(Letters &word, bool quoted) {
  Nested nested(*this);
  size_t start = at;
  at += 2;
  StringRef name = takeName(getRest());
  at += name.size();
  bool takesAllItems = consume("[@]") || consume("[*]");
  bool emptyIsUnset = consume(":");
  char op = getRest().empty() ? '}' : getRest().front();
  bool isKnownForm = StringRef("-=+?").contains(op);
  at += isKnownForm;

  Letters operand;
  while (!consume("}")) {
    if (getRest().empty())
      return fail(lines.getLine(start), "the ${ is never closed");
    readPart(operand, /*quoted=*/false);
  }
  for (Letter &letter : operand)
    letter.quoted |= quoted;

  auto found = variables.find(name);
  bool isSet = found != variables.end() && found->second.isSet &&
               !(emptyIsUnset && found->second.value.empty());
  if (op == '+' && isSet && !isCertain(found->second.value)) {
    uint32_t doubt = addDoubt("it depends on $" + name);
    for (Letter &letter : operand)
      letter.doubt = doubt;
  }
  numDefaults += !isSet;
  if (op == '=' && !isSet) {
    assign(name, operand, /*append=*/false);
    variables[name.str()].isDefault = true;
  }
  if (op == '+' ? isSet : (op == '-' || op == '=') && !isSet)
    return llvm::append_range(word, operand);
  if (op == '+')
    return;

  size_t size = word.size();
  expand(word, name, start, quoted, takesAllItems);
  if (isKnownForm || op == '}')
    return;
  addUnknown(word, "$", start, "only plain ${...} forms are read");
  for (Letter &letter : llvm::drop_begin(word, size))
    letter.doubt = word.back().doubt;
}

void WordReader::expand(Letters &word, StringRef name, size_t start,
                        bool quoted, bool takesAllItems) {
  auto found = variables.find(name);
  if (found == variables.end() || !found->second.isSet) {
    // Only a variable that the script never mentions can hide flags.
    StringRef shown = found == variables.end() ? name : "";
    return addUnknown(word, ("$" + shown).str(), start,
                      "the script does not set $" + name);
  }
  // Flags that are meant for a launch after `exit` are for no other file.
  found->second.isUsed |=
      (!reach.never || reach.ending != Ending::None) && !isPrinting;
  numDefaults += found->second.isDefault;
  spend(found->second.value.size());
  bool takesOneItem = found->second.isArray && !takesAllItems, hasItem = false;
  uint32_t doubt = 0;
  for (Letter letter : found->second.value) {
    if (takesOneItem && hasItem && letter.endsItem && !doubt)
      doubt = addDoubt("$" + name + " on line " + Twine(lines.getLine(start)) +
                       " is only the first item of its array; write ${" + name +
                       "[@]}");
    hasItem |= !letter.endsItem;
    letter.doubt = doubt ? doubt : letter.doubt;
    letter.quoted = quoted && !letter.endsItem;
    word.push_back(letter);
  }
}

void WordReader::addUnknown(Letters &word, StringRef shown, size_t start,
                            const Twine &reason) {
  uint32_t doubt = addDoubt(reason);
  for (char c : shown)
    word.push_back({c, true, false, static_cast<uint32_t>(start), doubt});
}

/// The value after an assignment that may or may not happen: what the two
/// values share is certain, and the rest of both is in doubt.
static Letters blend(const Letters &before, Letters after, uint32_t doubt) {
  auto getOrigins = [](const Letters &letters) {
    llvm::DenseSet<uint32_t> origins;
    for (const Letter &letter : letters)
      origins.insert(letter.origin);
    return origins;
  };
  auto inBefore = getOrigins(before), inAfter = getOrigins(after);
  Letters blended;
  for (Letter letter : before)
    if (!inAfter.contains(letter.origin)) {
      letter.doubt = doubt;
      blended.push_back(letter);
    }
  if (!blended.empty())
    blended.push_back({' ', false, true, blended.back().origin, doubt});
  for (Letter letter : after) {
    if (!letter.doubt && !inBefore.contains(letter.origin))
      letter.doubt = doubt;
    blended.push_back(letter);
  }
  return blended;
}

void WordReader::assign(StringRef name, Letters value, bool append) {
  variables.try_emplace(name.str());
  if (reach.never)
    return;
  Variable &variable = change(name);
  if (append)
    value.insert(value.begin(), variable.value.begin(), variable.value.end());
  if (reach.doubt)
    value = blend(variable.value, std::move(value), reach.doubt);
  variable.value = std::move(value);
  variable.isSet = true;
  variable.isUsed = variable.isDefault = false;
}

WordReader::Variable &WordReader::change(StringRef name) {
  Variable &variable = variables[name.str()];
  spend(variable.value.size() + name.size());
  history.emplace_back(name, variable);
  return variable;
}

void WordReader::rollBack(size_t kept) {
  for (; history.size() > kept; history.pop_back())
    variables[history.back().first] = std::move(history.back().second);
}
