# make installcheck: clients built against the installed files alone.
