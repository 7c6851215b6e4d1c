"""One module per command. To add one, write its module and name it here, in the order of the help."""

COMMANDS = (
    "inspect",
    "orient",
    "skeleton",
    "granger",
    "subsample",
    "confounded-var",
    "changes",
    "rank-factor",
    "measurement-error",
    "selection",
    "effect",
    "test",
    "simulate",
    "compare",
    "render",
)
