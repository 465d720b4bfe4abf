// The syntax of one command: its words, assignments and redirections.

#ifndef FP8_RECIPE_CONFIG_SHELLCOMMANDS_H
#define FP8_RECIPE_CONFIG_SHELLCOMMANDS_H

#include "ShellWords.h"

namespace mlir::fp8::config {

class CommandReader : public WordReader {
public:
  using WordReader::WordReader;

  bool consumeKeyword(StringRef keyword);
  /// Skips blanks, comments, line ends and the here-documents after those.
  void skipLines();
  void skipRedirections();
  /// Makes the assignments of a simple command, and returns its other words.
  std::vector<Letters> readWords();
  void addWords(ArrayRef<Letter> letters, Command &command);
  /// A doubt about the outcome of the command on `line`.
  uint32_t addDoubtOf(unsigned line);

  /// For each here-document that a shell is running: its last line, and the
  /// reach of the text after that.
  SmallVector<std::pair<std::string, Reach>, 1> fedShells;

private:
  struct HereDocument {
    std::string end;
    /// The variable that `read` puts the text in, if any.
    std::string variable;
  };
  void skipHereDocument(const HereDocument &document);
  bool consumeNewline();
  bool readAssignment();
  Letters readArray();
  bool readRedirection(ArrayRef<Letters> words);

  /// Those whose text starts on the next line.
  std::vector<HereDocument> hereDocuments;
};

} // namespace mlir::fp8::config

#endif // FP8_RECIPE_CONFIG_SHELLCOMMANDS_H
