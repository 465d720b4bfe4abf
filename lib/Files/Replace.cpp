#include "fp8/Files/Replace.h"
#include <fcntl.h>
#include <filesystem>
#include <random>
#include <sys/stat.h>
#include <unistd.h>

using namespace mlir::fp8;
namespace fs = std::filesystem;

/// The file behind `path` need not exist yet. A cycle is left for stat to find.
static fs::path followLinks(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int i = 0; i < kMostLinks; ++i) {
    fs::path next = fs::read_symlink(path, error);
    if (error)
      break;
    path = path.parent_path() / next;
  }
  return path;
}

/// What the old file's group might do must not pass to another group.
static void copyAccess(int descriptor, const struct stat &old) {
  bool hasGroup = fchown(descriptor, old.st_uid, old.st_gid) == 0 ||
                  fchown(descriptor, -1, old.st_gid) == 0;
  fchmod(descriptor, old.st_mode & (hasGroup ? 0777 : 0707));
}

static bool writeAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written >= 0)
      bytes.remove_prefix(written);
    else if (errno != EINTR)
      return false;
  }
  return true;
}

/// Makes a rename last. Some file systems cannot, which is no reason to fail.
static void syncFolder(const fs::path &folder) {
  int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0)
    return;
  fsync(descriptor);
  close(descriptor);
}

static std::string describe(int error) {
  return std::generic_category().message(error);
}

files::Draft::~Draft() {
  if (!draft.empty())
    unlink(draft.c_str());
}

std::string files::Draft::fail(const std::string &reason) const {
  return "cannot write '" + path + "': " + reason;
}

std::optional<std::string> files::Draft::write(std::string_view contents) {
  bool isPrivate = purpose == Purpose::Private;
  target = fs::path(".") / path;
  if (!isPrivate)
    target = followLinks(target);
  struct stat old;
  bool exists = !isPrivate && stat(target.c_str(), &old) == 0;
  if (!isPrivate && !exists && errno != ENOENT)
    return fail(describe(errno));
  if (exists && !S_ISREG(old.st_mode))
    return fail("it is not a regular file");
  if (exists && old.st_size > 0 && contents.empty())
    return fail("there is nothing to put in place of what it holds");

  fs::path name = fs::path(target).parent_path() /
                  (".fp8-" + std::to_string(std::random_device()()) + ".tmp");
  // Nobody else may open the draft before it has the old file's mode.
  int descriptor = open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                        exists || isPrivate ? 0600 : 0666);
  if (descriptor < 0)
    return fail(describe(errno));
  draft = name;
  if (exists)
    copyAccess(descriptor, old);
  syncs = exists || purpose == Purpose::Checkpoint;
  int error = 0;
  if (!writeAll(descriptor, contents) || (syncs && fsync(descriptor) != 0))
    error = errno;
  if (close(descriptor) != 0 && !error)
    error = errno;
  if (error)
    return fail(describe(error));
  return std::nullopt;
}

std::optional<std::string> files::Draft::commit() {
  if (rename(draft.c_str(), target.c_str()) != 0)
    return fail(describe(errno));
  draft.clear();
  if (syncs)
    syncFolder(fs::path(target).parent_path());
  return std::nullopt;
}

std::optional<std::string> files::replace(const std::string &path,
                                          std::string_view contents,
                                          Purpose purpose) {
  Draft draft(path, purpose);
  std::optional<std::string> failure = draft.write(contents);
  return failure ? failure : draft.commit();
}
