"""One reader for each kind of file. Each offers `detect(path, request, given)` and `read(path, request, given)`."""
