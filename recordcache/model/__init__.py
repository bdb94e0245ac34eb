"""The vocabulary of a build: the record's fields, manifests, units, batches and the reasons for dropping a row."""
