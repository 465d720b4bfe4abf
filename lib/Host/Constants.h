#ifndef FP8_LIB_HOST_CONSTANTS_H
#define FP8_LIB_HOST_CONSTANTS_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/DialectResourceBlobManager.h"

namespace mlir::fp8 {

/// The elements of a dense attribute, or of a resource, as torch-mlir writes
/// weights. Null for any other attribute.
inline DenseElementsAttr readElements(Attribute constant) {
  auto resource = dyn_cast_if_present<DenseResourceElementsAttr>(constant);
  if (!resource)
    return dyn_cast_if_present<DenseElementsAttr>(constant);
  // An elided resource has no bytes.
  ShapedType type = resource.getType();
  ArrayRef<char> bytes = resource.getData();
  bool fits = type.hasStaticShape() && type.getElementType().isIntOrFloat() &&
              type.getElementTypeBitWidth() % 8 == 0 &&
              int64_t(bytes.size()) ==
                  type.getNumElements() * (type.getElementTypeBitWidth() / 8);
  return fits ? DenseElementsAttr::getFromRawBuffer(type, bytes) : nullptr;
}

} // namespace mlir::fp8

#endif // FP8_LIB_HOST_CONSTANTS_H
