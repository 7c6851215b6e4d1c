"""The dynamics behind a time series that was sampled too slowly, averaged, or recorded only in part."""
