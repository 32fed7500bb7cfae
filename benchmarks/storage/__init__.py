"""What it costs to store a conversation, and to resume one."""
