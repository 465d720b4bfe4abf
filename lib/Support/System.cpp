#include "fp8/Support/System.h"
#include "fp8/Files/Replace.h"
#include "fp8/Support/Config.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include <list>
#include <mutex>

using namespace mlir;
using namespace mlir::fp8;
using llvm::Expected;

StringRef fp8::findNearest(StringRef name, ArrayRef<StringRef> candidates) {
  StringRef nearest;
  unsigned least = std::max<size_t>(2, name.size() / 3) + 1;
  for (StringRef candidate : candidates) {
    unsigned distance = name.edit_distance_insensitive(
        candidate, /*AllowReplacements=*/true, least);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

Expected<std::string> fp8::readFile(const Twine &path) {
  auto buffer = llvm::MemoryBuffer::getFile(path);
  if (!buffer)
    return makeError("cannot read '{0}': {1}", path.str(),
                     buffer.getError().message());
  return (*buffer)->getBuffer().str();
}

void fp8::decodeText(std::string &text) {
  ArrayRef<char> bytes(text.data(), text.size());
  std::string converted;
  if (llvm::hasUTF16ByteOrderMark(bytes) &&
      llvm::convertUTF16ToUTF8String(bytes.drop_back(bytes.size() % 2),
                                     converted))
    text = std::move(converted);
  else if (StringRef(text).starts_with("\xEF\xBB\xBF"))
    text.erase(0, 3);
}

static llvm::Error writeStream(StringRef name, StringRef content) {
  std::error_code error;
  llvm::raw_fd_ostream stream(name, error);
  if (!error) {
    stream << content;
    stream.flush();
    error = stream.error();
    stream.clear_error();
  }
  return error ? makeError("cannot write '{0}': {1}", name, error.message())
               : llvm::Error::success();
}

/// A pipe or a device holds nothing that could be lost.
static bool isStream(StringRef name) {
  bool isOther = false;
  return name == "-" || (!llvm::sys::fs::is_other(name, isOther) && isOther);
}

llvm::Error fp8::writeFile(const Twine &path, StringRef content) {
  std::string name = path.str();
  if (isStream(name))
    return writeStream(name, content);
  if (auto failure = files::replace(name, content, files::Purpose::Output))
    return llvm::createStringError(*failure);
  return llvm::Error::success();
}

static HeldOutputs *holder = nullptr;

HeldOutputs::HeldOutputs() { holder = this; }
HeldOutputs::~HeldOutputs() { holder = nullptr; }

llvm::Error HeldOutputs::add(StringRef path, StringRef content) {
  if (!holder)
    return writeFile(path, content);
  // Passes on nested modules run side by side.
  static std::mutex mutex;
  std::scoped_lock lock(mutex);
  holder->outputs.emplace_back(path, content);
  return llvm::Error::success();
}

llvm::Error HeldOutputs::write() const {
  // A closed pipe ends the process, which must leave no draft behind.
  for (const auto &[path, content] : outputs)
    if (isStream(path))
      if (llvm::Error error = writeStream(path, content))
        return error;
  std::list<files::Draft> drafts;
  for (const auto &[path, content] : outputs)
    if (!isStream(path))
      if (auto failure =
              drafts.emplace_back(path, files::Purpose::Output).write(content))
        return llvm::createStringError(*failure);
  for (files::Draft &draft : drafts)
    if (auto failure = draft.commit())
      return llvm::createStringError(*failure);
  return llvm::Error::success();
}

Expected<ScratchFolder> ScratchFolder::create() {
  SmallString<128> path;
  llvm::sys::path::system_temp_directory(/*erasedOnReboot=*/true, path);
  // A child process could take a relative path for a flag.
  (void)llvm::sys::fs::make_absolute(path);
  llvm::sys::path::append(path, "fp8-XXXXXX");
  // LLVM's own function starts with a folder that the group may write to.
  if (!mkdtemp(const_cast<char *>(path.c_str())))
    return makeError("cannot make a temporary folder: {0}",
                     llvm::errnoAsErrorCode().message());
  ScratchFolder folder;
  folder.path = path;
  return folder;
}

ScratchFolder::~ScratchFolder() {
  if (!path.empty())
    (void)llvm::sys::fs::remove_directories(path);
}

llvm::Error fp8::runProgram(StringRef program, ArrayRef<StringRef> arguments) {
  auto path = llvm::sys::findProgramByName(program);
  if (!path)
    return makeError("cannot find the program '{0}'", program);
  Expected<ScratchFolder> folder = ScratchFolder::create();
  if (!folder)
    return folder.takeError();

  SmallVector<StringRef> argv{*path};
  llvm::append_range(argv, arguments);
  std::string log = *folder / "stderr", failure;
  // Our stdout may carry the module, so the child must not write there.
  std::optional<StringRef> redirects[] = {"", "", log};
  int status = llvm::sys::ExecuteAndWait(*path, argv, std::nullopt, redirects,
                                         0, 0, &failure);
  if (status == 0)
    return llvm::Error::success();
  std::string text = llvm::expectedToOptional(readFile(log)).value_or("");
  if (status > 0 && !text.empty())
    return makeError("{0}", StringRef(text).trim());
  return makeError("'{0}' failed with status {1}: {2} {3}", program, status,
                   failure, StringRef(text).trim());
}

llvm::Error fp8::runPython(StringRef module, ArrayRef<StringRef> arguments) {
  // -P: a file in the working folder must not be imported in place of a module.
  SmallVector<StringRef> argv{"-P", "-m", module};
  llvm::append_range(argv, arguments);
  return runProgram(
      llvm::sys::Process::GetEnv("FP8_PYTHON").value_or(FP8_DEFAULT_PYTHON),
      argv);
}
