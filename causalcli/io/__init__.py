"""Tables in; graphs in and out; plots."""
