#!/bin/sh
# Programs with several mutators hold, and a seed gives the same one each time.
set -eu
./neap-stress --threads --seed 1 --programs 150
first=$(./neap-stress --threads --seed 7 --print)
[ -n "$first" ] && [ "$first" = "$(./neap-stress --threads --seed 7 --print)" ]
