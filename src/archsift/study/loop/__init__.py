"""The one search loop, which starts trials and records what they give."""
