"""One module for each kind of data set. Each finds its files and says how to read them."""
