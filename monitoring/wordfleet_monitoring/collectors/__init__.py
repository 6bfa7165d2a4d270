"""The exporter calls `collect(board)` in every module here. A missing sensor yields no sample."""
