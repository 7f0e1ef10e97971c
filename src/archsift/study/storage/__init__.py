"""What a study keeps on disk: its events, and the files of its trials."""
