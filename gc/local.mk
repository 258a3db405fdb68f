# The sources and private headers of libneap. Its flags are in abi/library.mk.

libneap_la_SOURCES += \
	gc/frames/barrier.c \
	gc/frames/boundary.c \
	gc/frames/fiber.c \
	gc/frames/fiber.h \
	gc/frames/frame.c \
	gc/frames/function.c \
	gc/frames/log.c \
	gc/frames/young.c \
	gc/frames/young.h \
	gc/heap/alloc.c \
	gc/heap/collect.c \
	gc/heap/error.c \
	gc/heap/footprint.c \
	gc/heap/footprint.h \
	gc/heap/heap.c \
	gc/heap/heap.h \
	gc/heap/options.c \
	gc/heap/options.h \
	gc/heap/pacer.c \
	gc/heap/pacer.h \
	gc/heap/space.c \
	gc/heap/space.h \
	gc/heap/survey.c \
	gc/heap/survey.h \
	gc/heap/twins.c \
	gc/layout/builtin.c \
	gc/layout/descriptor.c \
	gc/layout/query.c \
	gc/layout/register.c \
	gc/layout/table.h \
	gc/layout/validate.c \
	gc/layout/validate.h \
	gc/object/address.c \
	gc/object/hash.c \
	gc/object/hash.h \
	gc/os/limits.c \
	gc/os/linkage.c \
	gc/os/memory.c \
	gc/os/os.h \
	gc/stable/pages.c \
	gc/stable/runs.c \
	gc/stable/stable.h \
	gc/trace/copier.c \
	gc/trace/copier.h \
	gc/trace/copy.h \
	gc/trace/evacuate.c \
	gc/trace/finalizer.c \
	gc/trace/mark.c \
	gc/trace/mark.h \
	gc/trace/promote.c \
	gc/trace/roots.c \
	gc/trace/roots.h \
	gc/trace/tracer.c \
	gc/trace/tracer.h \
	gc/trace/weak.c \
	gc/util/bits.h \
	gc/util/containers.c \
	gc/util/containers.h

libneap_la_SOURCES += \
	gc/buffer/buffer.c \
	gc/native/maps.c \
	gc/native/maps.h \
	gc/native/materialize.c \
	gc/native/pins.c \
	gc/native/published.c \
	gc/native/walk.c \
	gc/value/compare.c \
	gc/value/hash.c \
	gc/value/node.c \
	gc/value/node.h \
	gc/value/render.c \
	gc/value/sort.c
