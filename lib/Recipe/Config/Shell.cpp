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

/// With redirections alone, the shell goes on. A descriptor's name is read as a
/// word.
static bool execReplacesShell(ArrayRef<Letters> arguments) {
  return llvm::any_of(arguments, [](const Letters &word) {
    return !word.empty() && word.front().value != '{';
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
      if (!variable.isUsed && !variable.value.empty())
        unused.push_back(&variable.value);
    }
    llvm::sort(unused, [](const Letters *a, const Letters *b) {
      return a->back().origin < b->back().origin;
    });
    script.unused = reader.getEnvironment();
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

  /// Where a shell of its own starts. No `exit`, `return` or assignment in that
  /// has an effect outside.
  struct Fork {
    Reach reach;
    uint32_t returnDoubt;
    size_t numChanges, numLocals;
  };
  Fork fork() const {
    return {reader.reach, returnDoubt, reader.history.size(), locals.size()};
  }
  void join(const Fork &start) {
    reader.reach = start.reach;
    returnDoubt = start.returnDoubt;
    reader.rollBack(start.numChanges);
    locals.resize(start.numLocals);
  }
  void inSubshell(function_ref<void()> body) {
    Fork start = fork();
    body();
    join(start);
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
      if (ends.empty() && reader.fedShells.empty())
        reader.history.clear();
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
    Fork start = fork();
    Outcome outcome = runCommand();
    reader.skipBlanks();
    StringRef rest = reader.getRest();
    if (rest.empty() || !StringRef("|&").contains(rest.front()) ||
        llvm::is_contained({"||", "&&", "&>"}, rest.take_front(2)))
      return outcome;
    join(start);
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
    {
      llvm::SaveAndRestore reach(reader.reach);
      llvm::SaveAndRestore doubt(returnDoubt);
      llvm::SaveAndRestore inside(isInFunction, true);
      runCommand();
      ending = reader.reach.ending;
    }
    if (ending == Ending::Exit)
      end(ending);
    reader.spend(std::exchange(reader.at, back) - body);
  }

  Outcome runSimple() {
    unsigned line = reader.getLine();
    CommandReader::Simple simple = reader.readSimple();
    ArrayRef<Letters> words = simple.words;
    earlierCut = std::exchange(cut, simple.cut);
    if (!reader.fedShells.empty() && words.size() == 1 &&
        getText(words[0]) == reader.fedShells.back().end) {
      CommandReader::FedShell shell = reader.fedShells.pop_back_val();
      reader.reach = shell.reach;
      reader.rollBack(shell.numChanges);
      return std::nullopt;
    }
    if (std::exchange(reader.isPrinting, false) || words.empty() ||
        reader.reach.never)
      return true;
    std::string name = isCertain(words[0]) ? getText(words[0]) : "";
    if (name == "true" || name == ":" || name == "false")
      return name != "false";
    if (name == "[" || name == "[[" || name == "test")
      return evaluateTest(words.drop_front());
    if (name == "unset") {
      for (const Letters &word : words.drop_front()) {
        reader.assign(getText(word), {}, /*append=*/false);
        reader.variables[getText(word)].isExported = false;
      }
      return true;
    }
    if (isDeclaration(name)) {
      llvm::append_range(locals,
                         reader.declare(std::move(simple), isInFunction));
      return true;
    }
    if (name == "exit" || name == "return") {
      leave(name == "return" && isInFunction ? Ending::Return : Ending::Exit,
            line);
      return std::nullopt;
    }
    launch(name, simple, line);
    if (name == "exec" && execReplacesShell(words.drop_front()))
      leave(Ending::Exit, line);
    return std::nullopt;
  }

  /// Runs a program or a function, with the variables that are for it alone.
  void launch(StringRef name, const CommandReader::Simple &simple,
              unsigned line) {
    size_t numLocals = locals.size();
    for (auto [key, variable] : llvm::reverse(simple.prefix)) {
      variable.isExported = true;
      locals.emplace_back(key, std::exchange(reader.variables[key], variable));
    }
    size_t index = script.commands.size(), numChanges = reader.history.size();
    addCommand(simple, line);
    if (auto function = functions.find(name); function != functions.end()) {
      bool hasFlags = index < script.commands.size();
      callFunction(function->second);
      for (size_t i = numChanges; hasFlags && i < reader.history.size(); ++i) {
        reader.spend(1);
        if (const std::string &key = reader.history[i].first; isForLaunch(key))
          script.commands[index].push_back(
              {key + "=", line, "the function that takes these flags sets it"});
      }
    }
    for (; locals.size() > numLocals; locals.pop_back())
      reader.variables[locals.back().first] = std::move(locals.back().second);
  }

  /// After an exit in doubt, what follows is certain for any run that gets
  /// there. After a return in doubt, the rest of the function is not.
  void leave(Ending ending, unsigned line) {
    if (ending == Ending::Return)
      returnDoubt = reader.reach.doubt;
    endLine = line;
    end(ending);
  }

  /// A file that starts with a flag is a list, and all of it is one command. In
  /// a script, such a line was cut off the command before it by a slip.
  void addCommand(const CommandReader::Simple &simple, unsigned line) {
    Command command;
    for (const Letters &word : simple.words)
      reader.addWords(word, command);
    if (command.empty())
      return;
    bool isFlag = command.front().text.front() == '-';
    isList |= isFlag && script.commands.empty();
    bool isCut = !isList && !script.commands.empty() &&
                 (isFlag || line == earlierCut.nextLine);
    if (isCut) {
      cut.reason = earlierCut.reason;
      for (Word &word : command)
        word.doubt = cut.reason;
    }
    if (script.commands.empty() || !(isCut || isList))
      script.commands.push_back(
          isList || isLaunch(command) ? reader.getEnvironment() : Command());
    hasLaunched = hasLaunched || isLaunch(command);
    llvm::append_range(script.commands.back(), command);
  }

  CommandReader reader;
  function_ref<bool(const Command &)> isLaunch;
  Script script;
  bool hasLaunched = false, isInFunction = false, isList = false;
  /// Of the latest command, and of the one before it.
  Cut cut, earlierCut;
  /// The variables that a function or a prefix hides, as they were before.
  WordReader::Bindings locals;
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
  return Script{{command}, {}};
}
