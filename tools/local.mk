# neap-stress.
