"""Results for people: tables in several formats, plots, and a page that holds both."""
