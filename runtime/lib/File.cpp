#include "File.h"
#include "Error.h"
#include "fp8/Files/Checksum.h"
#include "fp8/Files/Replace.h"
#include "fp8rt/file.h"
#include <sys/stat.h>
#include <system_error>

using namespace fp8rt;
namespace files = mlir::fp8::files;

[[noreturn]] static void fail(const std::string &path,
                              const std::string &reason) {
  throw Error(FP8_IO_ERROR, "cannot read '" + path + "': " + reason);
}

static std::string describeErrno() {
  return std::generic_category().message(errno);
}

InputFile::InputFile(const std::string &path)
    : path(path), file(nullptr, fclose) {
  struct stat info;
  if (stat(path.c_str(), &info) == 0 && !S_ISREG(info.st_mode))
    fail(path, "it is not a regular file");
  file.reset(fopen(path.c_str(), "rbe"));
  if (!file || fstat(fileno(file.get()), &info) != 0)
    fail(path, describeErrno());
  remaining = info.st_size;
}

std::string InputFile::take(size_t size) {
  std::string bytes(std::min(size, remaining), '\0');
  if (fread(bytes.data(), 1, bytes.size(), file.get()) != bytes.size())
    fail(path,
         ferror(file.get()) ? describeErrno() : "it shrank while it was read");
  remaining -= bytes.size();
  return bytes;
}

std::string fp8rt::readFile(const std::string &path) {
  return InputFile(path).take(SIZE_MAX);
}

static void writeOrThrow(const std::string &path, std::string_view contents,
                         files::Purpose purpose) {
  if (auto failure = files::replace(path, contents, purpose))
    throw Error(FP8_IO_ERROR, *failure);
}

void fp8rt::replaceFile(const std::string &path, std::string_view contents) {
  writeOrThrow(path, contents, files::Purpose::Checkpoint);
}

Fp8Status *fp8FileReplace(const char *path, const void *contents, size_t size,
                          bool isPrivate) {
  return guarded([&] {
    writeOrThrow(
        notNull(path, "path"),
        {static_cast<const char *>(notNull(contents, "contents")), size},
        isPrivate ? files::Purpose::Private : files::Purpose::Checkpoint);
  });
}

Fp8Status *fp8FileSaveModule(const char *path, const char *text, size_t size) {
  return guarded([&] {
    if (size == 0)
      throw Error(FP8_INVALID_ARGUMENT, "the module's text is empty");
    std::string contents(notNull(text, "text"), size);
    files::addChecksum(contents);
    replaceFile(notNull(path, "path"), contents);
  });
}

Fp8Status *fp8FileCheckModule(const char *text, size_t size) {
  return guarded([&] {
    if (files::isDamaged({notNull(text, "text"), size}))
      throw Error(FP8_INVALID_ARGUMENT, files::kDamagedModule);
  });
}
