"""The pages, downloads and reports of the owner of a study."""
