"""The data pipeline: file formats, data sets, preprocessing, corpora and batches."""
