// The syntax of one command: its words, assignments and redirections.

#ifndef FP8_RECIPE_CONFIG_SHELLCOMMANDS_H
#define FP8_RECIPE_CONFIG_SHELLCOMMANDS_H

#include "ShellWords.h"

namespace mlir::fp8::config {

/// Why a command does not go on, for the flags that were meant for it.
struct Cut {
  std::string reason;
  /// The line that it was plainly meant to go on in; 0 if there is none.
  unsigned nextLine = 0;
};

/// Whether a launch can have an FP8 setting in the variable `name`.
bool isForLaunch(StringRef name);
/// Whether `command` takes assignments as its arguments, as `export` does.
bool isDeclaration(StringRef command);

class CommandReader : public WordReader {
public:
  using WordReader::WordReader;

  bool consumeKeyword(StringRef keyword);
  /// Skips blanks, comments, line ends and the here-documents after those.
  void skipLines();
  void skipRedirections();
  struct Simple {
    std::vector<Letters> words;
    /// The assignments before the first word, which hold for this command
    /// alone.
    Bindings prefix;
    /// What `export`, `local` or the like assigned to, as it was before.
    Bindings declared;
    Cut cut;
  };
  /// Reads a simple command, and makes the assignments that outlast it.
  Simple readSimple();
  /// Carries out a declaration, and returns what its local variables hide.
  Bindings declare(Simple simple, bool isInFunction);
  /// The variables for a launch, as words like those that `env` takes.
  Command getEnvironment();
  void addWords(ArrayRef<Letter> letters, Command &command);
  /// A doubt about the outcome of the command on `line`.
  uint32_t addDoubtOf(unsigned line);

  /// A here-document that a shell is running.
  struct FedShell {
    std::string end;
    /// What holds again after its end.
    Reach reach;
    size_t numChanges;
  };
  SmallVector<FedShell, 1> fedShells;

private:
  struct HereDocument {
    std::string end;
    /// The variable that `read` puts the text in, if any.
    std::string variable;
  };
  void skipHereDocument(const HereDocument &document);
  bool consumeNewline();
  bool readAssignment(Bindings &earlier);
  Letters readArray();
  bool readRedirection(ArrayRef<Letters> words);

  /// Those whose text starts on the next line.
  std::vector<HereDocument> hereDocuments;
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SHELLCOMMANDS_H
