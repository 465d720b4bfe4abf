#include "Isa.h"
#include "fp8/Support/System.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::fp8::cpu;

/// Best first. VBMI, which decodes 64 codes at once, is in every processor with
/// BF16 except Cooper Lake.
static constexpr Isa kIsas[] = {
    {"avx512bf16",
     "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi,avx512bf16",
     16},
    {"avx512", "avx2,fma,f16c,avx512f,avx512bw,avx512dq,avx512vl", 16},
    {"avx2", "avx2,fma,f16c", 8},
    {"generic", "", 4},
};

static llvm::Triple getHost() {
  return llvm::Triple(llvm::sys::getProcessTriple());
}

llvm::Expected<const Isa &> Isa::find(StringRef name) {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  auto onHost = [&](StringRef feature) { return host.lookup(feature); };
  for (const Isa &isa : kIsas) {
    if (name == "native" && llvm::all_of(isa.getFeatures(), onHost))
      return isa;
    if (name == isa.name && (isa.features.empty() || getHost().isX86()))
      return isa;
  }
  return makeError("cpu-isa={0} needs an x86-64 machine, but this one is {1}; "
                   "use native or generic",
                   name, getHost().getArchName());
}

SmallVector<StringRef> Isa::getFeatures() const {
  SmallVector<StringRef> list;
  features.split(list, ',', /*MaxSplit=*/-1, /*KeepEmpty=*/false);
  return list;
}

bool Isa::has(StringRef feature) const {
  return llvm::is_contained(getFeatures(), feature);
}

bool Isa::hasFma() const { return has("fma") || getHost().isAArch64(); }

bool Isa::hasF16() const { return has("f16c") || getHost().isAArch64(); }
