"""Read shops' order files and catalogues.

A reader for each format gives a `Table` of text. `columns` decides what each column means, `rows` and `cells` read the
values, `orders` and `catalogue` turn them into changes, and `importing` writes those to the store.
"""
