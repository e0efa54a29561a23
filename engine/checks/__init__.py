"""What a passage is checked for before anyone sees it. Each file is one check."""
