# The test suite. Makefile.am says how each kind of test reports.
