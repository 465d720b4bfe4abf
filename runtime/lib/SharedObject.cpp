#include "SharedObject.h"
#include "Error.h"
#include <atomic>
#include <cerrno>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

using namespace fp8rt;

namespace {

/// A file that lives in memory alone.
class MemoryFile {
public:
  MemoryFile() : descriptor(memfd_create("fp8-kernel", MFD_CLOEXEC)) {
    if (descriptor < 0)
      fail();
  }
  MemoryFile(const MemoryFile &) = delete;
  ~MemoryFile() { close(descriptor); }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      ssize_t written = write(descriptor, bytes.data(), bytes.size());
      if (written >= 0)
        bytes.remove_prefix(written);
      else if (errno != EINTR)
        fail();
    }
  }

  /// dlopen returns the earlier library for a path that it has seen, and
  /// descriptors are reused. Keeping them open would run into their limit, so
  /// each path spells a serial number in components that mean nothing.
  std::string getUniquePath() const {
    static std::atomic<uint64_t> serial{0};
    std::string path = "/proc/self/fd/";
    for (uint64_t bits = ++serial; bits; bits >>= 1)
      path += bits & 1 ? "./" : "/";
    return path + std::to_string(descriptor);
  }

private:
  [[noreturn]] static void fail() {
    throw Error(FP8_UNAVAILABLE,
                std::string("cannot make a memory file for machine code: ") +
                    std::strerror(errno));
  }

  int descriptor;
};

} // namespace

/// The section table is the last thing in the file.
bool SharedObject::isWhole(std::string_view binary) {
  ElfW(Ehdr) header;
  if (binary.size() < sizeof(header))
    return false;
  std::memcpy(&header, binary.data(), sizeof(header));
  return std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         header.e_shoff <= binary.size() &&
         size_t(header.e_shnum) * header.e_shentsize <=
             binary.size() - header.e_shoff;
}

SharedObject::SharedObject(std::string_view binary, const std::string &name)
    : handle(nullptr, dlclose) {
  MemoryFile file;
  file.append(binary);
  handle.reset(dlopen(file.getUniquePath().c_str(), RTLD_NOW | RTLD_LOCAL));
  if (!handle)
    throw Error(FP8_UNAVAILABLE,
                "cannot load " + name + ": " + dlerror() +
                    "; CPU code needs /proc and executable memory files");
}

void *SharedObject::find(const std::string &symbol) const {
  return dlsym(handle.get(), symbol.c_str());
}
