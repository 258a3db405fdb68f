/* Neap: a precise garbage collector with frames that give memory back. Include this header only. */
#ifndef NEAP_NEAP_H
#define NEAP_NEAP_H

#include <neap/address.h>
#include <neap/barrier.h>
#include <neap/base.h>
#include <neap/buffer.h>
#include <neap/coroutine.h>
#include <neap/fiber.h>
#include <neap/finalizer.h>
#include <neap/frame.h>
#include <neap/heap.h>
#include <neap/layout.h>
#include <neap/mutator.h>
#include <neap/native.h>
#include <neap/object.h>
#include <neap/payload.h>
#include <neap/profile.h>
#include <neap/roots.h>
#include <neap/thread.h>
#include <neap/trace.h>
#include <neap/value.h>
#include <neap/weak.h>

#endif
