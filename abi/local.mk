# The installed headers, included as <neap/NAME.h>.

pkginclude_HEADERS +=
