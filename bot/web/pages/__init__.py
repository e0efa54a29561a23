"""One module for each page, with the changes that can be made from it."""
