# The installed headers, included as <neap/NAME.h>.

pkginclude_HEADERS += \
	abi/neap/address.h \
	abi/neap/barrier.h \
	abi/neap/base.h \
	abi/neap/buffer.h \
	abi/neap/coroutine.h \
	abi/neap/fiber.h \
	abi/neap/finalizer.h \
	abi/neap/frame.h \
	abi/neap/heap.h \
	abi/neap/layout.h \
	abi/neap/macros.h \
	abi/neap/mutator.h \
	abi/neap/native.h \
	abi/neap/neap.h \
	abi/neap/object.h \
	abi/neap/payload.h \
	abi/neap/profile.h \
	abi/neap/roots.h \
	abi/neap/thread.h \
	abi/neap/trace.h \
	abi/neap/value.h \
	abi/neap/weak.h
