# Whole programs that use the installed headers alone.
