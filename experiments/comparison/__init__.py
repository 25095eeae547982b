"""What both papers' experiments share: flags, a resumable runner, statistics and the report."""
