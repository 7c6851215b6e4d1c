"""One package per command: its options, pipeline, results, report and plot. `shared` has the steps of several."""
