"""One reader per format, and the cleaning that they share. `ibcc.readers.reading` is the way in."""
