#include "File.h"
#include "Error.h"
#include <fcntl.h>
#include <filesystem>
#include <random>
#include <sys/stat.h>
#include <unistd.h>

using namespace fp8rt;
namespace fs = std::filesystem;

using File = std::unique_ptr<FILE, int (*)(FILE *)>;

[[noreturn]] static void fail(const char *verb, const std::string &path,
                              const std::string &reason) {
  throw Error(FP8_IO_ERROR,
              std::string("cannot ") + verb + " '" + path + "': " + reason);
}

static std::string describeErrno() {
  return std::generic_category().message(errno);
}

InputFile::InputFile(const std::string &path)
    : path(path), file(nullptr, fclose) {
  struct stat info;
  if (stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode))
    fail("read", path, "it is not a regular file");
  file.reset(fopen(path.c_str(), "rbe"));
  if (!file || fstat(fileno(file.get()), &info) != 0)
    fail("read", path, describeErrno());
  remaining = info.st_size;
}

std::string InputFile::take(size_t size) {
  std::string bytes(std::min(size, remaining), '\0');
  if (fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size())
    fail("read", path,
         ferror(file.get()) ? describeErrno() : "it shrank while it was read");
  remaining -= bytes.size();
  return bytes;
}

std::string fp8rt::readFile(const std::string &path) {
  return InputFile(path).take(SIZE_MAX);
}

/// Makes a rename last. Some file systems cannot, which is no reason to fail.
static void syncFolder(const fs::path &folder) {
  int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    return;
  fsync(descriptor);
  close(descriptor);
}

void fp8rt::replaceFile(const std::string &path, std::string_view contents) {
  // A link stays a link: it is the file behind it that is replaced.
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::path(".") / path, error);
  if (error)
    fail("write", path, error.message());
  struct stat old;
  bool exists = stat(target.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    fail("write", path, "it is not a regular file");

  fs::path draft = target.parent_path() /
                   (".fp8-" + std::to_string(std::random_device()()) + ".tmp");
  File file(fopen(draft.c_str(), "wbxe"), fclose);
  if (!file)
    fail("write", path, describeErrno());
  if (exists)
    fchmod(fileno(file.get()), old.st_mode & 0777);
  if (fwrite(contents.data(), 1, contents.size(), file.get()) !=
          contents.size() ||
      fflush(file.get()) != 0 || fsync(fileno(file.get())) != 0 ||
      fclose(file.release()) != 0 ||
      rename(draft.c_str(), target.c_str()) != 0) {
    std::string reason = describeErrno();
    unlink(draft.c_str());
    fail("write", path, reason);
  }
  syncFolder(target.parent_path());
}
