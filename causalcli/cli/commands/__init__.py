"""One module per command. To add one, write its module and name it here, in the order of the help."""

COMMANDS = ("orient", "skeleton", "test", "simulate", "compare", "render")
