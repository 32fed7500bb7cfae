"""What each user has said, what was learnt from it, and search over both."""
