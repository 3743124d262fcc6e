"""Makes Triton's interpreter report the faults that only a GPU would otherwise show."""

import numpy as np
import torch
from triton.runtime import interpreter

_NOBODY, _SEVERAL = -1, -2


class _Watched:
    """Who has touched each element of a tensor in this launch."""

    def __init__(self, tensor):
        self.start, self.item = tensor.data_ptr(), tensor.element_size()
        self.end = self.start + tensor.nbytes
        self.reader, self.writer, self.written_at = np.full((3, tensor.numel()), _NOBODY)


class Sanitizer:
    """Refuses access out of bounds, races between programs, and reading back with no barrier."""

    def __init__(self):
        self.tensors, self.program, self.barriers = [], 0, 0

    def launch(self, arguments):
        self.patched = set()
        tensors = [one for one in arguments if isinstance(one, torch.Tensor)]
        assert all(one.is_contiguous() for one in tensors), "a tensor is not contiguous"
        self.tensors = [_Watched(one) for one in sorted(tensors, key=lambda one: -one.nbytes)]

    def access(self, pointers, mask, writing):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if not addresses.size:
            return
        low, high = addresses.min(), addresses.max()
        tensor = next((one for one in self.tensors if one.start <= low and high < one.end), None)
        assert tensor, "out of bounds"
        places = (addresses - tensor.start) // tensor.item
        readers, writers, me = tensor.reader[places], tensor.writer[places], self.program
        assert ((writers == _NOBODY) | (writers == me)).all(), "another program wrote this"
        alone = (readers == _NOBODY) | (readers == me)
        if writing:
            assert alone.all(), "another program read this"
            tensor.writer[places], tensor.written_at[places] = me, self.barriers
        else:
            assert (tensor.written_at[places] < self.barriers).all(), "no barrier since the write"
            tensor.reader[places] = np.where(alone, me, _SEVERAL)

    def next_program(self):
        self.program += 1

    def barrier(self):
        self.barriers += 1


def install(patch):
    sanitizer, builder = Sanitizer(), interpreter.interpreter_builder

    def precede(owner, name, action):
        original = getattr(owner, name)
        patch.setattr(owner, name, lambda *a, **k: (action(*a), original(*a, **k))[1])

    precede(interpreter.GridExecutor, "__call__", lambda _, *given: sanitizer.launch(given))
    precede(builder, "set_grid_idx", lambda *_: sanitizer.next_program())
    precede(builder, "create_barrier", sanitizer.barrier)
    precede(builder, "create_masked_load", lambda p, mask, *_: sanitizer.access(p, mask, False))
    precede(builder, "create_masked_store", lambda p, _, mask, *__: sanitizer.access(p, mask, True))

    # Triton 3.6 turns a loop's bound into an integer in a way that NumPy 2.4 refuses.
    patch_tensor = interpreter._patch_lang_tensor

    def patch_index(tensor, scope):
        patch_tensor(tensor, scope)
        scope.set_attr(tensor, "__index__", lambda self: self.handle.data.item())

    patch.setattr(interpreter, "_patch_lang_tensor", patch_index)

    # It also patches the language again for every call of a function, which is most of its time.
    def call(self, *arguments, **named):
        if (language := "tl" in self.fn.__globals__) not in sanitizer.patched:
            sanitizer.patched.add(language)
            interpreter._patch_lang(self.fn)
        return self.rewrite()(*arguments, **named)

    patch.setattr(interpreter.InterpretedFunction, "__call__", call)
