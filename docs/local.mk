# The manual (dist_doc_DATA) and the man pages (dist_man_MANS).

dist_doc_DATA += docs/benchmarks.md
