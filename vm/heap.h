/* Allocation and the write barrier. Neither collects or moves anything. */
#ifndef VM_HEAP_H
#define VM_HEAP_H

#include "vm/vm.h"

#include <neap/address.h>

enum {
    LEAST_DISCARDED_BYTES = 2 << 20 /* less is worth keeping resident for the next object */
};

/* Registers the layouts. Returns false with the cause in neap_last_error. */
bool heap_register_layouts(Vm *vm);

/* Zeroed objects. These raise an error at the heap's limit. */
__attribute__((returns_nonnull)) void *heap_allocate_zeroed(Vm *vm, Layout layout, size_t len);
__attribute__((returns_nonnull)) void *heap_allocate_stable(Vm *vm, Layout layout, size_t len);

/* A dirty one, of a layout that has no references. It may be young even if it is large. */
__attribute__((returns_nonnull)) void *heap_allocate_leaf(Vm *vm, Layout layout, size_t len);

/* An object of a movable layout whose payload, of `bytes` in whole words, is dirty. The caller
 * writes every word that may be a reference, with plain stores, before it allocates again. */
VM_INLINE void *heap_allocate(Vm *vm, Layout layout, uint32_t len, size_t bytes) {
    uint64_t header = vm->headers[layout] | (uint64_t)len << NEAP_HEADER_LEN_SHIFT;
    void *object = neap_alloc_bump(vm->mutator, header, NEAP_HEADER_BYTES + bytes);
    if (LIKELY(object)) {
        return object;
    }
    bool is_leaf =
        layout == LAYOUT_STRING || (layout >= LAYOUT_SCALARS8 && layout <= LAYOUT_SCALARS64);
    return is_leaf ? heap_allocate_leaf(vm, layout, len) : heap_allocate_zeroed(vm, layout, len);
}

VM_INLINE Value *heap_allocate_values(Vm *vm, uint32_t count) {
    return heap_allocate(vm, LAYOUT_VALUES, count, count * sizeof(Value));
}

/* For a part of a table, of `bytes`, that has been copied to a larger one. */
VM_INLINE void heap_outgrow(Vm *vm, void *part, size_t bytes) {
    if (UNLIKELY(bytes >= LEAST_DISCARDED_BYTES)) {
        neap_object_discard(vm->mutator, part);
    }
}

/* Stores to a value that lies in an object or in vm->roots. */
VM_INLINE void heap_store(Vm *vm, Value *slot, Value value) {
    if (value_is_reference(value)) {
        neap_store_paired(vm->mutator, (neap_word *)slot, value.as.bits, value.tag);
    } else {
        value_store(slot, value);
    }
}

/* The same for a field of pointer type. */
#define HEAP_STORE_POINTER(vm, field, object)                                                      \
    neap_store((vm)->mutator, (neap_word *)&(field), object)

VM_INLINE neap_slots value_slots(Value *first, size_t count) {
    return neap_slots_of(first, (uint32_t)count, NEAP_REPR_PAIRED);
}

#endif
