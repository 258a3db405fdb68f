# Fails if a file of gc/ includes from a layer that is not below its own. docs/architecture.md has
# the layers. Those of one rank do not include each other, and the policy knows only the base.
BEGIN {
    count = split("base memory layout spaces trace policy runtime buffer,value,native,weak " \
                  "check profile entry", ranks, " ")
    for (i = 1; i <= count; i++) {
        split(ranks[i], names, ",")
        for (name in names) rank[names[name]] = i
    }
}

/^# *include "gc\// {
    split(FILENAME, own, "/")
    split($0, used, "/")
    highest = own[2] == "policy" ? rank["base"] : rank[own[2]] - 1
    if (used[2] != own[2] && !(used[2] in rank && rank[used[2]] <= highest)) {
        printf "%s:%d: %s may not include from %s\n", FILENAME, FNR, own[2], used[2]
        failed = 1
    }
}

END { exit failed }
