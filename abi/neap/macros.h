/* How the macros of the other headers refuse a wrong argument, in C and in C++11. A name that ends
 * in an underscore is not for clients. */
#ifndef NEAP_MACROS_H
#define NEAP_MACROS_H

#include <neap/base.h>

#define NEAP_RULE_WORD_ "a field is one word, or two if it is NEAP_REPR_PAIRED"
#define NEAP_RULE_REFERENCE_ "a reference member must be a pointer"
#define NEAP_RULE_TAIL_ "a tail must be an array in the struct, and not a pointer"
#define NEAP_RULE_OBJECT_ "an object is named by a pointer to it, and not by a value or &pointer"
#define NEAP_RULE_VALUE_ "the value is not of the C type of the handle"
#define NEAP_RULE_PLAIN_                                                                           \
    "the type must be trivially copyable and destructible: Neap moves objects as bytes, and runs " \
    "no destructor"

/* NEAP_OBEYS_(rule, condition) is a constant zero if the condition holds. The others that take
 * expressions do not evaluate them. */
#ifdef __cplusplus

extern "C++" {
#include <type_traits>

#define NEAP_DEFINE_RULE_(rule)                                                                    \
    template <bool holds> struct neap_rule_##rule##_ { static_assert(holds, NEAP_RULE_##rule##_); }
NEAP_DEFINE_RULE_(WORD);
NEAP_DEFINE_RULE_(REFERENCE);
NEAP_DEFINE_RULE_(TAIL);

template <class T> constexpr int neap_kind_() {
    return std::is_integral<T>::value || std::is_enum<T>::value                     ? 1
           : std::is_floating_point<T>::value                                       ? 2
           : std::is_pointer<T>::value || std::is_same<T, decltype(nullptr)>::value ? 3
                                                                                    : 4;
}

/* These deduce their types, since a template's argument can hold no NEAP_NEW, and g++ warns of a
 * neap_word in one. */
template <class T> std::is_pointer<T> neap_is_pointer_(const T &);
template <class T, class Value> void neap_check_value_(const T *, const Value &) {
    static_assert(std::is_trivially_copyable<T>::value, NEAP_RULE_PLAIN_);
    static_assert(neap_kind_<T>() == neap_kind_<typename std::decay<Value>::type>(),
                  NEAP_RULE_VALUE_);
}
template <class T> void neap_check_object_(const T *, const neap_object *) {
}
template <class T, class Target> void neap_check_object_(const T *, Target *const *) {
    static_assert(std::is_pointer<T>::value, NEAP_RULE_OBJECT_);
}
}

#define NEAP_ASSERT_(condition, message) static_assert(condition, message)
#define NEAP_OBEYS_(rule, ...) (0 * sizeof(neap_rule_##rule##_<(__VA_ARGS__)>))
#define NEAP_CHOOSE_(condition, yes, no) ((condition) ? (yes) : (no))
#define NEAP_SAME_TYPE_(left, right) __is_same(left, right)
#define NEAP_IS_PLAIN_(type) __is_trivially_copyable(type)
#define NEAP_IS_POINTER_(place) decltype(neap_is_pointer_(place))::value
#define NEAP_CHECK_VALUE_(type, ...) (false ? neap_check_value_((type *)0, __VA_ARGS__) : (void)0)
/* C++ itself refuses to make a pointer of an integer or of another pointer. */
#define NEAP_CHECK_STORED_(place, value) ((void)0)
#define NEAP_CHECK_OBJECT_(type, object) (false ? neap_check_object_((type *)0, object) : (void)0)
#define NEAP_PLAIN_TYPE_(place) __typeof__(+(place))

#else

/* Under -std=c99 glibc hides the compiler's own behind a macro that is legal in fewer places. */
#undef _Static_assert
#define NEAP_ASSERT_(condition, message) _Static_assert(condition, message)
#define NEAP_OBEYS_(rule, ...)                                                                     \
    (0 * __extension__ sizeof(struct {                                                             \
         NEAP_ASSERT_(__VA_ARGS__, NEAP_RULE_##rule##_);                                           \
         char unused;                                                                              \
     }))
#define NEAP_CHOOSE_(condition, yes, no) __builtin_choose_expr(condition, yes, no)
#define NEAP_SAME_TYPE_(left, right) __builtin_types_compatible_p(left, right)
#define NEAP_IS_PLAIN_(type) 1
/* An array decays to a pointer, and so differs from its plain type. */
#define NEAP_IS_POINTER_(place)                                                                    \
    (NEAP_IS_ADDRESS_(place) &&                                                                    \
     (NEAP_SAME_TYPE_(__typeof__(place), NEAP_PLAIN_TYPE_(place)) ||                               \
      NEAP_SAME_TYPE_(__typeof__(place), _Atomic(NEAP_PLAIN_TYPE_(place)))))
/* Not by NEAP_OBEYS_, inside whose struct clang takes a compound literal for a static one. */
#define NEAP_CHECK_VALUE_(type, ...)                                                               \
    NEAP_ASSERT_(NEAP_KIND_((__VA_ARGS__)) == NEAP_KIND_(*(type *)0), NEAP_RULE_VALUE_)
#define NEAP_CHECK_STORED_(place, value)                                                           \
    typedef NEAP_TARGET_(place) neap_held_;                                                        \
    typedef NEAP_TARGET_(value) neap_given_;                                                       \
    NEAP_ASSERT_(NEAP_IS_ADDRESS_(value)                                                           \
                     ? NEAP_SAME_TYPE_(neap_held_, neap_given_) ||                                 \
                           NEAP_SAME_TYPE_(neap_held_, void) || NEAP_SAME_TYPE_(neap_given_, void) \
                     : NEAP_IS_ZERO_(value),                                                       \
                 "the value of NEAP_STORE must be a pointer of the type of the place")
/* C cannot ask whether a type that may be incomplete is a pointer, so this knows the usual ones. */
#define NEAP_IS_SLOT_(type, target)                                                                \
    (NEAP_SAME_TYPE_(target, void *) || NEAP_SAME_TYPE_(target, type *))
#define NEAP_CHECK_OBJECT_(type, object)                                                           \
    __extension__({                                                                                \
        NEAP_ASSERT_(NEAP_IS_ADDRESS_(object) && (NEAP_IS_ADDRESS_(*(type *)0) ||                  \
                                                  !NEAP_IS_SLOT_(type, NEAP_TARGET_(object))),     \
                     NEAP_RULE_OBJECT_);                                                           \
    })
#define NEAP_PLAIN_TYPE_(place) __typeof__(((void)0, (place)))

/* Integer, floating, pointer or struct. */
#define NEAP_KIND_(value) (__builtin_classify_type(value) < 5 ? 1 : __builtin_classify_type(value))
#define NEAP_IS_ADDRESS_(value) (__builtin_classify_type(value) == 5)
#define NEAP_TARGET_(value) __typeof__(*NEAP_CHOOSE_(NEAP_IS_ADDRESS_(value), value, (char *)0))
/* Only a null pointer constant takes the type of the other arm. */
#define NEAP_IS_ZERO_(value)                                                                       \
    NEAP_SAME_TYPE_(__typeof__(1 ? (void *)(uintptr_t)(value) : (int *)0), int *)

#endif

#endif
