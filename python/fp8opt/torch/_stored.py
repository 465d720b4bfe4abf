"""A tensor that is held narrow, and that any op reads and writes as a wide one."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes, return_and_correct_aliasing

from fp8opt._errors import Error
from fp8opt.torch import _forms
from fp8opt.torch._forms import Form

aten = torch.ops.aten
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_LIKES = ("empty_like", "zeros_like", "ones_like", "full_like", "is_same_size")


class _View(NamedTuple):
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    # Among the results of an op that has several.
    position: int | None

    def apply(self, x: torch.Tensor) -> torch.Tensor:
        result = self.op(x, *self.args, **self.kwargs)
        return result if self.position is None else result[self.position]


class Stored(torch.Tensor):
    """`held` and `scale` are those of the whole tensor, also in a view of it."""

    held: torch.Tensor
    scale: torch.Tensor
    form: Form
    views: tuple[_View, ...]
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(
        cls: Any,
        held: torch.Tensor,
        scale: torch.Tensor,
        form: Form,
        dtype: torch.dtype,
        views: tuple[_View, ...] = (),
    ) -> "Stored":
        like = _find_layout(held.shape, views) if views else held
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            like.shape,
            like.stride(),
            like.storage_offset() if views else 0,
            dtype=dtype,
            device=held.device,
        )
        self.held, self.scale, self.form, self.views = held, scale, form, views
        return self

    @staticmethod
    def hold(x: torch.Tensor, form: Form) -> "Stored":
        return Stored(*_forms.narrow(widen(x.detach()), form), form, x.dtype)

    def widen_whole(self, dtype: torch.dtype | None = None) -> torch.Tensor:
        return _forms.widen(self.held, self.scale, self.form, dtype or self.dtype)

    def view_of(self, whole: torch.Tensor) -> torch.Tensor:
        for view in self.views:
            whole = view.apply(whole)
        return whole

    def write_whole(self, wide: torch.Tensor) -> None:
        """In place, since views and captured graphs know the addresses."""
        held, scale = _forms.narrow(wide, self.form)
        if self.form.is_fitted:
            # Fitting could choose another scale for a row that was not written, and round it again.
            axis = self.form.block.index(0) - 2
            same = (wide == self.widen_whole(wide.dtype)).all(axis, keepdim=True)
            held, scale = self.held.where(same, held), self.scale.where(same, scale)
        self.held.copy_(held)
        self.scale.copy_(scale)

    def __tensor_flatten__(self) -> tuple[list[str], Any]:
        return ["held", "scale"], (self.form, self.dtype, self.views)

    @staticmethod
    def __tensor_unflatten__(inner: Any, context: Any, *_: Any) -> "Stored":
        return Stored(inner["held"], inner["scale"], *context)

    @classmethod
    def __torch_dispatch__(cls, op: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _dispatch(op, args, kwargs or {})

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        held, scale = copy.deepcopy((self.held, self.scale), memo)
        twin = Stored(held, scale, self.form, self.dtype, self.views)
        return nn.Parameter(twin, self.requires_grad) if isinstance(self, nn.Parameter) else twin

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A model's parameter stays narrow. Any other file must load without this package."""
        if isinstance(self, nn.Parameter):
            return _rebuild, (self.held, self.scale, self.form, self.dtype, self.requires_grad)
        return widen(self).__reduce_ex__(protocol)

    def contiguous(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Whoever asks for it is about to read memory, as a scatter does."""
        return self.clone().contiguous(*args, **kwargs)

    def numpy(self, *, force: bool = False) -> Any:
        return self.clone().numpy(force=force)

    def tolist(self) -> Any:
        return widen(self).tolist()

    def __repr__(self, **_: Any) -> str:
        return f"<{self.dtype} tensor of {list(self.shape)}, held as {self.form.element}>"


def _rebuild(held: Any, scale: Any, form: Form, dtype: Any, requires_grad: bool) -> nn.Parameter:
    return nn.Parameter(Stored(held, scale, form, dtype), requires_grad)


def widen(x: Any, dtype: torch.dtype | None = None) -> Any:
    """A plain tensor for a stored one. Anything else stays as it is."""
    return x.view_of(x.widen_whole(dtype)) if isinstance(x, Stored) else x


def _find_layout(shape: Sequence[int], views: Sequence[_View]) -> Any:
    with _disable_current_modes():
        like = torch.empty(shape, device="meta")
        for view in views:
            like = view.apply(like)
    return like


def _dispatch(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    # Inference mode leaves these whole.
    if op.has_kernel_for_dispatch_key(_COMPOSITE):
        return op.decompose(*args, **kwargs)
    first, name = args[0], op.overloadpacket.__name__
    if torch.Tag.inplace_view in op.tags or name == "set_":
        raise Error(f"{op} cannot change a tensor that is held narrow; use it on a clone")
    if isinstance(first, Stored):
        if (result := _keep_narrow(op, first, args[1:], kwargs)) is not None:
            return return_and_correct_aliasing(op, args, kwargs, result)
        if name in _LIKES or name.startswith("new_"):
            blank = first.held.new_empty((), dtype=first.dtype).expand(first.shape)
            return op(blank, *pytree.tree_map(widen, args[1:]), **kwargs)
    if name == "_foreach_norm":
        return [op([widen(x)], *args[1:], **kwargs)[0] for x in first]
    return _run_wide(op, args, kwargs)


def _keep_narrow(op: Any, x: Stored, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The result of an op that needs no values; None for any other op."""
    if op in (aten.detach.default, aten.alias.default):
        return Stored(x.held, x.scale, x.form, x.dtype, x.views)
    is_fixed = not any(
        isinstance(leaf, torch.SymInt) for leaf in pytree.tree_leaves([args, list(x.held.shape)])
    )
    if op.is_view and op is not aten.view.dtype and is_fixed:
        return _take_view(op, x, tuple(args), kwargs)
    if x.views:
        return None
    if op is aten._to_copy.default and kwargs.get("dtype", x.dtype) == x.dtype:
        device = kwargs.get("device")
        moved = (each.to(device, copy=True) for each in (x.held, x.scale))
        return Stored(*moved, x.form, x.dtype)  # type: ignore[call-arg]
    if op is aten.copy_.default and _are_alike(x, args[0]):
        x.held.copy_(args[0].held)
        x.scale.copy_(args[0].scale)
        return x
    # Clipping a gradient must not round it again.
    if op is aten.mul_.Tensor and x.form == _forms.CODES and not getattr(args[0], "ndim", 0):
        x.scale.mul_(args[0])
        return x
    return None


def _are_alike(x: Stored, y: Any) -> bool:
    return isinstance(y, Stored) and (y.form, y.shape, y.views) == (x.form, x.shape, ())


def _take_view(op: Any, x: Stored, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # One expert of a stack is then widened by itself.
    if op is aten.select.int and args[0] == 0 and x.dim() == 3 and x.form.block and not x.views:
        return Stored(x.held[args[1]], x.scale[args[1]], x.form, x.dtype)

    def take(position: int | None) -> Stored:
        views = (*x.views, _View(op, args, kwargs, position))
        return Stored(x.held, x.scale, x.form, x.dtype, views)

    results = _find_layout(x.held.shape, [*x.views, _View(op, args, kwargs, None)])
    return take(None) if isinstance(results, torch.Tensor) else [*map(take, range(len(results)))]


def _list_written(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    # The schemas of collectives do not say that they write their first argument.
    if op.namespace == "c10d":
        return pytree.tree_leaves(args[0])
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    names = [x.name for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
    return pytree.tree_leaves([given.get(name) for name in names])


def _run_wide(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    wholes: dict[int, torch.Tensor] = {}
    originals: dict[int, Stored] = {}

    def read(x: Stored) -> torch.Tensor:
        if id(x.held) not in wholes:
            wholes[id(x.held)] = x.widen_whole()
        wide = x.view_of(wholes[id(x.held)])
        originals[id(wide)] = x
        return wide

    wide_args, wide_kwargs = pytree.tree_map_only(Stored, read, (args, kwargs))
    result = op(*wide_args, **wide_kwargs)
    written = {id(x.held): x for x in _list_written(op, args, kwargs) if isinstance(x, Stored)}
    if not written:
        return result
    for work in pytree.tree_leaves(result):
        if isinstance(work, torch.ScriptObject):
            torch.distributed.Work.unbox(work).wait()
    for key, x in written.items():
        x.write_whole(wholes[key])
    return pytree.tree_map_only(torch.Tensor, lambda x: originals.get(id(x), x), result)
