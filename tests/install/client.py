"""Uses the installed library with no header, through the exported twins of the inline paths."""

import sys
from ctypes import CDLL, Structure, byref, c_char, c_int, c_int64, c_size_t, c_uint32, c_void_p

STEP_FRAMES, COLLECT_FULL, HINT_NONE, BUILTIN_INT, BUILTIN_REFS = 3, 1, 0, 1, 11
COUNT = 1000


class Options(Structure):
    """Zero selects every default, so the members after these need only be there."""
    _fields_ = [("step", c_int), ("limit", c_size_t), ("rest", c_char * 1024)]


neap = CDLL(sys.argv[1])


def bind(name, result, *parameters):
    function = getattr(neap, "neap_" + name)
    function.restype, function.argtypes = result, parameters
    return function


pointer = c_void_p
heap_create = bind("heap_create", pointer, pointer, pointer)
heap_mutator = bind("heap_mutator", pointer, pointer)
heap_verify = bind("heap_verify", c_int, pointer)
heap_destroy = bind("heap_destroy", None, pointer)
layout_at = bind("layout_at", pointer, pointer, c_uint32)
alloc = bind("alloc", pointer, pointer, pointer, c_size_t)
object_len = bind("object_len", c_uint32, pointer)
store = bind("store", None, pointer, pointer, pointer)
handle_new = bind("handle_new", pointer, pointer, pointer)
function_named = bind("function_named", pointer, pointer, pointer, c_int)
frame_enter = bind("frame_enter", c_int, pointer, pointer)
frame_leave = bind("frame_leave", None, pointer)
collect = bind("collect", None, pointer, c_int)

heap = heap_create(byref(Options(step=STEP_FRAMES, limit=16 << 20)), None)
assert heap
mutator = heap_mutator(heap)
integer, references = layout_at(mutator, BUILTIN_INT), layout_at(mutator, BUILTIN_REFS)
table = pointer.from_address(handle_new(mutator, alloc(mutator, references, COUNT)))
function = function_named(mutator, b"square", HINT_NONE)

for i in range(COUNT):
    status = frame_enter(mutator, function)
    garbage, square = alloc(mutator, references, 100), alloc(mutator, integer, 0)
    assert status == 0 and garbage and square
    c_int64.from_address(square).value = i * i
    store(mutator, table.value + 8 * i, square)
    frame_leave(mutator)

collect(mutator, COLLECT_FULL)
assert heap_verify(mutator) == 0
assert object_len(table.value) == COUNT
squares = [c_int64.from_address(item).value for item in (pointer * COUNT).from_address(table.value)]
assert squares == [i * i for i in range(COUNT)]
heap_destroy(heap)
