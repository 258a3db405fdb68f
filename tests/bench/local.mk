# make bench: Neap beside libgc and mimalloc.
