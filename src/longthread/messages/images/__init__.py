"""Images in messages: their options, reading and scaling them, and providers' limits."""
