"""What a study's results say: which choices matter, and whether to go on."""
