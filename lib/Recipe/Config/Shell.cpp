// Follows a script's control flow as far as its own text decides it. A branch
// on anything else is followed too, and what it assigns is marked as in doubt.

#include "ShellCommands.h"
#include "ShellConditions.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::fp8;
using namespace mlir::fp8::config;

/// With redirections alone, the shell goes on. A descriptor's number or name is
/// read as a word.
static bool execReplacesShell(ArrayRef<Letters> arguments) {
  return llvm::any_of(arguments, [](const Letters &word) {
    std::string text = getText(word);
    return !llvm::all_of(text, llvm::isDigit) && text.front() != '{';
  });
}

namespace {
class Interpreter {
public:
  Interpreter(StringRef text, function_ref<bool(const Command &)> isLaunch)
      : reader(text), isLaunch(isLaunch) {}

  Expected<Script> run() {
    runList({});
    // A shell does not read past its end, so anything may stand there.
    if (script.endLine)
      reader.failure.reset();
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
      reader.addWords(*value, words);
      llvm::append_range(script.unused, words);
    }
    if (reader.failure)
      return errorAt(reader.failure->first, "cannot read the script here: {0}",
                     reader.failure->second);
    return std::move(script);
  }

private:
  /// Runs `body` in a place that is reached if `outcome` holds. Returns how it
  /// ends, where a place that is never reached ends everything.
  Ending when(Outcome outcome, unsigned line, function_ref<void()> body) {
    Reach outer = reader.reach;
    reader.reach.never |= outcome == false;
    if (!outcome)
      reader.reach.doubt = reader.addDoubtOf(line);
    body();
    Ending ending = std::exchange(reader.reach, outer).ending;
    if (returnDoubt)
      reader.reach.doubt = returnDoubt;
    return outcome == false ? Ending::Exit : ending;
  }

  void end(Ending ending) {
    if (ending == Ending::None || reader.reach.never)
      return;
    reader.reach.never = true;
    reader.reach.ending = ending;
  }

  /// Ends what all branches of a choice end. An exit that a default leads to,
  /// before any launch, asks for an argument: every real run gets past it.
  void endChoice(Ending ending, size_t defaultsBefore) {
    if (ending != Ending::Exit || hasLaunched ||
        reader.numDefaults == defaultsBefore)
      end(ending);
  }

  /// An `exit` or a `return` in `body` ends no more than that.
  void inSubshell(function_ref<void()> body) {
    llvm::SaveAndRestore reach(reader.reach);
    llvm::SaveAndRestore doubt(returnDoubt);
    body();
  }

  /// Runs commands up to one of `ends`, which it takes and returns.
  StringRef runList(ArrayRef<StringRef> ends) {
    WordReader::Nested nested(reader);
    unsigned line = reader.getLine();
    for (reader.skipLines(); !reader.getRest().empty(); reader.skipLines()) {
      for (StringRef end : ends)
        if (reader.consumeKeyword(end))
          return end;
      size_t start = reader.at;
      Outcome outcome = runChain();
      if (reader.at == start)
        ++reader.at;
      else
        last = outcome;
      if (ends.empty() && reader.reach.never && !reader.failure &&
          !script.endLine && reader.fedShells.empty())
        script.endLine = endLine;
    }
    if (!ends.empty())
      reader.fail(line, "'" + ends.front() + "' is missing for this block");
    return "";
  }

  /// Pipelines joined by `&&` and `||`.
  Outcome runChain() {
    unsigned line = reader.getLine();
    size_t defaults = reader.numDefaults;
    Outcome outcome = runPipeline();
    while (true) {
      bool isAnd = reader.consume("&&");
      if (!isAnd && !reader.consume("||"))
        return outcome;
      reader.skipLines();
      Outcome next, reached = isAnd ? outcome : invert(outcome);
      Ending ending = when(reached, line, [&] { next = runPipeline(); });
      if (reached == true)
        endChoice(ending, defaults);
      outcome = isAnd ? both(outcome, next) : either(outcome, next);
    }
  }

  /// A command in a pipe or in the background has a shell of its own.
  Outcome runPipeline() {
    Reach before = reader.reach;
    uint32_t doubtBefore = returnDoubt;
    Outcome outcome = runCommand();
    reader.skipBlanks();
    StringRef rest = reader.getRest();
    if (rest.empty() || !StringRef("|&").contains(rest.front()) ||
        llvm::is_contained({"||", "&&", "&>"}, rest.take_front(2)))
      return outcome;
    reader.reach = before;
    returnDoubt = doubtBefore;
    while (!reader.getRest().starts_with("||") && reader.consume("|")) {
      reader.skipLines();
      inSubshell([&] { outcome = runCommand(); });
      reader.skipBlanks();
    }
    return outcome;
  }

  Outcome runCommand() {
    WordReader::Nested nested(reader);
    reader.skipBlanks();
    if (reader.consumeKeyword("!"))
      return invert(runCommand());
    if (reader.consumeKeyword("if"))
      runIf();
    else if (reader.consumeKeyword("case"))
      runCase();
    else if (reader.consumeKeyword("for") || reader.consumeKeyword("while") ||
             reader.consumeKeyword("until"))
      runLoop();
    else if (reader.consumeKeyword("{"))
      runList({"}"});
    else if (reader.consume("("))
      inSubshell([&] { runList({")"}); });
    else if (!defineFunction())
      return runSimple();
    reader.skipRedirections();
    return std::nullopt;
  }

  void runIf() {
    unsigned line = reader.getLine();
    size_t defaults = reader.numDefaults;
    Outcome taken = false;
    Ending least = Ending::Exit;
    StringRef next = "elif";
    while (next == "elif") {
      when(invert(taken), line, [&] { runList({"then"}); });
      Outcome holds = last;
      least = std::min(least, when(both(invert(taken), holds), line, [&] {
                         next = runList({"fi", "elif", "else"});
                       }));
      taken = either(taken, holds);
    }
    least = std::min(least, when(invert(taken), line, [&] {
                       if (next == "else")
                         runList({"fi"});
                     }));
    endChoice(least, defaults);
  }

  void runCase() {
    unsigned line = reader.getLine();
    size_t defaults = reader.numDefaults;
    reader.skipBlanks();
    Letters subject = reader.readWord();
    reader.skipLines();
    reader.consumeKeyword("in");
    Outcome taken = false;
    Ending least = Ending::Exit;
    for (StringRef next = ";;"; next == ";;";) {
      reader.skipLines();
      if (reader.consumeKeyword("esac"))
        break;
      reader.consume("(");
      Outcome holds = false;
      do {
        reader.skipBlanks();
        holds = either(holds, matchGlob(subject, reader.readWord()));
        reader.skipBlanks();
      } while (reader.consume("|"));
      reader.consume(")");
      least = std::min(least, when(both(invert(taken), holds), line,
                                   [&] { next = runList({"esac", ";;"}); }));
      taken = either(taken, holds);
    }
    if (taken == true)
      endChoice(least, defaults);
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
    bool hasKeyword = reader.consumeKeyword("function");
    reader.skipBlanks();
    StringRef name = takeName(reader.getRest());
    reader.at += name.size();
    reader.skipBlanks();
    if (name.empty() || !(reader.consume("()") || hasKeyword)) {
      reader.at = start;
      return false;
    }
    reader.skipLines();
    functions[name] = reader.at;
    when(false, 0, [&] { runCommand(); });
    return true;
  }

  /// Its arguments are unknown inside it, so they count as a command too.
  void callFunction(size_t body) {
    reader.spend(1024);
    size_t back = std::exchange(reader.at, body);
    Ending ending;
    inSubshell([&] {
      llvm::SaveAndRestore inside(isInFunction, true);
      runCommand();
      ending = reader.reach.ending;
    });
    if (ending == Ending::Exit)
      end(ending);
    reader.spend(std::exchange(reader.at, back) - body);
  }

  Outcome runSimple() {
    unsigned line = reader.getLine();
    std::vector<Letters> words = reader.readWords();
    if (!reader.fedShells.empty() && words.size() == 1 &&
        getText(words[0]) == reader.fedShells.back().first) {
      reader.reach = reader.fedShells.pop_back_val().second;
      return std::nullopt;
    }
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
    if (name == "exit" || name == "return") {
      leave(name == "return" && isInFunction ? Ending::Return : Ending::Exit,
            line);
      return std::nullopt;
    }
    addCommand(words);
    if (name == "exec" && execReplacesShell(ArrayRef(words).drop_front()))
      leave(Ending::Exit, line);
    else if (auto function = functions.find(name); function != functions.end())
      callFunction(function->second);
    return std::nullopt;
  }

  /// After an exit in doubt, what follows is certain for any run that gets
  /// there. After a return in doubt, the rest of the function is not.
  void leave(Ending ending, unsigned line) {
    if (ending == Ending::Return)
      returnDoubt = reader.reach.doubt;
    endLine = line;
    end(ending);
  }

  /// A line that starts with a flag goes on from the last command: a list has
  /// no backslashes, and a commented-out line breaks a continued one.
  void addCommand(ArrayRef<Letters> words) {
    Command command;
    for (const Letters &word : words)
      reader.addWords(word, command);
    if (command.empty())
      return;
    hasLaunched = hasLaunched || isLaunch(command);
    auto isFlag = [](const Word &word) { return word.text.front() == '-'; };
    if (script.commands.empty() ||
        !(isFlag(command.front()) || isFlag(script.commands.back().front())))
      script.commands.emplace_back();
    llvm::append_range(script.commands.back(), command);
  }

  CommandReader reader;
  function_ref<bool(const Command &)> isLaunch;
  Script script;
  bool hasLaunched = false, isInFunction = false;
  /// Non-zero once the current function may have returned.
  uint32_t returnDoubt = 0;
  /// The line of the latest command that ended anything.
  unsigned endLine = 0;
  Outcome last;
  llvm::StringMap<size_t> functions;
};
} // namespace

Expected<Script> Script::parse(StringRef text,
                               function_ref<bool(const Command &)> isLaunch) {
  return Interpreter(text, isLaunch).run();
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
