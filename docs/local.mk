# The manual (dist_doc_DATA) and the man pages (dist_man_MANS).

dist_doc_DATA += docs/benchmarks.md docs/speed.svg
dist_doc_DATA += docs/compiled-code.md docs/porting.md docs/values.md
dist_doc_DATA += docs/checking.md docs/options.md docs/profiling.md
dist_doc_DATA += docs/layouts.md docs/linking.md docs/frames.md

dist_doc_DATA += docs/stress.md
dist_man_MANS += docs/neap-stress.1
dist_doc_DATA += docs/lua.md docs/embedding.md docs/jit.md docs/lua-internals.md
dist_man_MANS += docs/neap-lua.1
dist_doc_DATA += docs/architecture.md docs/runtime.md
dist_man_MANS += docs/neap.3
dist_doc_DATA += docs/threads.md
